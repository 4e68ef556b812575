from functools import partial

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from tilt_keras import angles
from tilt_keras.tilt.data import samples
from tilt_keras.tilt.data.samples import TiltSamples, turned_disc
from tilt_keras.tilt.estimator import centre_square
from tilt_keras.training.loop import batches

SIZE = 64
Y, X = np.mgrid[:SIZE, :SIZE] - (SIZE - 1) / 2
DISC = np.hypot(X, Y) < SIZE / 2 - 1.5


def bright_above(height, width):
    return np.broadcast_to(np.linspace(255, 0, height)[:, None, None], (height, width, 3)).astype(np.uint8)


def tilt_of(square):
    """The direction in which a turned `bright_above` gets brighter."""
    right, down, _ = np.linalg.lstsq(np.column_stack([X[DISC], Y[DISC], X[DISC] * 0 + 1]), square[..., 0][DISC])[0]
    return np.degrees(np.arctan2(-right, -down))


def test_a_sample_is_turned_by_its_label_in_pillows_direction(monkeypatch):
    monkeypatch.setattr(samples, "KEYSTONE_SHARE", 0.6)
    rng = np.random.default_rng(0)
    for tilt in rng.uniform(-180, 180, 60):
        photo = bright_above(*rng.integers(100, 300, 2))
        assert angles.angle_error(tilt_of(turned_disc(photo, 0.0, tilt, SIZE, rng)), tilt) < 0.2
        assert angles.angle_error(tilt_of(centre_square(Image.fromarray(photo), SIZE, tilt)), tilt) < 0.3
    by_pillow = Image.fromarray(bright_above(SIZE, SIZE)).rotate(7, Image.Resampling.BICUBIC)
    assert angles.angle_error(tilt_of(np.asarray(by_pillow)), 7) < 0.2


def test_a_photos_own_lean_is_taken_out_of_its_samples():
    rng = np.random.default_rng(2)
    for lean, tilt in zip(rng.uniform(-8, 8, 60), rng.uniform(-180, 180, 60), strict=True):
        turned = Image.fromarray(bright_above(300, 400)).rotate(lean, Image.Resampling.BICUBIC)
        photo = np.asarray(turned)[40:-40, 40:-40]
        assert angles.angle_error(tilt_of(turned_disc(photo, lean, tilt, SIZE, rng)), tilt) < 0.6


def test_the_disc_never_reaches_past_the_photos_edge():
    rng = np.random.default_rng(1)
    for tilt in rng.uniform(0, 360, 200):
        framed = np.pad(np.full((*rng.integers(300, 600, 2), 3), 200, np.uint8), ((1, 1), (1, 1), (0, 0)))
        assert turned_disc(framed, rng.choice((0, rng.uniform(-8, 8))), tilt, SIZE, rng)[DISC].min() == 200


def test_the_stream_is_repeatable_from_any_place_and_follows_the_weights(tmp_path):
    for name, colour in {"dark": "black", "light": "white", "never": "red"}.items():
        Image.new("RGB", (48, 40), colour).save(tmp_path / f"{name}.jpg")
    stream = TiltSamples.of([str(tmp_path / f"{name}.jpg") for name in ("dark", "never", "light")], [1, 0, 3], seed=5)
    pixels, tilts, _ = stream.batch(0, 400, 16)
    centres = np.median(pixels[:, 6:10, 6:10], axis=(1, 2))
    assert abs(np.mean(centres[:, 1] > 90) - 0.75) < 0.07
    assert np.all(centres[:, 0] - centres[:, 1] < 100)
    assert np.histogram(tilts, 4, (0, 360))[0].min() > 70
    second = list(batches(partial(stream.batch, size=16), first=100, count=10, stride=20).take(2))[1]
    np.testing.assert_array_equal(second[0], pixels[120:130])
    np.testing.assert_array_equal(second[1], tilts[120:130])


def test_a_photo_that_vanishes_is_passed_over_and_a_set_that_vanishes_is_an_error(tmp_path):
    Image.new("RGB", (48, 40)).save(tmp_path / "kept.jpg")
    (tmp_path / "emptied.jpg").touch()
    stream = TiltSamples.of([str(tmp_path / f"{name}.jpg") for name in ("gone", "emptied", "kept")], [1, 1, 1], seed=0)
    assert stream.batch(0, 6, 16)[0].shape == (6, 16, 16, 3)
    samples = batches(partial(stream.batch, size=16), 0, 2, 2)
    (tmp_path / "kept.jpg").unlink()
    with pytest.raises(tf.errors.OpError, match=r"TiltError: .* have gone"):
        next(iter(samples))
