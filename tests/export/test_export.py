"""An export's folder appears whole or not at all."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from tilt_keras.core.errors import TiltError
from tilt_keras.export import export as exporting
from tilt_keras.export.export import Exporter, check_destination, export
from tilt_keras.export.phone_checks import PhoneChecks
from tilt_keras.models.tilt_network import Architecture
from tilt_keras.models.weights import TiltWeights


@dataclass
class Verdict:
    passes: bool = True
    passes_outright: bool = True


class Numbered(Exporter):
    """Every file holds the model's number."""

    FILES = dict.fromkeys(("a.tflite", "b.tflite"), ("float32",))
    REPORT_FORMAT = "export report"

    def __init__(self, number):
        self.number, self.weights = number, TiltWeights({"x": np.float32([number])}, {}, Architecture(), 64, False)

    def convert(self, name, scheme):
        return bytes([self.number])

    def compare(self, file):
        return Verdict()


@pytest.fixture(autouse=True)
def any_bytes_suit_phones(monkeypatch):
    monkeypatch.setattr(exporting, "check_for_phones", lambda _: PhoneChecks((), (), ()))


def contents(folder):
    return {str(file.relative_to(folder)): file.is_file() and file.read_bytes() for file in folder.rglob("*")}


def stop_at(patch, rename, stop):
    """Calls `stop` before that many renames of files or folders have passed."""
    calls, real = iter(range(1000)), Path.rename
    patch.setattr(Path, "rename", lambda *paths: stop() if next(calls) == rename else real(*paths))


def ctrl_c():
    raise KeyboardInterrupt


def test_an_interrupted_export_leaves_nothing_and_the_same_command_goes_on(tmp_path, monkeypatch):
    stop_at(monkeypatch, 0, ctrl_c)
    with pytest.raises(KeyboardInterrupt):
        export(Numbered(1), tmp_path / "out")
    assert not contents(tmp_path)
    check_destination(tmp_path / "out", Numbered, Numbered(1).weights, overwrite=False)
    export(Numbered(1), tmp_path / "out")
    assert set(contents(tmp_path / "out")) == {"a.tflite", "b.tflite", "weights.npz", "export.json"}


@pytest.mark.parametrize("rename", range(8))
def test_overwriting_never_mixes_two_models_and_ctrl_c_keeps_the_old_one(tmp_path, monkeypatch, rename):
    export(Numbered(1), tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    before = contents(tmp_path)

    def look_as_a_kill_would_leave_it():
        numbers = {file.read_bytes()[0] for file in tmp_path.glob("*.tflite")}
        numbers |= {TiltWeights.load(file).arrays["x"][0] for file in tmp_path.glob("weights.npz")}
        assert len(numbers) <= 1
        for number in numbers:
            check_destination(tmp_path, Numbered, Numbered(number).weights, overwrite=False)
        ctrl_c()

    stop_at(monkeypatch, rename, look_as_a_kill_would_leave_it)
    with pytest.raises(KeyboardInterrupt):
        export(Numbered(2), tmp_path)
    assert contents(tmp_path) == before
    export(Numbered(2), tmp_path)
    assert contents(tmp_path).keys() == before.keys() and contents(tmp_path)["b.tflite"] == b"\2"


def test_an_export_says_which_terms_its_weights_inherited(tmp_path, caplog):
    exporter = Numbered(1)
    exporter.weights = replace(exporter.weights, trained_from={"start": {"start": {"terms": "Research only."}}})
    export(exporter, tmp_path)
    assert "Terms of this model: Research only." in caplog.text
    assert json.loads((tmp_path / "export.json").read_text())["terms"] == "Research only."


def test_a_full_temporary_folder_is_named_and_nothing_is_written(tmp_path, monkeypatch):
    def fill_the_disk(*_):
        raise tf.errors.ResourceExhaustedError(None, None, "scratch/variables; No space left on device\n[Op:SaveV2]")

    monkeypatch.setattr(Numbered, "convert", fill_the_disk)
    with pytest.raises(TiltError, match=r"a\.tflite: scratch/variables; No space left on device \["):
        export(Numbered(1), tmp_path / "out")
    assert not contents(tmp_path)
