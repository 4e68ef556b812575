import numpy as np
import pytest

from tilt_keras.tilt.data.samples import TiltMix


@pytest.mark.parametrize("share", [0, 1 / 3, 0.8])
def test_the_odds_that_training_adds_are_those_of_the_tilts_drawn(share):
    mix, rng = TiltMix(share), np.random.default_rng(0)
    degrees = np.round([mix.draw(rng) for _ in range(30_000)]).astype(int) % 360
    drawn = np.bincount(degrees, minlength=360) / len(degrees)
    expected = np.exp(mix.log_odds()) / 360
    assert np.abs(np.cumsum(drawn - expected)).max() < 0.01
    assert drawn[90:270].sum() == pytest.approx((1 - share) / 2, abs=0.01)
