"""The underwater model in exports/underwater."""

from functools import partial

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from tilt_keras.core.shipped import shipped_file
from tilt_keras.detection import Detector
from tilt_keras.detection.detector import MODEL
from tilt_keras.detection.export import compare
from tilt_keras.detection.labels.datasets import open_split
from tilt_keras.detection.network.roiattn import DetectorWeights, compiled
from tilt_keras.detection.scoring import coco_scores, detect_all, spread


@pytest.fixture(scope="module")
def detector():
    return Detector()


def test_the_file_is_small_and_names_its_classes(detector):
    assert shipped_file(MODEL, "underwater").stat().st_size < 12e6
    assert detector.class_names == ("holothurian", "echinus", "scallop")


def test_no_depthwise_kernel_has_the_int8_form_that_xnnpack_refuses():
    (graph,) = schema.ModelT.InitFromPackedBuf(shipped_file(MODEL, "underwater").read_bytes()).subgraphs
    depthwise = [op for op in graph.operators if isinstance(op.builtinOptions, schema.DepthwiseConv2DOptionsT)]
    assert {graph.tensors[op.inputs[1]].type for op in depthwise} == {schema.TensorType.FLOAT32}


def test_open_water_holds_nothing(detector):
    assert not len(detector.detect(np.full((300, 400, 3), (40, 150, 120), np.uint8), min_score=0.5).scores)


def test_the_file_finds_real_animals_as_the_shipped_weights_do(detector, test_data):
    labelled = spread(open_split(str(test_data / "underwater" / "uodd")), 40)
    weights = DetectorWeights.load(shipped_file("weights.npz", "underwater"))
    in_keras = detect_all(partial(weights.canvas.detect, network=compiled(weights.network())), labelled)
    in_file = detect_all(detector.detect, labelled)
    assert coco_scores(labelled, in_file).overall["AP50"] > 0.55
    comparison = compare(labelled, in_keras, in_file)
    assert comparison.file_ap == pytest.approx(comparison.keras_ap, abs=0.03)
