import numpy as np
import pytest
from keras import ops
from PIL import Image

from tests.stand_ins import light_finder, sky
from tilt_keras import TiltEstimator, angles
from tilt_keras.tilt.estimator import LiteRtNetwork, LiteRtPhotoModel, stretched
from tilt_keras.tilt.photo_model.frame import SIDE, Frame
from tilt_keras.tilt.photo_model.model import PhotoModel, network_logits


class BrightIsUp:
    """A network that measures in which direction its disc gets brighter, and keeps what it was shown."""

    def __init__(self, first_error=0):
        self.shown, self.first_error = [], first_error

    def __call__(self, view):
        self.shown.append(np.asarray(view[0]))
        error = self.first_error if len(self.shown) == 1 else 0
        return np.float32(angles.from_logits(-0.5 * (angles.offsets_from(self.tilt(view[0]) + error) / 2) ** 2))[None]

    @staticmethod
    def tilt(square):
        y, x = np.mgrid[:32, :32] - 15.5
        disc = np.hypot(x, y) < 14
        right, down = (np.asarray(square)[..., 0][disc] @ along[disc] for along in (x, y))
        return np.degrees(np.arctan2(-right, -down))


def ramp(width, height, tilt):
    y, x = np.mgrid[:height, :width]
    up = -x * np.sin(np.radians(tilt)) - y * np.cos(np.radians(tilt))
    return Image.fromarray(np.uint8(255 * (up - up.min()) / np.ptp(up))).convert("RGB")


def frame_of(picture):
    return Frame(*map(ops.array, stretched(picture, SIDE).values()))


def test_the_views_give_the_photos_tilt_whatever_its_shape():
    rng = np.random.default_rng(0)
    for tilt in rng.uniform(-180, 180, 30):
        logits = network_logits(frame_of(ramp(*rng.integers(50, 200, 2), tilt)), BrightIsUp(), 32, 0.0)
        assert angles.angle_error(angles.decode(angles.from_logits(logits.numpy()))[0], tilt) < 0.5


@pytest.mark.parametrize("first_error", [-70, 40, 180])
def test_the_end_views_outvote_a_wrong_first_answer(first_error):
    logits = network_logits(frame_of(ramp(150, 100, 37)), BrightIsUp(first_error), 32, 0.0)
    assert angles.decode(angles.from_logits(logits.numpy()))[0] == pytest.approx(37, abs=0.5)


def test_the_end_views_lie_a_little_off_level():
    network_logits(frame_of(ramp(150, 100, 37)), network := BrightIsUp(), 32, 0.0)
    assert list(map(network.tilt, network.shown)) == pytest.approx([37, -4, -4, -7, -7], abs=0.7)


@pytest.mark.parametrize("quarters", [0, 1])
def test_end_views_reach_both_ends_of_a_photo_but_not_of_a_panorama(quarters):
    def ends_seen(width):
        pixels = np.full((100, width, 3), 100, np.uint8)
        pixels[:, :20, 1] = pixels[:, -20:, 2] = 255
        network_logits(frame_of(np.rot90(pixels, quarters)), network := BrightIsUp(), 32, 0.0)
        return (np.max(network.shown, axis=(1, 2))[:, 1:] > 200).sum(axis=0).tolist()

    assert (ends_seen(150), ends_seen(400)) == ([2, 2], [0, 0])


def test_the_shipped_file_computes_what_the_keras_model_does(tmp_path, motorcycle):
    """It fails when the model or its fitted weights change, until the file is exported again."""
    (file := tmp_path / "light.tflite").write_bytes(light_finder())
    network, in_file, in_keras = LiteRtNetwork(file), LiteRtPhotoModel(file), PhotoModel.fitted()
    for tilt, size in ((3, (640, 480)), (-92, (300, 500)), (31, (900, 400))):
        picture = Image.blend(sky(tilt, size), motorcycle.rotate(tilt + 1).resize(size), 0.05)
        expected = in_keras.answer(frame_of(picture), lambda view: np.float32(network(np.asarray(view))), 160, 1.0)
        for name, value in in_file(**stretched(picture, SIDE)).items():
            np.testing.assert_allclose(value, expected[name], atol=0.011, err_msg=name)
    assert TiltEstimator(file).predict(sky(6)).tilt_deg == pytest.approx(6, abs=0.3)
