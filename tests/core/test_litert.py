import numpy as np
import pytest

from tests.stand_ins import DETECTOR, SIZE, Graph, light_finder, rectangle_finder, sky
from tilt_keras import TiltError, TiltEstimator
from tilt_keras.core.formats import stamp
from tilt_keras.core.litert import read_description, with_description
from tilt_keras.detection import Detector


@pytest.fixture
def run(tmp_path):
    def measure_or_detect(content, is_detector=False):
        (file := tmp_path / "a.tflite").write_bytes(content)
        return Detector(file).detect(sky(6)) if is_detector else TiltEstimator(file, fast=True).predict(sky(6))

    return measure_or_detect


def without_checksum(content):
    """As the first release exported it."""
    return content.replace(b'"crc32"', b'"other"')


def zeroed_copies(content):
    """Densely at the start, which holds the graph, and then throughout."""
    for start in (*range(0, 3000, 37), *range(3000, len(content), len(content) // 40), len(content) - 600):
        for length in (4, 64, 4096):
            copy = (content[:start] + bytes(length) + content[start + length :])[: len(content)]
            if copy != content:
                yield copy


@pytest.mark.parametrize("make", [light_finder, rectangle_finder])
def test_a_zeroed_stretch_anywhere_is_one_line_that_names_the_file(run, make):
    for copy in zeroed_copies(make()):
        with pytest.raises(TiltError, match=r"\A[^\n]*a\.tflite[^\n]*\Z"):
            run(copy, make is rectangle_finder)


def test_a_file_without_a_checksum_opens_and_can_be_given_one(run):
    content = without_checksum(light_finder())
    assert "crc32" not in read_description(content)
    assert "crc32" in read_description(sealed := with_description(content, read_description(content)))
    assert run(content).tilt_deg == run(sealed).tilt_deg == pytest.approx(6, abs=0.2)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": None}, "lacks 'format_version'"),
        ({"canvas": None}, "lacks 'canvas'"),
        ({"class_names": None}, "lacks 'class_names'"),
        ({"class_names": [1, 2, 3]}, "no valid class_names"),
        ({"class_names": ["echinus"]}, "does not name"),
        ({"canvas": DETECTOR["canvas"] | {"long_side": 0}}, "no valid canvas"),
        ({"canvas": DETECTOR["canvas"] | {"width": 64}}, "shapes"),
    ],
)
def test_a_description_that_does_not_fit_is_an_error(run, change, message):
    description = {name: value for name, value in (DETECTOR | change).items() if value is not None}
    with pytest.raises(TiltError, match=message):
        run(rectangle_finder(description), is_detector=True)


def test_an_output_of_another_shape_is_an_error(run):
    with pytest.raises(TiltError, match=r"shapes .*\[1, 180\]"):
        run(light_finder(bins=180))


@pytest.mark.parametrize(("index", "factor", "message"), [(0, np.nan, "not a number"), (10**6, 1, "does not run")])
def test_a_file_that_fails_only_when_it_runs_is_an_error(run, index, factor, message):
    graph = Graph()
    pixels = graph.tensor([1, SIZE, SIZE, 3])
    row = graph.apply("RESHAPE", [pixels, graph.constant([-1], "INT32")], [SIZE * SIZE * 3])
    picked = graph.apply("GATHER", [row, graph.constant([[index] * 360], "INT32")], [1, 360])
    output = graph.apply("MUL", [picked, graph.constant([factor])], [1, 360])
    with pytest.raises(TiltError, match=message):
        run(with_description(graph.file({"pixels": pixels}, {"probabilities": output}), stamp("model")))
