import subprocess
import sys

import numpy as np
import pytest
import skimage.data
from PIL import ExifTags, Image

from benchmarks import drawn
from tests.stand_ins import sky
from tilt_keras import TiltError, TiltEstimator, angles, straighten
from tilt_keras.core.litert import with_description
from tilt_keras.core.shipped import shipped_file
from tilt_keras.photos.turning import turn_image
from tilt_keras.tilt.decision import Reason
from tilt_keras.tilt.evaluation.cases import labelled_cases


@pytest.fixture(scope="module")
def estimator():
    return TiltEstimator()


@pytest.mark.parametrize(("fast", "median_deg", "mended"), [(True, 1.0, 0.25), (False, 0.6, 0.7)])
def test_the_shipped_model_measures_and_mends_a_set_of_real_photos(test_data, fast, median_deg, mended):
    folders = (test_data / "real-tilt" / name for name in ("york-slight", "drone-slight", "scenic-slight"))
    cases = [case for folder in folders for case in labelled_cases(folder / "labels.csv")[1::2]]
    estimator, tilts = TiltEstimator(fast=fast), np.array([case.tilt_deg for case in cases])
    answers, turns = np.transpose([((e := estimator.predict(c.file)).tilt_deg, e.advice["turn_deg"]) for c in cases])
    assert np.median(angles.angle_error(answers, tilts)) < median_deg
    assert np.mean(np.abs(tilts + turns) <= np.abs(tilts) / 2) > mended
    assert np.mean(np.abs(tilts + turns) > np.abs(tilts) + 1) < 0.03


@pytest.mark.parametrize("fast", [False, True])
def test_the_shipped_model_measures_several_photos_at_any_angle(fast):
    photos = [
        skimage.data.camera(),
        skimage.data.rocket(),
        skimage.data.astronaut(),
        *skimage.data.stereo_motorcycle()[:2],
    ]
    estimator, tilts = TiltEstimator(fast=fast, any_angle=True), [-9, 7, 90, -140]
    answers = [[estimator.predict(turn_image(Image.fromarray(p), tilt)).tilt_deg for tilt in tilts] for p in photos]
    errors = angles.angle_error(answers, tilts)
    assert np.median(errors) < (2.5 if fast else 1) and np.mean(errors < 10) >= 0.9


def turned_share(estimator, pictures):
    return np.mean([estimator.predict(picture).advice["turn_deg"] != 0 for picture in pictures])


@pytest.mark.parametrize("layout", drawn.LAYOUTS)
def test_a_layout_of_crooked_photos_is_left_alone(estimator, motorcycle, cameraman, layout):
    def crooked():
        return turn_image((motorcycle, cameraman)[rng.integers(2)], rng.uniform(3, 8))

    rng = np.random.default_rng(7)
    assert turned_share(estimator, (crooked() for _ in range(10))) >= 0.9
    assert turned_share(estimator, (drawn.as_saved(layout(crooked, rng), rng) for _ in range(20))) <= 0.1


@pytest.mark.parametrize("draw", [drawn.page, drawn.sea])
def test_skewed_pages_and_plain_sea_horizons_are_levelled(estimator, draw):
    rng = np.random.default_rng(7)
    tilts = rng.uniform(1.5, 4, 20) * rng.choice([-1, 1], 20)
    turns = [estimator.predict(drawn.as_saved(turn_image(draw(rng), t), rng)).advice["turn_deg"] for t in tilts]
    assert np.mean(np.abs(tilts + turns) < 0.5) >= 0.9


def test_a_picture_whose_ends_meet_is_a_panorama_and_another_of_its_shape_is_not(estimator, motorcycle):
    wide = turn_image(motorcycle, 5).resize((1000, 500))
    pixels = np.array(wide)
    pixels[:, -40:] = pixels[:, 39::-1]
    assert estimator.predict(wide).advice["turn_deg"]
    advice = estimator.predict(pixels).advice
    assert (advice["turn_deg"], advice["reason"]) == (0, Reason.A_360_DEGREE_PANORAMA)


@pytest.mark.parametrize(
    ("xmp", "comment", "turn"),
    [
        (b"<x><GPano:ProjectionType>equirectangular</GPano:ProjectionType></x>", b"", 0),
        (b'<x GPano:ProjectionType="cylindrical"/>', b"", 0),
        (b"<x><exif:UserComment>Screenshot</exif:UserComment></x>", b"", 0),
        (b"<x/>", b"ASCII\0\0\0Screenshot", 0),
        (b"<x><dc:title>Screenshot museum</dc:title></x>", b"ASCII\0\0\0Holiday", -6),
    ],
)
def test_tags_protect_screenshots_and_panoramas_too(tmp_path, stand_in, xmp, comment, turn):
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.UserComment] = comment
    sky(6).save(file := tmp_path / "a.jpg", xmp=xmp, exif=exif)
    for photo in (file, Image.open(file)):
        assert straighten(photo, model=stand_in, fast=True).turned_deg == pytest.approx(turn, abs=0.3)
    assert straighten(file, model=stand_in, fast=True, eager=True).turned_deg == pytest.approx(-6, abs=0.3)


def test_a_path_an_image_and_an_array_give_the_same_answer(tmp_path, estimator, cameraman):
    tilted = turn_image(cameraman, 5)
    tilted.save(tmp_path / "a.png")
    answers = {
        estimator.predict(photo) for photo in (tmp_path / "a.png", str(tmp_path / "a.png"), tilted, np.asarray(tilted))
    }
    assert len(answers) == 1


def test_mirroring_flips_the_sign(estimator, cameraman):
    tilted = turn_image(cameraman, 6)
    mirrored = tilted.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    assert estimator.predict(mirrored).tilt_deg == pytest.approx(-estimator.predict(tilted).tilt_deg, abs=0.3)


@pytest.mark.parametrize("fill", ["black", "white"])
def test_corners_from_another_tools_rotation_do_not_decide_the_answer(estimator, cameraman, fill):
    half_corrected = turn_image(cameraman, 7).rotate(-3, Image.Resampling.BICUBIC, expand=True, fillcolor=fill)
    assert estimator.predict(half_corrected).tilt_deg == pytest.approx(4, abs=1)


@pytest.mark.parametrize("size", [(1, 1), (3000, 2), (640, 480)])
def test_a_blank_frame_of_any_shape_gets_a_low_confidence(estimator, size):
    assert estimator.predict(Image.new("RGB", size, "grey")).confidence < 0.5


def test_the_shipped_file_is_small_full_integer_and_describes_itself(estimator):
    assert shipped_file("tilt_int8.tflite").stat().st_size <= 5e6
    assert shipped_file("tilt_photo.tflite").stat().st_size <= 5.5e6
    assert estimator.network.description["scheme"] == "full integer"
    assert estimator.network.description["trained_from"]["data"] == "photos"


def test_missing_foreign_and_damaged_models_are_errors(tmp_path):
    content = shipped_file("tilt_int8.tflite").read_bytes()
    (tmp_path / "text").write_text("not a model")
    (tmp_path / "cut").write_bytes(content[:100_000])
    (tmp_path / "foreign").write_bytes(content.replace(b"tilt-keras model", b"other-tool model"))
    (tmp_path / "later").write_bytes(
        with_description(
            content.replace(b"tilt_keras\0", b"superseded\0"), {"format": "tilt-keras model", "format_version": 9}
        )
    )
    messages = {
        "no": "no model file",
        "text": "not a .tflite",
        "cut": "not load",
        "foreign": "not a tilt",
        "later": "Upgrade",
    }
    for name, message in messages.items():
        with pytest.raises(TiltError, match=message):
            TiltEstimator(tmp_path / name)


def test_measuring_straightening_and_scoring_need_no_training_package():
    program = """
import sys, numpy, tilt_keras, tilt_keras.tilt.commands, tilt_keras.tilt.evaluation.scoring
import tilt_keras.tilt.straightening.report
tilt_keras.straighten(numpy.zeros((64, 64, 3), "uint8"))
sys.exit(sorted(set(sys.modules) & set(tilt_keras.core.commands.TRAIN_EXTRA)) or 0)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
