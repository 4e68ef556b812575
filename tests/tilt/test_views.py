import numpy as np
import pytest
from PIL import Image

from tilt_keras import angles
from tilt_keras.tilt import views


class BrightIsUp:
    """A network that measures in which direction its disc gets brighter, and keeps what it was shown."""

    size = 32
    shown = np.empty((0, 32, 32, 3), np.uint8)

    def __call__(self, squares):
        self.shown = np.concatenate([self.shown, squares])
        y, x = np.mgrid[:32, :32] - 15.5
        disc = np.hypot(x, y) < 14
        right, down = (squares[..., 0][:, disc] @ along[disc] for along in (x, y))
        return angles.from_logits(-0.5 * (angles.offsets_from(np.degrees(np.arctan2(-right, -down))) / 2) ** 2)


def ramp(width, height, tilt):
    y, x = np.mgrid[:height, :width]
    up = -x * np.sin(np.radians(tilt)) - y * np.cos(np.radians(tilt))
    return Image.fromarray(np.uint8(255 * (up - up.min()) / np.ptp(up))).convert("RGB")


@pytest.mark.parametrize("levelled", [views.end_views, views.close_views])
def test_levelled_views_give_the_photos_tilt_whatever_its_shape_and_however_wrong_the_first_answer(levelled):
    rng = np.random.default_rng(0)
    for tilt in rng.uniform(-180, 180, 30):
        evidence = levelled(BrightIsUp(), ramp(*rng.integers(50, 200, 2), tilt), rng.uniform(-180, 180))
        assert angles.angle_error(angles.decode(angles.from_logits(evidence))[0], tilt) < 0.5


def test_the_last_six_views_lie_a_little_to_either_side_of_level():
    views.all_views(network := BrightIsUp(), ramp(150, 100, 37), np.zeros(angles.BINS))
    assert sorted(angles.decode(network(network.shown[8:]))[0]) == pytest.approx([-4, -4, 4, 4, 4, 4], abs=0.7)


def test_close_views_enlarge_the_middle():
    y, x = np.mgrid[:200, :300]
    spot = Image.fromarray(np.uint8(255 * (np.hypot(x - 149.5, y - 99.5) < 50))).convert("RGB")
    views.close_views(network := BrightIsUp(), spot, 20.0)
    assert network.shown.mean() / 255 == pytest.approx(np.pi * (0.25 * views.CLOSE_ZOOM) ** 2, rel=0.03)


@pytest.mark.parametrize("quarters", [0, 1])
def test_end_views_reach_both_ends_of_a_photo_but_not_of_a_panorama_or_a_letterbox(quarters):
    def ends_seen(width, bars=0):
        pixels = np.full((100, width, 3), 100, np.uint8)
        pixels[:, :20, 1] = pixels[:, -20:, 2] = 255
        image = Image.fromarray(np.rot90(np.pad(pixels, ((0, 0), (bars, bars), (0, 0))), quarters))
        views.end_views(network := BrightIsUp(), image, 0.0)
        return (network.shown[..., 1:].max(axis=(1, 2)) > 200).sum(axis=0).tolist()

    assert (ends_seen(150), ends_seen(400), ends_seen(100, bars=40)) == ([2, 2], [0, 0], [4, 4])
