from dataclasses import replace

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.detection import small_detector
from tests.detection.random_boxes import random_boxes
from tilt_keras.detection.network import roiattn
from tilt_keras.detection.network.roiattn import RoIAttn
from tilt_keras.detection.presets import PRESETS


@pytest.fixture
def build(monkeypatch):
    """A small network in which every layer has a say."""
    small_detector.shrink(monkeypatch)

    def network(variant="full", **changes):
        keras.utils.set_random_seed(0)
        built = RoIAttn(replace(small_detector.ARCHITECTURE.as_variant(variant), **changes), classes=3)
        for weight in built.weights:
            if weight.path.endswith(("memory_values", "logits/kernel", "deltas/kernel", "mixing_kernel")):
                weight.assign(np.random.normal(0, 0.2, weight.shape))
        return built

    return network


def second_stage(network, regions):
    rng = np.random.default_rng(0)
    maps = {
        stride: tf.constant(rng.normal(size=(1, 128 // stride, 128 // stride, 16)), "float32") for stride in (8, 16)
    }
    return network.second_stage(maps, tf.constant(regions), tf.ones((1, 6), bool), 6)


def test_an_images_result_does_not_depend_on_its_batch(build):
    network, pixels = build(), np.random.default_rng(0).uniform(0, 255, (3, 64, 96, 3)).astype(np.float32)
    together, alone = network(pixels), network(pixels[1:2])
    assert np.count_nonzero(alone["scores"]) > 10
    for name, values in alone.items():
        np.testing.assert_allclose(together[name][1], values[0], atol=2e-3)


@pytest.mark.parametrize(
    ("variant", "class_depends", "box_depends"),
    [
        ("baseline", False, False),
        ("attention", True, True),
        ("only-cls", True, False),
        ("only-reg", False, True),
        ("both", True, True),
        ("full", True, True),
    ],
)
def test_a_region_hears_of_the_others_only_in_the_branches_with_attention(build, variant, class_depends, box_depends):
    network, (regions, others) = build(variant), random_boxes(np.random.default_rng(1), (2, 1, 6), 60)
    others[0, 0] = regions[0, 0]
    pairs = zip(second_stage(network, regions), second_stage(network, others), strict=True)
    assert [not np.allclose(a[0, 0], b[0, 0], atol=1e-5) for a, b in pairs] == [class_depends, box_depends]


def test_positions_and_larger_regions_reach_only_the_regression_branch(build, monkeypatch):
    network, regions = build(), random_boxes(np.random.default_rng(1), (1, 6), 60)
    logits, deltas = second_stage(network, regions)
    for change in (
        lambda: network.positions.bias.assign(np.ones(16)),
        lambda: monkeypatch.setattr(roiattn, "REGRESSION_SCALE", 1.0),
    ):
        change()
        earlier, (new_logits, deltas) = deltas, second_stage(network, regions)
        assert np.array_equal(logits, new_logits) and not np.allclose(earlier, deltas, atol=1e-4)


def test_d_and_depth_size_the_one_shared_attention_module(build):
    weights = build(memory_slots=40, depth=3).weights
    assert [tuple(w.shape) for w in weights if "memory" in w.path] == [(7 * 7 * 16, 40), (40, 7 * 7 * 16)] * 3


def test_the_papers_baseline_has_the_size_of_faster_rcnn_with_resnet_50():
    network = RoIAttn(PRESETS["paper"].architecture.as_variant("baseline"), classes=4)
    assert sum(np.prod(weight.shape) for weight in network.trainable_weights) == pytest.approx(41.4e6, rel=0.005)
    assert len({weight.path for weight in network.weights}) == len(network.weights)
