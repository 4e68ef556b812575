import argparse
import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from tilt_keras.core.errors import TiltError
from tilt_keras.core.shipped import shipped_file
from tilt_keras.models.weights import TiltWeights
from tilt_keras.photos.training_record import RECORD, TrainingRecord, record_training_photos
from tilt_keras.photos.turning import turn_image
from tilt_keras.tilt.commands import eval as eval_command
from tilt_keras.tilt.commands import main
from tilt_keras.tilt.data import screening
from tilt_keras.tilt.data.photo_set import load_photo_set
from tilt_keras.tilt.task import TiltRequest, TiltTask
from tilt_keras.training import train as training
from tilt_keras.training.runs import Budget

LEVEL = SimpleNamespace(tilt_deg=0.0, confidence=1.0)


def exit_status(*arguments):
    with pytest.raises(SystemExit) as stop:
        main(arguments)
    return stop.value.code


@pytest.fixture
def stopped_at_once(tmp_path, monkeypatch):
    """Runs end as if by Ctrl-C before their first step."""

    def save_and_stop(task, run, cluster):
        (run.path / "checkpoint.npz").touch()
        raise KeyboardInterrupt

    monkeypatch.chdir(tmp_path)
    for method in ("__init__", "initialize", "enter_start"):
        monkeypatch.setattr(TiltTask, method, lambda *_: None)
    monkeypatch.setattr(training, "run_loop", save_and_stop)
    monkeypatch.setattr(training, "score_start", lambda *_: None)
    monkeypatch.setattr(screening, "TiltEstimator", lambda fast=False: SimpleNamespace(predict=lambda _: LEVEL))


def test_the_same_command_finds_its_unfinished_run_and_another_starts_a_new_one(stopped_at_once):
    for minutes in ("5", "7", "5"):
        assert exit_status("train", "--init", "none", "--minutes", minutes) == 130
    assert sorted(path.name for path in Path("runs").iterdir()) == ["default-1", "default-2"]
    with pytest.raises(TiltError, match="another budget and init"):
        training.train(
            TiltTask, TiltRequest(preset="default", budget=Budget(minutes=9), init="shipped"), Path("runs/default-1")
        )


def test_a_start_from_nothing_freezes_no_layer_and_fine_tuning_keeps_the_full_size(stopped_at_once):
    for init in ("none", "shipped"):
        exit_status("train", "--init", init, "--run", init)
    fresh, tuned = (json.loads(Path(init, "settings.json").read_text())["recipe"] for init in ("none", "shipped"))
    assert fresh["frozen"] == []
    assert {phase["size"] for phase in tuned["phases"]} == {TiltWeights.load(shipped_file("weights.npz")).size}
    assert tuned["learning_rate"] < fresh["learning_rate"]


def test_leans_are_measured_only_when_asked_for(stopped_at_once, monkeypatch, motorcycle):
    for name, turn in (("train/a.jpg", 3), ("val/b.jpg", 90)):
        Path("photos", name).parent.mkdir(parents=True)
        turn_image(motorcycle, turn).save(Path("photos", name))
    leans = []
    monkeypatch.setattr(TiltTask, "__init__", lambda _task, _settings, photos: leans.append(photos.leans_deg))
    for flags in ([], ["--measure-leans"]):
        exit_status("train", "--data", "photos", "--init", "none", *flags)
    assert leans == [[], [pytest.approx(3, abs=1.5)]]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["train", "--data", "nowhere", "--init", "none"], 1, "is not a folder"),
        (["train", "--preset", "best"], 2, "Choose from default, "),
        (["train", "--init", "nowhere"], 1, "neither a run"),
        (["train", "--init", "shipped", "--preset", "paper"], 1, "network of --preset default"),
        (["train", "--init", "none", "--teacher", "nowhere.tflite"], 1, "no model file"),
        (["train", "--init", "none", "--teacher", "default", "--preset", "paper"], 2, "such as default or mini"),
        (["train", "--size", "100"], 2, "multiple of 32"),
        (["export"], 1, "no trained run"),
    ],
)
def test_a_call_that_cannot_start_says_why_and_leaves_no_run(stopped_at_once, capsys, arguments, status, message):
    assert exit_status(*arguments) == status
    assert message in capsys.readouterr().err
    assert not list(Path("runs").glob("*"))


def test_eval_knows_the_runs_photos_when_they_move_and_not_others_with_their_names(stopped_at_once):
    rng = np.random.default_rng(0)
    for name in (f"{folder}/{n}.png" for folder in ("mine", "others") for n in range(20)):
        Path(name).parent.mkdir(exist_ok=True)
        Image.fromarray(rng.integers(0, 255, (6, 8, 3), np.uint8)).resize((80, 60)).save(name)
    exit_status("train", "--data", "mine", "--init", "shipped", "--run", "run")
    shutil.copy(shipped_file("weights.npz"), "run")
    shutil.move("mine", "moved")

    def held_out_names(folder):
        arguments = argparse.Namespace(folder=Path("run"), turns=1, seed=0)
        return [case.name for case in eval_command._held_out_cases(arguments, Path(folder))]

    record = json.loads(Path("run/held_out.json").read_text())
    assert held_out_names("moved") == record["files"] != []
    assert held_out_names("others") == []
    del record["sha256"]
    Path("run/held_out.json").write_text(json.dumps(record | {"format_version": 3}))
    assert held_out_names("moved") == record["files"]


def write_photos(*names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        pixels = np.random.default_rng(list(name.encode())).integers(0, 255, (6, 8, 3), np.uint8)
        Image.fromarray(pixels).resize((160, 120)).save(name)
    return list(map(Path, names))


def test_a_run_knows_its_starts_photos_its_tilted_ones_and_those_added_later(stopped_at_once):
    files = write_photos("start/a.jpg", "mine/train/b.jpg", "mine/train/tilted/c.jpg", "mine/val/d.jpg", "later.jpg")
    Path("mine/train/tilted/labels.csv").write_text("file,tilt_deg\nc.jpg,30\n")
    shutil.copy(shipped_file("weights.npz"), "start")
    record_training_photos(Path("start"), Path("start"))

    def known_after_training():
        assert exit_status("train", "--data", "mine", "--init", "start", "--run", "run") == 130
        return TrainingRecord.of(Path("run/weights.npz")).knows(files).tolist()

    assert known_after_training() == [True, True, True, False, False]
    shutil.move("later.jpg", "mine/train/b.jpg"), shutil.copy("mine/train/b.jpg", "later.jpg")
    assert known_after_training() == [True, True, True, False, True]


def test_a_run_without_a_record_gets_one_from_its_photos_that_admits_an_unknown_start(stopped_at_once):
    files = write_photos("mine/train/a.jpg", "mine/val/b.jpg")
    exit_status("train", "--data", "mine", "--init", shutil.copy(shipped_file("weights.npz"), "."), "--run", "run")
    shutil.copy("weights.npz", "run")
    Path("run", RECORD).unlink()
    record = training.TrainedRun.open(TiltTask, Path("run")).training_record()
    assert (record.knows(files).tolist(), record.is_complete) == ([True, False], False)


def test_workers_with_other_photos_under_the_same_names_are_refused(stopped_at_once):
    write_photos(*(f"{machine}/{side}/a.jpg" for machine in ("chief", "other") for side in ("train", "val")))
    shutil.copy("chief/val/a.jpg", "other/val"), shutil.copytree("chief", "same")
    Image.open("chief/train/a.jpg").save("same/train/a.jpg", quality=95)
    told = []

    def from_chief(work):
        told.append(work())
        return told[0]

    cluster = SimpleNamespace(processes=2, together=lambda work: work(), from_chief=from_chief, total=list)
    for machine in ("chief", "same"):
        training._check_same_data(load_photo_set(Path(machine), {}), cluster)
    with pytest.raises(TiltError, match="different photos"):
        training._check_same_data(load_photo_set(Path("other"), {}), cluster)
