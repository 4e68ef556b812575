import json
from dataclasses import replace

import keras
import msgspec
import numpy as np
import pytest

from tilt_keras import angles
from tilt_keras.core.formats import from_record
from tilt_keras.models.attention import SpatialSelfAttention
from tilt_keras.models.tilt_network import bell_around
from tilt_keras.tilt import losses, presets
from tilt_keras.tilt.presets import PRESETS, Phase, Preset
from tilt_keras.training.optimizers import orthogonalize


def test_multi_label_targets_cover_the_interval_and_wrap_around():
    logits = np.random.default_rng(0).normal(size=(1, 360)).astype(np.float32)
    target, sigmoid = np.isin(np.arange(360), [357, 358, 359, 0, 1]), 1 / (1 + np.exp(-logits[0]))
    expected = -np.mean(np.where(target, np.log(sigmoid), np.log(1 - sigmoid)))
    assert float(losses.multi_label(logits, np.float32([359.2]), 2)[0]) == pytest.approx(expected, rel=1e-5)


def test_the_gaussian_loss_is_least_at_the_true_angle():
    for tilt in np.random.default_rng(0).uniform(-180, 360, 10):
        guesses = tilt + np.array([0, -0.3, 0.3, 90, 180])
        logits = np.float32(-0.5 * angles.offsets_from(guesses) ** 2).clip(-30)
        assert np.argmin(losses.gaussian(logits, np.full(5, tilt, np.float32), 1.0)) == 0


def test_the_angle_loss_is_equations_7_and_8_for_any_prediction():
    predicted, true = np.random.default_rng(0).uniform(-720, 720, (2, 200)).astype(np.float32)
    logits = bell_around(np.radians(predicted)[:, None])
    np.testing.assert_allclose(losses.angle(logits, true, 2), angles.angle_error(predicted, true), atol=0.01)
    assert angles.angle_error(angles.decode(angles.from_logits(logits.numpy()))[0], predicted).max() < 0.5


def test_regression_uses_adadelta_at_its_own_rate():
    for name in ("paper-regression", "mobilenet-regression"):
        assert type(presets.make_optimizer(PRESETS[name])) is keras.optimizers.Adadelta
        assert presets.learning_rate(PRESETS[name], 50_000, 0.5) == 1


def test_another_size_keeps_the_phases_in_proportion():
    def sizes(preset):
        return [(phase.start, phase.size) for phase in preset.phases]

    default = replace(PRESETS["default"], phases=(Phase(0, 128), Phase(0.6, 160), Phase(0.9, 160, int8=True)))
    assert sizes(default.at_size(320)) == [(0, 256), (0.6, 320), (0.9, 320)]
    assert sizes(default.at_size(64)) == [(0, 64), (0.9, 64)]
    assert sizes(default.for_fine_tuning(160, 224)) == [(0, 160), (0.6, 224), (0.9, 224)]
    assert sizes(default.for_fine_tuning(224, 96)) == [(0, 96), (0.9, 96)]


def test_the_paper_preset_has_the_papers_optimiser_and_schedule():
    optimizer = presets.make_optimizer(PRESETS["paper"])
    assert (type(optimizer), optimizer.momentum) == (keras.optimizers.RMSprop, 0.9)
    rates = [presets.learning_rate(PRESETS["paper"], step, 0.5) for step in (0, 40_000, 80_000)]
    assert rates == pytest.approx([0.001, 0.00095, 0.0009025])


@pytest.mark.parametrize("shape", [(12, 40), (40, 12)])
def test_muon_keeps_a_gradients_directions_and_evens_their_lengths(shape):
    left, _, right = np.linalg.svd(np.random.default_rng(0).normal(size=shape), full_matrices=False)
    result = orthogonalize(keras.ops.array(left * np.geomspace(1, 0.01, 12) @ right, "float32"))
    np.testing.assert_allclose(left.T @ result @ right.T, np.eye(12), atol=0.35)


def test_fine_tuning_moves_the_attentions_matrices_faster_and_holds_alpha():
    def first_steps(preset):
        layer = SpatialSelfAttention(name="block_attention")
        layer.build((1, 4, 4, 16))
        weights, rng = [layer.output_kernel, layer.alpha], np.random.default_rng(0)
        before = [weight.numpy() for weight in weights]
        optimizer = presets.make_optimizer(replace(preset, learning_rate=1e-3))
        optimizer.apply([keras.ops.array(rng.normal(size=weight.shape), "float32") for weight in weights], weights)
        return np.array([np.linalg.norm(weight.numpy() - old) for weight, old in zip(weights, before, strict=True)])

    kernel, alpha = first_steps(PRESETS["default"].for_fine_tuning(160, 160)) / first_steps(PRESETS["default"])
    assert kernel > 1.5 and alpha == 0


@pytest.mark.parametrize("name", PRESETS)
def test_a_preset_survives_being_stored(name):
    assert from_record(json.loads(json.dumps(msgspec.to_builtins(PRESETS[name]))), Preset, "stored") == PRESETS[name]
