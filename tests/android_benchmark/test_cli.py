import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from android_benchmark import cli
from tilt_keras.core.errors import TiltError, UsageError

CHECKOUT = Path(__file__).parents[2]


@pytest.fixture
def command(tmp_path):
    """Runs the command where no adb can be found."""

    def run(*arguments, python_options=()):
        env = os.environ | {"PYTHONPATH": str(CHECKOUT), "PATH": str(tmp_path), "ANDROID_HOME": ""}
        words = [sys.executable, *python_options, "-m", "android_benchmark", *arguments]
        return subprocess.run(words, cwd=tmp_path, env=env, capture_output=True, text=True)

    return run


@pytest.fixture
def call(monkeypatch, tmp_path):
    """Runs the command in this process, where no adb can be found, and lets its errors through."""

    def parse_and_run(parser, words):
        arguments = parser.parse_args(words)
        arguments.run(arguments)

    monkeypatch.setattr(cli, "run_program", parse_and_run)
    monkeypatch.setattr(cli.signal, "signal", lambda *_: None)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("ANDROID_HOME", raising=False)
    monkeypatch.chdir(tmp_path)
    return cli.main


def test_a_time_over_the_limit_is_reported_and_fails_without_tensorflow(command, make_model, tmp_path):
    options = ("--host", "--threads", "1", "--rounds", "1", "--warmup", "0", "--json", "--max-ms", "0")
    done = command(make_model(), *options, python_options=["-X", "importtime"])
    row = json.loads(done.stdout)
    assert (done.returncode, row["over_limit"], row["target"]["kind"]) == (1, True, "host")
    assert (row["format"], row["format_version"]) == ("tilt-keras benchmark", 1)
    assert "over the limit of 0 ms" in done.stderr
    assert "tensorflow" not in done.stderr
    assert len(list(tmp_path.glob("reports/*-host/report.html"))) == 1


def test_without_adb_it_says_how_to_get_it_and_leaves_nothing(command, make_model, tmp_path):
    done = command(make_model())
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.startswith("android-benchmark: adb was not found. Install")
    assert not (tmp_path / "reports").exists()


def test_a_wrong_call_exits_with_2(command, make_model):
    done = command(make_model(), "--threads", "1,none")
    assert (done.returncode, done.stdout) == (2, "")
    assert "'none' is not a whole number" in done.stderr


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ("--host --cores big", "need a phone"),
        ("--host -- --use_npu=true", "need a phone"),
        ("--host --npu .", "need a phone"),
        ("--npu . -- --use_npu=false", "sets --use_npu itself"),
        ("--cpu-time", "needs --host"),
        ("--host --cpu-time --threads 2", "needs --threads 1"),
        ("--no-cpu --no-gpu", "neither"),
        ("-- --use_gpu=true", "cannot be passed through"),
        ("-- --use_profiler", "only --name=value"),
        ("--reports tiny.tflite/reports", "Cannot save a report"),
    ],
)
def test_options_that_cannot_work_are_refused(call, make_model, options, reason):
    with pytest.raises(UsageError, match=reason):
        call([str(make_model()), *options.split()])


@pytest.mark.parametrize(("name", "reason"), [("absent", "no model file"), ("notes.txt", "not a .tflite file")])
def test_a_file_that_is_no_model_is_refused_before_the_phone_is_touched(call, tmp_path, name, reason):
    (tmp_path / "notes.txt").write_text("not a model")
    with pytest.raises(TiltError, match=reason):
        call([name])
