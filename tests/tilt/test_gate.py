import numpy as np
import pytest

from tilt_keras import angles
from tilt_keras.tilt.export import compare, fit_temperature


def bells(centres, sigma=1.5):
    return angles.from_logits(-0.5 * (angles.offsets_from(centres) / sigma) ** 2)


def trial(seed, pictures, model_error, file_noise):
    rng = np.random.default_rng(seed)
    tilts = rng.uniform(-180, 180, pictures)
    answers = tilts + rng.normal(0, model_error, pictures)
    return compare(bells(answers), bells(answers + rng.normal(0, file_noise, pictures)), tilts)


@pytest.mark.parametrize(("pictures", "model_error"), [(64, 2), (64, 60), (300, 2)])
def test_harmless_noise_never_fails_a_small_set_or_a_poor_model(pictures, model_error):
    assert all(trial(seed, pictures, model_error, file_noise=0.3).passes for seed in range(40))


def test_a_file_that_loses_the_last_degrees_fails():
    comparison = trial(0, 2048, model_error=2, file_noise=1.2)
    assert comparison.loss(2) > 0.05 and comparison.loss(10) == 0
    assert not comparison.passes


def test_a_file_that_answers_nonsense_fails_even_against_a_model_with_no_accuracy():
    assert not trial(0, 300, model_error=1000, file_noise=50).passes


def test_the_temperature_undoes_overconfidence():
    rng = np.random.default_rng(0)
    tilts = rng.uniform(-180, 180, 600)
    honest = -0.5 * (angles.offsets_from(tilts + rng.normal(0, 3, 600)) / 3) ** 2
    assert fit_temperature(2 * honest, tilts) == pytest.approx(2, rel=0.15)
