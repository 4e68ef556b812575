import numpy as np
import pytest

from tests import stand_ins
from tests.stand_ins import light_finder, sky
from tilt_keras import TiltEstimator
from tilt_keras.core.shipped import shipped_file
from tilt_keras.tilt.estimator import LiteRtNetwork


def test_the_photo_file_holds_the_very_network_of_the_int8_file(motorcycle):
    files = [shipped_file(name) for name in ("tilt_photo.tflite", "tilt_int8.tflite")]
    squares = np.random.default_rng(0).integers(0, 256, (2, 160, 160, 3), np.uint8)
    np.testing.assert_array_equal(*(LiteRtNetwork(file)(squares) for file in files))
    assert len({TiltEstimator(file).predict(motorcycle) for file in files}) == 1


@pytest.mark.parametrize("size", [64, 160, 224])
def test_a_one_pass_file_of_any_size_gets_the_whole_estimator(tmp_path, monkeypatch, size):
    monkeypatch.setattr(stand_ins, "SIZE", size)
    (file := tmp_path / "old.tflite").write_bytes(light_finder().replace(b'"crc32"', b'"other"'))
    estimate = TiltEstimator(file).predict(sky(-7))
    assert (estimate.tilt_deg, estimate.advice["turn_deg"]) == pytest.approx((-7, 7), abs=0.3)


def test_any_angle_takes_the_prior_out_of_the_file():
    blank = np.full((64, 64, 3), 128, np.uint8)
    usual, even = (TiltEstimator(any_angle=flag).predict(blank).distribution for flag in (False, True))
    odds = usual / even
    assert odds[0] > 20 * odds[len(odds) // 2]
