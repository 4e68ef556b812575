"""What earlier format versions stored still opens. The records under stored/ are as those releases wrote them."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
import pytest

from tilt_keras.core.errors import TiltError
from tilt_keras.core.formats import VERSIONS, stamp, upgraded
from tilt_keras.core.shipped import shipped_file
from tilt_keras.detection.task import DetectionTask
from tilt_keras.models.weights import TiltWeights, load_arrays, named_arrays, save_arrays
from tilt_keras.tilt.presets import PRESETS, make_optimizer
from tilt_keras.tilt.task import TiltRequest, TiltTask
from tilt_keras.training.runs import Budget, RunFolder
from tilt_keras.training.train import find_run, stored_settings

STORED = Path(__file__).with_name("stored")
REQUEST = TiltRequest(budget=Budget(minutes=2.0), init="shipped")
BEFORE_THE_GAIN = replace(PRESETS["default"].architecture, shortcut_gain=False)


def as_json(value):
    return json.loads(msgspec.json.encode(value))


@pytest.mark.parametrize(
    ("task", "version"), [(task, n + 1) for task in (TiltTask, DetectionTask) for n in range(VERSIONS[task.RUN_FORMAT])]
)
def test_an_upgraded_run_states_every_field_and_leaves_none_to_a_default(task, version):
    run = RunFolder(STORED / f"{task.RUN_FORMAT} {version}".replace(" ", "-"), task.RUN_FORMAT)
    assert stamp(task.RUN_FORMAT) | as_json(stored_settings(task, run)) == run.read_settings()


@pytest.mark.parametrize("version", range(1, VERSIONS["run"] + 1))
def test_the_command_that_began_a_run_finds_it_and_its_validation_photos(tmp_path, monkeypatch, version):
    monkeypatch.chdir(tmp_path)
    run = RunFolder(shutil.copytree(STORED / f"run-{version}", Path("runs/default-1")))
    assert find_run(TiltTask, REQUEST) == run
    assert run.read_held_out() == ["val/000.jpg", "val/001.jpg"]


@pytest.mark.parametrize("version", [1, 2])
def test_an_early_fine_tuning_run_goes_on_with_the_network_samples_and_optimiser_that_it_began_with(version):
    recipe = stored_settings(TiltTask, RunFolder(STORED / f"run-{version}"), REQUEST).recipe
    assert (recipe.architecture, recipe.frozen) == (BEFORE_THE_GAIN, ("stem", "block0", "block1_0"))
    optimizer = make_optimizer(recipe)
    assert (recipe.level_share, optimizer.matrices, optimizer.adam_shares["alpha"]) == (0, (), 6)


@pytest.mark.parametrize("version", range(1, VERSIONS["weights"] + 1))
def test_weights_of_each_version_open_whole(tmp_path, version):
    arrays, _ = load_arrays(shipped_file("weights.npz"))
    arrays = {name: array for name, array in arrays.items() if version >= 3 or "_shortcut" not in name}
    record = json.loads((STORED / f"weights-{version}.json").read_text())
    save_arrays(file := tmp_path / "old.npz", arrays, record)
    old = TiltWeights.load(str(file))
    assert old.architecture == replace(BEFORE_THE_GAIN, shortcut_gain=version >= 3)
    assert stamp("weights") | as_json(old.description()) == upgraded(record, "weights", file)
    np.testing.assert_equal(named_arrays(old.network()), arrays)


def test_settings_with_a_wrong_value_are_named_as_damaged(tmp_path):
    text = (STORED / "run-4/settings.json").read_text()
    (tmp_path / "settings.json").write_text(text.replace('"batch_size": 64', '"batch_size": "many"'))
    with pytest.raises(TiltError, match=r"settings.json is damaged.*recipe.batch_size"):
        stored_settings(TiltTask, RunFolder(tmp_path))


def test_metrics_from_before_a_column_existed_are_kept(tmp_path):
    run = RunFolder(tmp_path)
    run.write_metrics([{"samples": 16, "val_within_2": 0.1}, {"samples": 32, "val_within_2": 0.2, "val_within_3": 0.3}])
    np.testing.assert_equal([row["val_within_3"] for row in run.read_metrics()], [np.nan, 0.3])


def test_a_list_of_validation_photos_that_has_lost_its_names_is_named_as_damaged(tmp_path):
    (tmp_path / "held_out.json").write_text(json.dumps(stamp("run")))
    with pytest.raises(TiltError, match=r"held_out\.json is damaged"):
        RunFolder(tmp_path).read_held_out()
