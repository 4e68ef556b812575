import argparse
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tilt_keras.core.errors import TiltError
from tilt_keras.core.shipped import shipped_file
from tilt_keras.models.weights import TiltWeights
from tilt_keras.photos.turning import turn_image
from tilt_keras.tilt.commands import eval as eval_command
from tilt_keras.tilt.commands import main
from tilt_keras.tilt.task import TiltRequest, TiltTask
from tilt_keras.training import train as training
from tilt_keras.training.runs import Budget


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
    for method in ("__init__", "initialize"):
        monkeypatch.setattr(TiltTask, method, lambda *_: None)
    monkeypatch.setattr(training, "run_loop", save_and_stop)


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
