"""What earlier format versions stored still opens."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from tilt_keras.core.shipped import shipped_file
from tilt_keras.models.weights import TiltWeights, load_arrays, named_arrays, save_arrays
from tilt_keras.tilt.presets import PRESETS, make_optimizer
from tilt_keras.training import train as training
from tilt_keras.training.loop import Budget
from tilt_keras.training.runs import RunFolder
from tilt_keras.training.settings import Request

ARCHITECTURE_1 = json.loads("""{
    "attention": {"reduction_ratio": 4, "pooled": true, "positions": true, "scaled": true, "wakeful": true},
    "head_units": 720, "harmonics": 90, "stem_activation": "relu", "folded_norm": true, "bounded": true,
    "symmetric_padding": false}""")
SETTINGS_1 = json.loads("""{
    "format": "tilt-keras run", "format_version": 1, "start": "timm/mobilenetv3_large_100.ra_in1k",
    "request": {"data": null, "preset": "default", "budget": {"minutes": 2.0, "steps": null}, "init": "imagenet",
        "seed": 0, "source_weights": {}, "batch_size": null, "interval": null},
    "recipe": {"phases": [{"start": 0.0, "size": 128, "int8": false}], "loss": "gaussian", "width_deg": 1.0,
        "optimizer": "muon", "learning_rate": 0.0015, "schedule": "linear", "batch_size": 64, "frozen": ["stem"]}}""")
SETTINGS_1["recipe"]["architecture"] = ARCHITECTURE_1


def test_the_command_that_began_a_version_1_run_finds_it_and_its_recipe(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = RunFolder(Path("runs/default-1"))
    run.path.mkdir(parents=True)
    (run.path / "settings.json").write_text(json.dumps(SETTINGS_1))
    request = Request(None, "default", Budget(minutes=2.0), "imagenet", 0, {})
    assert training._find_run(request) == run
    recipe = training.stored_settings(run, request).recipe
    assert recipe.architecture == replace(PRESETS["default"].architecture, shortcut_gain=False)
    assert recipe.frozen == ("stem",)


def test_a_version_2_fine_tuning_run_goes_on_with_the_samples_and_optimiser_that_it_began_with(tmp_path):
    changes = {"init": "shipped", "size": None, "learning_rate": None}
    record = SETTINGS_1 | {"format_version": 2, "request": SETTINGS_1["request"] | changes}
    (tmp_path / "settings.json").write_text(json.dumps(record))
    request = Request(None, "default", Budget(minutes=2.0), "shipped", 0, {})
    recipe = training.stored_settings(RunFolder(tmp_path), request).recipe
    optimizer = make_optimizer(recipe)
    assert (recipe.level_share, optimizer.matrices, optimizer.adam_shares["alpha"]) == (0, (), 6)


@pytest.mark.parametrize("version", [1, 2])
def test_weights_from_before_the_shortcut_had_a_gain_open_whole(tmp_path, version):
    arrays, record = load_arrays(shipped_file("weights.npz"))
    arrays = {name: array for name, array in arrays.items() if "_shortcut" not in name}
    architecture = ARCHITECTURE_1 | ({"backbone": "mobilenet_v3_large", "regression": False} if version == 2 else {})
    save_arrays(tmp_path / "old.npz", arrays, record | {"format_version": version, "architecture": architecture})
    old = TiltWeights.load(tmp_path / "old.npz")
    assert old.architecture == replace(PRESETS["default"].architecture, shortcut_gain=False)
    np.testing.assert_equal(named_arrays(old.network()), arrays)


def test_metrics_from_before_a_column_existed_are_kept(tmp_path):
    run = RunFolder(tmp_path)
    run.write_metrics([{"samples": 16, "val_within_2": 0.1}, {"samples": 32, "val_within_2": 0.2, "val_within_3": 0.3}])
    np.testing.assert_equal([row["val_within_3"] for row in run.read_metrics()], [np.nan, 0.3])
