import numpy as np
import pytest

from tests.detection.random_boxes import random_boxes
from tilt_keras.detection.network import boxes
from tilt_keras.detection.network.proposals import Level

DEVIATIONS = (0.1, 0.1, 0.2, 0.2)


@pytest.mark.parametrize("seed", range(3))
def test_iou_counts_shared_pixels(seed):
    whole = random_boxes(np.random.default_rng(seed), (1, 12), 20, 20).round()
    masks = np.zeros((12, 40, 40), bool)
    for mask, (left, top, right, bottom) in zip(masks, whole[0].astype(int), strict=True):
        mask[top:bottom, left:right] = True
    expected = (masks[:, None] & masks).sum(axis=(2, 3)) / (masks[:, None] | masks).sum(axis=(2, 3))
    np.testing.assert_allclose(boxes.iou(whole, whole)[0], expected, atol=1e-6)


def test_padding_overlaps_nothing_and_codes_to_finite_numbers():
    padding, box = np.zeros((1, 1, 4), np.float32), np.array([[[0, 0, 5, 5]]], np.float32)
    assert boxes.iou(padding, padding) == 0
    assert np.isfinite([boxes.encode(padding, box, DEVIATIONS), boxes.encode(box, padding, DEVIATIONS)]).all()


@pytest.mark.parametrize("seed", range(3))
def test_decoding_undoes_encoding(seed):
    wanted, references = random_boxes(np.random.default_rng(seed), (2, 200))
    deltas = boxes.encode(wanted, references, DEVIATIONS)
    np.testing.assert_allclose(boxes.decode(deltas, references, DEVIATIONS), wanted, atol=1e-3)


def test_deltas_are_a_shift_in_sides_and_a_log_growth_over_the_deviations():
    deltas = boxes.encode(np.float32([[5, 0, 25, 20]]), np.float32([[0, 0, 10, 20]]), DEVIATIONS)
    np.testing.assert_allclose(deltas, [[10, 0, 5 * np.log(2), 0]], atol=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_suppression_is_greedy_within_each_image_and_group(seed):
    rng = np.random.default_rng(seed)
    found, scores, groups = random_boxes(rng, (2, 80), 30), rng.random((2, 80), np.float32), rng.integers(3, size=80)
    indices, is_kept = map(np.asarray, boxes.suppress(found, scores, groups, 70, 0.4, 0.1))
    for image, overlaps in enumerate(np.asarray(boxes.iou(found, found))):
        expected = []
        for index in np.argsort(-scores[image]):
            rivals = [kept for kept in expected if groups[kept] == groups[index]]
            if scores[image, index] > 0.1 and not (overlaps[index, rivals] > 0.4).any():
                expected.append(index)
        assert indices[image][is_kept[image]].tolist() == expected


def test_anchors_sit_on_the_middle_of_each_place_with_three_shapes_of_one_area():
    anchors = (
        Level(stride=16, columns=3, scales=(8,), logits=None, deltas=None)
        .anchors(np.arange(18))
        .numpy()
        .reshape(2, 3, 3, 4)
    )
    sides = anchors[..., 2:] - anchors[..., :2]
    np.testing.assert_allclose(anchors[1, 2, 1], [40 - 64, 24 - 64, 40 + 64, 24 + 64])
    np.testing.assert_allclose(sides.prod(axis=-1), 128**2, rtol=1e-5)
    np.testing.assert_allclose(sides[0, 0, :, 1] / sides[0, 0, :, 0], [0.5, 1, 2], rtol=1e-5)
