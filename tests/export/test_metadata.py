"""Reads `TFLITE_METADATA` back with the flatbuffers runtime, by the field numbers of metadata_schema.fbs."""

import pytest
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import number_types
from flatbuffers.table import Table

from tests.stand_ins import DETECTOR, light_finder, rectangle_finder, sky
from tilt_keras import TiltEstimator
from tilt_keras.core.formats import stamp
from tilt_keras.core.litert import packed, read_description
from tilt_keras.core.shipped import shipped_file
from tilt_keras.export.metadata import with_metadata
from tilt_keras.export.terms import IMAGENET

ORIGIN = {"trained_from": {"start": "timm/mobilenetv3_large_100.ra_in1k"}}


class Fields(Table):
    def at(self, number):
        assert self.Offset(4 + 2 * number), f"field {number} is absent"
        return self.Offset(4 + 2 * number)

    def text(self, number):
        return self.String(self.Pos + self.at(number)).decode()

    def byte(self, number):
        return self.Bytes[self.Pos + self.at(number)]

    def floats(self, number):
        return self.GetVectorAsNumpy(number_types.Float32Flags, self.at(number)).tolist()

    def table(self, number):
        return Fields(self.Bytes, self.Indirect(self.Pos + self.at(number)))

    def tables(self, number):
        first, count = self.Vector(self.at(number)), self.VectorLen(self.at(number))
        return [Fields(self.Bytes, self.Indirect(first + 4 * index)) for index in range(count)]


def standard_metadata(content):
    model = schema.ModelT.InitFromPackedBuf(content)
    (data,) = (model.buffers[entry.buffer].data.tobytes() for entry in model.metadata if entry.name.startswith(b"TFL"))
    assert data[4:8] == b"M001"
    return Fields(data, int.from_bytes(data[:4], "little"))


def one_pass_file(content):
    return with_metadata(
        content, stamp("model") | ORIGIN, "Tilt.", {"pixels": "A square", "probabilities": "By degree"}
    )


def test_the_input_is_an_rgb_image_that_needs_no_normalizing():
    ((pixels,),) = (graph.tables(2) for graph in standard_metadata(one_pass_file(light_finder())).tables(3))
    assert (pixels.text(0), pixels.text(1)) == ("pixels", "A square")
    assert (pixels.table(3).byte(0), pixels.table(3).table(1).byte(0)) == (2, 1)
    (unit,) = pixels.tables(4)
    assert (unit.byte(0), unit.table(1).floats(0), unit.table(1).floats(1)) == (1, [0], [1])
    assert (pixels.table(5).floats(0), pixels.table(5).floats(1)) == ([255], [0])


def test_both_kinds_of_metadata_state_the_terms_and_the_file_still_runs(tmp_path):
    (file := tmp_path / "a.tflite").write_bytes(content := one_pass_file(light_finder()))
    assert standard_metadata(content).text(5) == read_description(content)["terms"] == IMAGENET
    assert TiltEstimator(file, fast=True).predict(sky(6)).tilt_deg == pytest.approx(6, abs=0.2)
    assert one_pass_file(content) == content


def test_outputs_are_described_in_the_graph_s_order_and_not_the_signature_s():
    model = schema.ModelT.InitFromPackedBuf(rectangle_finder())
    model.signatureDefs[0].outputs.reverse()
    meanings = dict.fromkeys(("pixels", "boxes", "scores", "classes"), "")
    (graph,) = standard_metadata(with_metadata(packed(model), DETECTOR | ORIGIN, "", meanings)).tables(3)
    assert [(end.text(0), end.table(3).byte(0)) for end in graph.tables(3)] == [
        ("boxes", 3),
        ("scores", 1),
        ("classes", 1),
    ]


def test_the_shipped_detector_states_its_terms():
    assert "UODD" in standard_metadata(shipped_file("detector.tflite", "underwater").read_bytes()).text(5)
