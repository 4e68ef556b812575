import numpy as np
import pytest

from tilt_keras import angles


def bell(centre, sigma=1.2, bins=360):
    return angles.from_logits(-0.5 * (angles.offsets_from(centre, bins) / sigma) ** 2)


def test_wrapping_keeps_the_direction_and_lands_in_the_half_open_range():
    values = np.concatenate([np.random.default_rng(0).uniform(-2000, 2000, 1000), [-180, 180, 540, 180 + 1e-14]])
    wrapped = angles.wrap(values)
    assert np.all((wrapped > -180) & (wrapped <= 180))
    np.testing.assert_allclose(np.exp(1j * np.radians(wrapped)), np.exp(1j * np.radians(values)), atol=1e-9)


def test_error_is_the_shorter_way_round():
    assert angles.angle_error([359, 10, -90, 179], [1, 350, 90, -179]).tolist() == [2, 20, 180, 2]


@pytest.mark.parametrize("bins", [360, 3600])
def test_decoding_finds_any_angle_to_a_small_fraction_of_a_degree(bins):
    tilts = np.random.default_rng(1).uniform(-180, 180, 100)
    decoded, confidence = angles.decode(bell(tilts, bins=bins))
    assert angles.angle_error(decoded, tilts).max() < 0.02
    np.testing.assert_allclose(confidence, 0.904, atol=0.03)  # a normal distribution within 2 / 1.2 deviations


def test_a_second_peak_lowers_the_confidence_and_does_not_pull_the_angle():
    tilt, confidence = angles.decode(0.6 * bell(3.3, 0.7) + 0.4 * bell(183.3, 0.7))
    assert (tilt, confidence) == pytest.approx((3.3, 0.6), abs=0.02)
