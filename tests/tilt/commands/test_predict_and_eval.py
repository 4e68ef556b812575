import json
import os
import shutil

import numpy as np
import pytest
from PIL import Image

from tests.stand_ins import sky
from tilt_keras import TiltEstimator
from tilt_keras.core.shipped import shipped_file
from tilt_keras.photos.training_record import record_training_photos
from tilt_keras.photos.turning import turn_image
from tilt_keras.tilt.evaluation.scoring import Reliability


def lines(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


@pytest.fixture
def tilted(tmp_path, cameraman):
    (folder := tmp_path / "photos").mkdir()
    for tilt in (-8, -4, 5, 9):
        turn_image(cameraman, tilt).save(folder / f"{tilt}.jpg", quality=92)
    return folder


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ([], 2, "required"),
        (["predict", "photos", "--model", "nothing.tflite"], 1, "no model file"),
        (["train", "--minutes", "-3"], 2, "not a number from"),
        (["eval"], 2, "Name a folder"),
        (["eval", "photos", "--no-attention"], 2, "needs --run"),
        (["straighten", "photos"], 2, "-o"),
        (["straighten", "photos", "-o", "photos"], 2, "both the input and the output"),
    ],
)
def test_a_wrong_call_says_what_is_wrong(command, tilted, arguments, status, message):
    assert message in command(*arguments, status=status).stderr


def test_eval_scores_labelled_photos_beside_always_0_and_draws_the_worst(command, tilted, tmp_path):
    (tilted / "labels.csv").write_text("file,tilt_deg\n-8.jpg,-8\n-4.jpg,-4\n5.jpg,5\n9.jpg,39\n")
    (scores,) = lines(command("eval", "photos", "--json"))
    assert (scores["pictures"], scores["model"]["within_2"], scores["model"]["within_10"]) == (4, 0.75, 0.75)
    assert scores["always_0"] == {
        "mean_deg": 14,
        "median_deg": 6.5,
        "within_1": 0,
        "within_2": 0,
        "within_5": 0.5,
        "within_10": 0.75,
    }
    assert scores["resaved"]["within_10"] == 0.75 and scores["resaved"] != scores["model"]
    confidences = np.array([TiltEstimator().predict(tilted / f"{tilt}.jpg").confidence for tilt in (-8, -4, 5, 9)])
    assert scores["calibration_error"] == pytest.approx(Reliability.of(confidences, np.array([0, 0, 0, 30])).error)
    assert all(Image.open(tmp_path / scores[name]).width > 800 for name in ("sheet", "confidence_plot"))


def test_eval_turns_upright_photos_by_the_same_angles_each_time(command, tmp_path, cameraman):
    for side in ("train", "val"):
        (tmp_path / "set" / side).mkdir(parents=True)
        cameraman.save(tmp_path / "set" / side / "a.jpg")
    first, second = (lines(command("eval", "set", "--fast", "--turns", 8, "--json"))[0] for _ in range(2))
    assert (first["pictures"], first["model"]["within_5"], first["any_angle"]) == (8, 1, True)
    assert first["always_0"]["mean_deg"] > 40
    assert first["model"] == second["model"] and first["sheet"] != second["sheet"]


def test_eval_counts_what_it_leaves_out_and_keeps_a_private_photo_private(command, tilted, tmp_path, motorcycle):
    (model := tmp_path / "model").mkdir()
    for name in ("tilt_int8.tflite", "weights.npz"):
        shutil.copy(shipped_file(name), model)
    motorcycle.save(tmp_path / "trained.png")
    record_training_photos(model, tmp_path / "trained.png")
    motorcycle.reduce(2).save(tilted / "copy.jpg")
    (tilted / "labels.csv").write_text("file,tilt_deg\n5.jpg,5\ncopy.jpg,0\n")
    (tilted / "5.jpg").chmod(0o600)
    flags = ("--fast", "--model", model / "tilt_int8.tflite")
    (scores,) = lines(command("eval", "photos", *flags, "--json"))
    assert (scores["pictures"], scores["training_photos_left_out"], scores["unlisted"]) == (1, 1, 3)
    assert os.name == "nt" or (tmp_path / scores["sheet"]).stat().st_mode & 0o077 == 0
    text = command("eval", "photos/labels.csv", *flags).stdout
    assert "1 photos that the model learned from" in text and "3 photos that the table omits" in text


def test_predicting_one_photo_loads_no_library_that_it_does_not_need(command, stand_in, tmp_path, monkeypatch):
    sky(6).save(tmp_path / "a.jpg")
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    messages = command("predict", "a.jpg", "--model", stand_in, "--verbosity", 1).stderr
    loaded = {line.split()[-1] for line in messages.splitlines()}
    assert "numpy" in loaded and not loaded & {"cv2", "psutil", "rawpy", "tifffile", "imagecodecs", "sqlite3"}
