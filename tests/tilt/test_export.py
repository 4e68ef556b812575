"""Training and export of the real networks, at a small input size."""

import json
from dataclasses import replace

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from tilt_keras.core.errors import TiltError
from tilt_keras.core.shipped import shipped_file
from tilt_keras.export.export import check_destination, export
from tilt_keras.models.weights import TiltWeights
from tilt_keras.tilt.data.photo_set import load_photo_set
from tilt_keras.tilt.estimator import LiteRtNetwork, LiteRtPhotoModel
from tilt_keras.tilt.export import TiltExporter
from tilt_keras.tilt.presets import PRESETS, Phase
from tilt_keras.tilt.task import TiltRequest, TiltTask
from tilt_keras.training.runs import Budget
from tilt_keras.training.train import TrainedRun, train

PHASES = {"default": (Phase(0, 64), Phase(0.8, 64, int8=True)), "paper": (Phase(0, 64),)}
STEPS = {"default": 120, "paper": 4}


@pytest.mark.parametrize("preset", PHASES)
def test_a_preset_trains_and_exports_four_files_that_keep_the_contract(tmp_path, monkeypatch, preset):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(PRESETS, preset, replace(PRESETS[preset], phases=PHASES[preset]))
    run = train(
        TiltTask, TiltRequest(preset=preset, budget=Budget(steps=STEPS[preset]), init="imagenet", batch_size=16)
    )
    trained = TrainedRun.open(TiltTask, None)
    assert (trained.folder, trained.weights.int8_trained) == (run, preset == "default")
    assert all(array != 0 for name, array in trained.weights.arrays.items() if "alpha" in name and preset == "paper")

    files = export(TiltExporter(trained.weights, trained.data(), pictures=128), tmp_path / "out")
    photo_file = files.pop("tilt_photo.tflite")
    assert photo_file.phone.faults(needs_gpu=False) == [] and len(photo_file.content) <= 5.5e6
    assert (LiteRtPhotoModel(tmp_path / "out/tilt_photo.tflite").size, photo_file.comparison.pictures) == (512, 16)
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
        assert b"TFLITE_METADATA" in files[name].content and b"learned on ImageNet" in files[name].content
    check_destination(tmp_path / "out", TiltExporter, trained.weights, overwrite=False)
    with pytest.raises(TiltError, match="holds another model"):
        check_destination(shipped_file("weights.npz").parent, TiltExporter, trained.weights, overwrite=False)


def test_ruined_ranges_fall_back_to_int8_weights_and_a_file_with_no_fallback_is_not_left(tmp_path, monkeypatch):
    shipped = TiltWeights.load(shipped_file("weights.npz"))
    ruined = replace(shipped, arrays={**shipped.arrays, "stem/output/bounds": np.float32([0, 2000])})
    schemes = {"falls_back.tflite": ("full integer", "int8 weights"), "fails.tflite": ("full integer",)}
    monkeypatch.setattr(TiltExporter, "FILES", schemes)
    (tmp_path / "fails.tflite").write_text("from an earlier export")
    with pytest.raises(TiltError, match=r"worse than the Keras model: fails\.tflite"):
        export(TiltExporter(ruined, load_photo_set(None, {}), pictures=64), tmp_path)
    assert not (tmp_path / "fails.tflite").exists()
    assert json.loads((tmp_path / "export.json").read_text())["files"]["falls_back.tflite"]["scheme"] == "int8 weights"
