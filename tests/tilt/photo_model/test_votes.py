import cv2
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from tilt_keras import angles
from tilt_keras.tilt.estimator import stretched
from tilt_keras.tilt.photo_model import model
from tilt_keras.tilt.photo_model.frame import SIDE, Frame

WIDTH, HEIGHT = 800, 600


@pytest.fixture(scope="module")
def refine():
    """The photo model's distribution for a picture, given the network's."""
    fitted = model.PhotoModel.fitted()

    @tf.function(autograph=False)
    def answer(logits, pixels, aspect):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(model, "network_logits", lambda *_: logits)
            return fitted.answer(Frame(pixels, aspect), None, 0, None)["probabilities"][0]

    return lambda picture, network: answer(np.float32(angles.log_of(network)), **stretched(picture, SIDE)).numpy()


def network_says(tilt, sigma=1.5):
    return angles.from_logits(-0.5 * (angles.offsets_from(tilt) / sigma) ** 2)


def to_pixels(right, up, tilt):
    turned = (np.asarray(right) + 1j * np.asarray(up)) * np.exp(1j * np.radians(tilt))
    return np.round(16 * np.column_stack([WIDTH / 2 + turned.real, HEIGHT / 2 - turned.imag])).astype(np.int32)


def posts(feet, vanishing_height, tilt):
    """Dark bars that rise from `feet` towards one vanishing point."""
    canvas = np.full((HEIGHT, WIDTH, 3), 180, np.uint8)
    for foot in feet:
        up = np.array([-220, -220, 220, 220])
        right = (foot + np.array([-6, 6, 6, -6])) * (1 - up / vanishing_height)
        cv2.fillConvexPoly(canvas, to_pixels(right, up, tilt), (40, 40, 40), cv2.LINE_AA, shift=4)
    return Image.fromarray(canvas)


def landscape(skyline, tilt):
    canvas = np.full((HEIGHT, WIDTH, 3), (150, 190, 240), np.uint8)
    right = np.linspace(-700, 700, 200)
    outline = to_pixels([*right, 700, -700], [*skyline(right), -900, -900], tilt)
    return cv2.fillPoly(canvas, [outline], (60, 90, 50), cv2.LINE_AA, shift=4)


def test_converging_verticals_on_one_side_give_the_tilt_and_not_their_lean(refine):
    rng = np.random.default_rng(0)
    for tilt in rng.uniform(-180, 180, 8):
        picture = posts(range(20, 300, 40), rng.choice([-1, 1]) * rng.uniform(1500, 4000), tilt)
        refined, confidence = angles.decode(refine(picture, network_says(tilt + rng.uniform(-2, 2))))
        assert angles.angle_error(refined, tilt) < 0.25
        assert confidence > 0.97


def test_a_long_horizon_gives_the_tilt(refine):
    rng = np.random.default_rng(1)
    for tilt in rng.uniform(-180, 180, 8):
        picture = Image.fromarray(landscape(lambda right: 0 * right + rng.uniform(-120, 120), tilt))
        assert angles.angle_error(angles.decode(refine(picture, network_says(tilt + 1.2)))[0], tilt) < 0.35


@pytest.mark.xfail(strict=True, reason="crests of equal height line up, and the horizon's sums take them for one line")
def test_rolling_hills_are_no_horizon(refine):
    hills = landscape(lambda right: 40 * np.sin(right / 60), 0)
    assert angles.decode(refine(hills, network_says(2)))[0] == pytest.approx(2, abs=0.5)


def test_lines_do_not_make_the_network_surer_of_which_way_is_up(refine):
    torn = 0.55 * network_says(2) + 0.45 * network_says(182)
    refined = refine(posts(range(-300, 300, 50), 1e6, 2), torn)
    assert angles.mass_within(refined, 182, 20) == pytest.approx(0.45, abs=0.01)


@pytest.mark.parametrize("fill", ["black", "white"])
def test_the_edges_of_empty_corners_cast_no_vote(refine, fill):
    framed = Image.new("RGB", (WIDTH, HEIGHT), "grey").rotate(2, Image.Resampling.BICUBIC, expand=True, fillcolor=fill)
    assert angles.decode(refine(framed, network_says(0.5)))[0] == pytest.approx(0.5, abs=0.05)


def test_lines_alone_do_not_make_an_answer_sure(refine):
    picture = posts(range(-300, 300, 50), 1e6, 3)
    sure, lost = (angles.decode(refine(picture, network_says(3, deviation)))[1] for deviation in (1, 15))
    assert sure > 0.88 and lost < 0.5
