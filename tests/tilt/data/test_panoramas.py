import numpy as np
import pytest

from tilt_keras.tilt.data.panoramas import panorama_view


def test_the_horizon_has_the_views_tilt_and_sinks_as_the_camera_looks_up():
    panorama = np.repeat(np.uint8([255, 0]), 200)[:, None] * np.ones(800, np.uint8)
    rng = np.random.default_rng(0)
    for yaw, pitch, tilt in rng.uniform((0, -10, -15), (360, 10, 15), (20, 3)):
        sky_rows = panorama_view(panorama, (200, 160), 90, yaw, pitch, tilt).sum(axis=0) / 255
        slope, middle = np.polyfit(np.arange(200) - 99.5, sky_rows, 1)
        assert -np.degrees(np.arctan(slope)) == pytest.approx(tilt, abs=0.1)
        assert (middle - 80) * np.cos(np.radians(tilt)) == pytest.approx(100 * np.tan(np.radians(pitch)), abs=0.3)
