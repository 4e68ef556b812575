"""Training and export of the real networks, at a small input size."""

import json
from dataclasses import replace

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from tilt_keras.core.errors import TiltError
from tilt_keras.core.shipped import shipped_file
from tilt_keras.export.export import holds_other_files
from tilt_keras.models.weights import TiltWeights
from tilt_keras.tilt import export as exporting
from tilt_keras.tilt.data.photo_set import load_photo_set
from tilt_keras.tilt.estimator import LiteRtNetwork
from tilt_keras.tilt.presets import PRESETS, Phase
from tilt_keras.training.loop import Budget
from tilt_keras.training.settings import Request
from tilt_keras.training.train import train
from tilt_keras.training.trained_run import TrainedRun

PHASES = {"default": (Phase(0, 64), Phase(0.8, 64, int8=True)), "paper": (Phase(0, 64),)}
STEPS = {"default": 120, "paper": 4}


@pytest.mark.parametrize("preset", PHASES)
def test_a_preset_trains_and_exports_three_files_that_keep_the_contract(tmp_path, monkeypatch, preset):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(PRESETS, preset, replace(PRESETS[preset], phases=PHASES[preset]))
    run = train(Request(None, preset, Budget(steps=STEPS[preset]), "imagenet", 0, {}, batch_size=16))
    trained = TrainedRun.open(None)
    assert (trained.folder, trained.weights.int8_trained) == (run, preset == "default")
    assert all(array != 0 for name, array in trained.weights.arrays.items() if "alpha" in name and preset == "paper")

    files = exporting.export(trained.weights, trained.photos(), tmp_path / "out", pictures=128)
    assert set(files) == {"tilt_int8.tflite", "tilt_fp16.tflite", "tilt_fp32.tflite"}
    assert files["tilt_fp32.tflite"].comparison.disagreement < 1e-3
    assert len(files["tilt_int8.tflite"].content) <= 5e6
    if preset == "default":
        assert files["tilt_int8.tflite"].comparison.file_within[10] > 0.5
    for name in files:
        interpreter = Interpreter(str(tmp_path / "out" / name))
        (pixels,), (output,) = interpreter.get_input_details(), interpreter.get_output_details()
        assert (pixels["shape_signature"].tolist(), pixels["dtype"]) == ([1, 64, 64, 3], np.float32)
        assert (output["shape_signature"].tolist(), output["dtype"]) == ([1, 360], np.float32)
        assert LiteRtNetwork(tmp_path / "out" / name).description["trained_from"]["preset"] == preset
    assert not holds_other_files(tmp_path / "out", exporting.FILES, trained.weights.arrays)
    assert holds_other_files(shipped_file("weights.npz").parent, exporting.FILES, trained.weights.arrays)


def test_ruined_ranges_fall_back_to_int8_weights_and_a_file_with_no_fallback_is_not_left(tmp_path, monkeypatch):
    shipped = TiltWeights.load(shipped_file("weights.npz"))
    ruined = replace(shipped, arrays={**shipped.arrays, "stem/output/bounds": np.float32([0, 2000])})
    schemes = {"falls_back.tflite": ("full integer", "int8 weights"), "fails.tflite": ("full integer",)}
    monkeypatch.setattr(exporting, "FILES", schemes)
    (tmp_path / "fails.tflite").write_text("from an earlier export")
    with pytest.raises(TiltError, match=r"worse than the Keras model: fails\.tflite"):
        exporting.export(ruined, load_photo_set(None, {}), tmp_path, pictures=64)
    assert not (tmp_path / "fails.tflite").exists()
    assert json.loads((tmp_path / "export.json").read_text())["files"]["falls_back.tflite"]["scheme"] == "int8 weights"
