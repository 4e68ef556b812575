"""Against torchvision's outputs, as make_torchvision_golden.py stored them."""

from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from tilt_keras.detection.network import boxes
from tilt_keras.detection.network.roi_align import roi_align


@pytest.fixture(scope="module")
def golden():
    with np.load(Path(__file__).with_name("torchvision_golden.npz")) as arrays:
        return dict(arrays)


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("samples", [1, 2, 3])
def test_roi_align_and_its_gradient(golden, samples, training):
    features, regions = tf.Variable(golden["features"]), tf.constant(golden["regions"])
    with tf.GradientTape() as tape:
        result = roi_align({8: features}, regions, np.zeros((2, 50), np.int32), samples, training)
        loss = tf.reduce_sum(tf.square(result))
    one_channel_each = np.reshape(result, (100, 7, 7, 5))[np.arange(100), :, :, np.arange(100) % 5]
    np.testing.assert_allclose(one_channel_each, golden[f"aligned_{samples}"], atol=1e-4)
    np.testing.assert_allclose(tape.gradient(loss, features), golden[f"gradient_{samples}"], atol=2e-3)


def test_box_coding(golden):
    deviations = (0.1, 0.1, 0.2, 0.2)
    encoded = boxes.encode(golden["wanted"], golden["references"], deviations)
    decoded = boxes.decode(golden["deltas"], golden["references"], deviations)
    np.testing.assert_allclose(encoded, golden["encoded"], rtol=1e-4, atol=1e-3)
    np.testing.assert_allclose(decoded, golden["decoded"], rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("iou_limit", [0.5, 0.7])
def test_suppression_by_group(golden, iou_limit):
    expected = golden[f"kept_{iou_limit}"].tolist()
    indices, is_kept = boxes.suppress(golden["found"], golden["scores"], golden["groups"], 900, iou_limit, -1)
    assert indices[is_kept].numpy().tolist() == expected and len(expected) < 800
