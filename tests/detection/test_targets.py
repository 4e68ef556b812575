import numpy as np
import pytest
import tensorflow as tf

from tests.detection.random_boxes import random_boxes
from tilt_keras.detection.losses import IGNORED, sample_targets, smooth_l1
from tilt_keras.detection.network import boxes
from tilt_keras.detection.presets import PRESETS, Sampling, learning_rate


def sampled(candidates, labelled, classes, sampling, is_real=True, **options):
    candidates, labelled = (tf.constant([boxes], "float32") for boxes in (np.array(candidates), np.array(labelled)))
    draws = np.random.default_rng(0).random(candidates.shape[:2], np.float32)
    targets = sample_targets(candidates, is_real, labelled, tf.constant([classes]), sampling, draws, **options)
    return [part.numpy()[0] for part in targets]


@pytest.mark.parametrize("seed", range(4))
def test_positives_come_first_up_to_their_limit_and_negatives_fill_the_rest(seed):
    rng = np.random.default_rng(seed)
    candidates, labelled, is_real = random_boxes(rng, (400,), 30), random_boxes(rng, (4,), 30), rng.random(400) < 0.8
    indices, objects, is_positive, is_used = sampled(candidates, labelled, [0] * 4, Sampling(32, 8, 0.5, 0.3), is_real)
    overlaps = boxes.iou(candidates[None], labelled[None]).numpy()[0]
    count = min(8, np.sum(is_real & (overlaps.max(axis=1) >= 0.5)))
    assert is_positive.tolist() == [True] * count + [False] * (32 - count)
    assert is_used.all() and is_real[indices].all() and len(set(indices)) == 32
    assert (overlaps[indices[:count], objects[:count]] >= 0.5).all() and (overlaps[indices[count:]] < 0.3).all()


def test_what_lies_in_a_crowd_is_neither_object_nor_background():
    candidates, crowd = [[10, 10, 20, 20], [0, 0, 50, 50], [70, 70, 80, 80]], [[0, 0, 50, 50]]
    indices, _, is_positive, is_used = sampled(candidates, crowd, [IGNORED], Sampling(3, 1, 0.5, 0.5))
    assert indices[is_used].tolist() == [2] and not is_positive.any()


def test_an_image_without_objects_teaches_background():
    _, _, is_positive, is_used = sampled([[0, 0, 9, 9]] * 5, [[0, 0, 0, 0]], [IGNORED], Sampling(4, 2, 0.5, 0.5))
    assert is_used.all() and not is_positive.any()


@pytest.mark.parametrize("rescued", [False, True])
def test_an_object_that_no_anchor_fits_gets_its_closest(rescued):
    anchors, sampling = [[0, 0, 10, 25], [0, 0, 10, 20], [50, 50, 60, 60]], Sampling(3, 2, 0.7, 0.3)
    indices, _, is_positive, _ = sampled(anchors, [[0, 0, 10, 10]], [0], sampling, best_for_each_object=rescued)
    assert indices[is_positive].tolist() == [1] * rescued


def test_smooth_l1_is_quadratic_up_to_beta():
    np.testing.assert_allclose(smooth_l1(np.float32([-3, 0.25, 0.5]), 0.5), [2.75, 0.0625, 0.25])


def test_the_papers_rate_warms_up_for_500_steps_and_drops_after_8_and_11_epochs():
    rates = [learning_rate(PRESETS["paper"], step, step / 12_000) for step in (249, 500, 7999, 8000, 11_000)]
    assert rates == pytest.approx([0.0025, 0.005, 0.005, 0.0005, 0.00005])


def test_a_shoal_is_matched_past_the_first_chunk_of_boxes():
    shoal = [[10 * place, 0, 10 * place + 8, 8] for place in range(150)]
    indices, objects, is_positive, _ = sampled(shoal[::-1], shoal, [0] * 150, Sampling(150, 150, 0.5, 0.5))
    assert is_positive.all() and (objects == 149 - indices).all()
