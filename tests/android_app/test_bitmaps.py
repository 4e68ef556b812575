"""Kotlin against Python, from a stored bitmap to the model's input, the angle and the levelled picture."""

import itertools

import numpy as np
import pytest
from PIL import Image

from tests.android_app.models import File, OnePass, WholePhoto
from tilt_keras import angles
from tilt_keras.core.shipped import shipped_file
from tilt_keras.photos.geometry import levelling
from tilt_keras.photos.reading import read_photo
from tilt_keras.tilt.decision import Rules, decide
from tilt_keras.tilt.estimator import (
    SHORT_SIDE,
    Estimate,
    LiteRtNetwork,
    TiltEstimator,
    centre_square,
    log_prior,
    stretched,
)

EXIF_ORIENTATIONS = {
    (0, False): 1,
    (0, True): 2,
    (180, False): 3,
    (180, True): 4,
    (90, True): 5,
    (90, False): 6,
    (270, True): 7,
    (270, False): 8,
}
every_orientation = pytest.mark.parametrize(("rotation", "mirrored"), EXIF_ORIENTATIONS)


def stored(shown, rotation, mirrored):
    """The bitmap that gives this picture when it is turned clockwise and then mirrored."""
    return np.rot90(shown[:, ::-1] if mirrored else shown, rotation // 90)


def model_input(app, pixels, size, **options):
    app.estimate(model := OnePass(size=size), pixels, **options)
    return model.seen["pixels"][0]


def crooked(photo, tilt_deg):
    return np.asarray(photo.rotate(tilt_deg, Image.Resampling.BICUBIC))[60:-60, 90:-90]


@pytest.fixture(scope="module")
def network():
    return LiteRtNetwork(shipped_file("tilt_int8.tflite"))


@pytest.fixture(scope="module")
def shipped():
    """Each file for the app, and Python's estimator on the same."""
    files = {fast: shipped_file("tilt_int8.tflite" if fast else "tilt_photo.tflite") for fast in (False, True)}
    return {fast: (File(file), TiltEstimator(file, fast=fast)) for fast, file in files.items()}


@every_orientation
def test_the_models_input_is_pythons_for_any_size(app, rotation, mirrored):
    rng = np.random.default_rng([rotation, mirrored])
    for height, width in [(480, 640), (640, 360), (1, 1), (2, 301), *rng.integers(3, 300, (6, 2))]:
        shown, size = rng.integers(0, 256, (height, width, 3), np.uint8), int(rng.choice([33, 96, 160]))
        square = model_input(app, stored(shown, rotation, mirrored), size, rotation=rotation, mirrored=mirrored)
        np.testing.assert_array_equal(square, centre_square(Image.fromarray(shown), size))


@every_orientation
def test_the_photo_files_inputs_are_pythons_for_any_shape(app, rotation, mirrored):
    rng, model = np.random.default_rng([rotation, mirrored]), WholePhoto(size=64)
    for shape in [(64, 64), (1, 1), (2, 301), *zip(rng.integers(3, 65, 4), rng.integers(3, 400, 4), strict=True)]:
        shown = rng.integers(0, 256, (*rng.permutation(shape), 3), np.uint8)
        app.estimate(model, stored(shown, rotation, mirrored), rotation, mirrored=mirrored)
        np.testing.assert_equal(model.seen, stretched(shown, 64))


def test_a_large_photo_is_stretched_as_pillow_does_in_one_step(app):
    photo = np.random.default_rng(0).integers(0, 256, (700, 1100, 3), np.uint8)
    app.estimate(model := WholePhoto(size=64), photo)
    expected = Image.fromarray(photo).resize((64, 64), Image.Resampling.BILINEAR)
    np.testing.assert_array_equal(model.seen["pixels"][0], expected)


def test_fine_stripes_in_12_megapixels_shrink_to_grey_as_in_pillow(app):
    stripes = np.zeros((3000, 4000, 3), np.uint8)
    stripes[::2, :, 0] = stripes[:, ::2, 1] = stripes[::2, ::2, 2] = 200
    square = model_input(app, stripes, 160)
    np.testing.assert_array_equal(square, centre_square(Image.fromarray(stripes), 160))
    assert np.abs(square[1:-1] - (100, 100, 50)).max() <= 1


def test_transparency_lies_on_white_as_in_python(app):
    rgba = np.random.default_rng(0).integers(0, 256, (50, 70, 4), np.uint8)
    np.testing.assert_array_equal(model_input(app, rgba, 32), centre_square(read_photo(rgba, SHORT_SIDE), 32))


@every_orientation
@pytest.mark.parametrize("fast", [False, True], ids=["photo file", "one pass"])
def test_the_shipped_files_answer_as_in_python(app, shipped, motorcycle, fast, rotation, mirrored):
    shown = crooked(motorcycle, np.random.default_rng([rotation, mirrored]).uniform(-12, 12))
    frame, (file, estimator) = stored(shown, rotation, mirrored), shipped[fast]
    kotlin, python = app.estimate(file, frame, rotation, mirrored=mirrored), estimator.predict(shown)

    assert (kotlin.tilt_deg, kotlin.confidence) == (python.tilt_deg, python.confidence)
    assert kotlin.turn_deg == decide(python.advice, Rules()).turn_deg or (fast and not kotlin.turn_deg)
    turn = levelling(*frame.shape[1::-1], kotlin.turn_deg, orientation=EXIF_ORIENTATIONS[rotation, mirrored])
    np.testing.assert_allclose(kotlin.matrix, turn.matrix, atol=1e-6)


@pytest.mark.parametrize("quarters", [0, 1])
def test_all_views_are_undone_and_averaged(app, shipped, network, cameraman, quarters):
    shown = np.rot90(crooked(cameraman, -6), quarters)
    kotlin = app.estimate(shipped[True][0], shown, all_views=True)
    square, tilts, looks = centre_square(Image.fromarray(shown), network.size), np.arange(360), []
    for turns, mirror in itertools.product(range(4), (1, -1)):
        (look,) = network(np.rot90(square[:, ::mirror], turns)[None])
        looks.append(angles.log_of(look[(mirror * tilts + 90 * turns) % 360]))
    python = Estimate.of(angles.from_logits(np.mean(looks, axis=0) + log_prior()))
    assert (kotlin.tilt_deg, kotlin.confidence) == (python.tilt_deg, python.confidence)


def test_a_hardware_bitmap_is_measured_and_levelled_through_a_copy_that_is_freed(app, cameraman):
    pixels = np.asarray(cameraman.reduce(4))
    np.testing.assert_array_equal(model_input(app, pixels, 32, hardware=True), model_input(app, pixels, 32))
    np.testing.assert_array_equal(app.level(pixels, 5, hardware=True), app.level(pixels, 5))


@every_orientation
def test_the_levelling_is_pythons_for_any_turn(app, rotation, mirrored):
    rng = np.random.default_rng([rotation, mirrored])
    for turn_deg in [0, 1e-12, 45, -45, 90, 135, 180, -180, *rng.uniform(-400, 400, 40)]:
        width, height = map(int, rng.integers(1, rng.choice([5, 9000]), 2))
        size, matrix = app.levelling(width, height, turn_deg, rotation, mirrored)
        python = levelling(width, height, turn_deg, orientation=EXIF_ORIENTATIONS[rotation, mirrored])
        assert size == python.size
        np.testing.assert_allclose(matrix, python.matrix, atol=1e-9)


@every_orientation
def test_a_levelled_bitmap_is_the_shown_picture_turned_with_no_empty_corner(app, rotation, mirrored):
    shown = np.random.default_rng(0).integers(0, 256, (30, 44, 3), np.uint8)
    frame = stored(shown, rotation, mirrored)
    np.testing.assert_array_equal(app.level(frame, 90, rotation, mirrored=mirrored)[..., :3], np.rot90(shown))
    assert (app.level(frame, -17, rotation, mirrored=mirrored)[..., 3] == 255).all()


def test_a_rotation_outside_0_to_270_wraps_around(app):
    np.testing.assert_array_equal(app.levelling(40, 30, 3, -90)[1], app.levelling(40, 30, 3, 630)[1])


def test_a_rotation_that_is_no_quarter_turn_is_refused(app):
    # Such as Surface.ROTATION_90, which is 1.
    with pytest.raises(RuntimeError, match="multiple of 90, not 1"):
        model_input(app, np.zeros((4, 4, 3), np.uint8), 4, rotation=1)


def test_a_levelling_refuses_a_bitmap_of_another_size(app):
    with pytest.raises(RuntimeError, match="is for 4 × 8 pixels, not 4 × 4"):
        app.level(np.zeros((4, 4, 3), np.uint8), 5, height=8)
