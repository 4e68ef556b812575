import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from tilt_keras import TiltError, TiltEstimator, angles
from tilt_keras.core.litert import with_description
from tilt_keras.core.shipped import shipped_file
from tilt_keras.photos.turning import turn_image


@pytest.fixture(scope="module")
def estimator():
    return TiltEstimator()


@pytest.mark.parametrize("fast", [False, True])
@pytest.mark.parametrize("tilt", [-9, 7, 90, -140])
def test_the_shipped_model_measures_a_real_photo(cameraman, tilt, fast):
    estimate = TiltEstimator(fast=fast, any_angle=abs(tilt) > 10).predict(turn_image(cameraman, tilt))
    assert angles.angle_error(estimate.tilt_deg, tilt) < (2.5 if fast else 1)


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
import sys, numpy, tilt_keras, tilt_keras.tilt.commands, tilt_keras.tilt.evaluation.report
import tilt_keras.tilt.straightening.report
tilt_keras.straighten(numpy.zeros((64, 64, 3), "uint8"))
sys.exit(sorted(set(sys.modules) & set(tilt_keras.core.commands.TRAIN_EXTRA)) or 0)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
