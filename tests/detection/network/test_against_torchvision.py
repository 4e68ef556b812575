"""Runs only where torchvision is installed: it is too large to be a dependency."""

import numpy as np
import pytest
import tensorflow as tf

from tests.detection.random_boxes import random_boxes
from tilt_keras.detection.network import boxes
from tilt_keras.detection.network.roi_align import roi_align

torchvision, torch = pytest.importorskip("torchvision"), pytest.importorskip("torch")


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("samples", [1, 2, 3])
def test_roi_align_and_its_gradient(samples, training):
    rng = np.random.default_rng(samples)
    features, regions = rng.normal(size=(2, 12, 17, 5)).astype(np.float32), random_boxes(rng, (2, 50), 150, 90) - 30
    theirs = torch.tensor(features.transpose(0, 3, 1, 2), requires_grad=True)
    expected = torchvision.ops.roi_align(theirs, list(torch.tensor(regions)), 7, 1 / 8, samples, aligned=True)
    expected.square().sum().backward()
    ours = tf.Variable(features)
    with tf.GradientTape() as tape:
        result = roi_align({8: ours}, tf.constant(regions), np.zeros((2, 50), np.int32), samples, training)
        loss = tf.reduce_sum(tf.square(result))
    np.testing.assert_allclose(tf.reshape(result, (100, 7, 7, 5)), expected.detach().permute(0, 2, 3, 1), atol=1e-4)
    np.testing.assert_allclose(tape.gradient(loss, ours), theirs.grad.permute(0, 2, 3, 1), atol=2e-3)


def test_box_coding():
    from torchvision.models.detection._utils import BoxCoder

    rng = np.random.default_rng(0)
    wanted, references = random_boxes(rng, (2, 500))
    deltas = rng.normal(0, 12, (500, 4)).astype(np.float32)
    coder, deviations = BoxCoder((10, 10, 5, 5)), (0.1, 0.1, 0.2, 0.2)
    encoded = coder.encode_single(torch.tensor(wanted), torch.tensor(references))
    decoded = coder.decode_single(torch.tensor(deltas), torch.tensor(references))
    np.testing.assert_allclose(boxes.encode(wanted, references, deviations), encoded, rtol=1e-4, atol=1e-3)
    np.testing.assert_allclose(boxes.decode(deltas, references, deviations), decoded, rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("iou_limit", [0.5, 0.7])
def test_suppression_by_group(iou_limit):
    rng = np.random.default_rng(0)
    found, scores, groups = random_boxes(rng, (1, 900), 40), rng.random((1, 900), np.float32), rng.integers(4, size=900)
    expected = torchvision.ops.batched_nms(*map(torch.tensor, (found[0], scores[0], groups)), iou_limit).tolist()
    indices, is_kept = boxes.suppress(found, scores, groups, 900, iou_limit, -1)
    assert indices[is_kept].numpy().tolist() == expected and len(expected) < 800
