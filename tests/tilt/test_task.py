from dataclasses import replace

import numpy as np
import pytest

from tests.small_networks import shrink
from tilt_keras import angles
from tilt_keras.core.shipped import shipped_file
from tilt_keras.models.weights import TiltWeights
from tilt_keras.tilt.data.photo_set import PhotoSet
from tilt_keras.tilt.presets import PRESETS
from tilt_keras.tilt.task import TiltRequest, TiltTask
from tilt_keras.training.runs import Budget
from tilt_keras.training.task import Settings, StartingPoint


def test_a_multi_label_network_starts_at_the_share_of_targets_that_are_on(monkeypatch, tmp_path, motorcycle):
    shrink(monkeypatch.setattr)
    motorcycle.save(file := str(tmp_path / "photo.jpg"))
    request = TiltRequest(preset="paper", budget=Budget(steps=1), init="none")
    task = TiltTask(Settings(request, PRESETS["paper"], "random weights"), PhotoSet([file], [1.0], [file]))
    task.initialize(StartingPoint("random weights"))
    logits = task.model(task.stream.batch(0, 2, 64)[0].astype(np.float32)).numpy()
    assert np.mean(1 / (1 + np.exp(-logits))) == pytest.approx(5 / 360, rel=0.05)


def test_the_loss_knows_that_samples_crowd_near_level_so_the_network_need_not(monkeypatch, tmp_path, motorcycle):
    shrink(monkeypatch.setattr)
    motorcycle.save(file := str(tmp_path / "photo.jpg"))
    request, recipe = TiltRequest(preset="default", budget=Budget(steps=1), init="none"), PRESETS["default"]
    task = TiltTask(Settings(request, recipe.for_fine_tuning(160, 160), ""), PhotoSet([file], [1.0], [file]))
    task.model.get_layer("head").output_kernel.assign(0 * task.model.get_layer("head").output_kernel)
    pixels, tilts = task.stream.batch(0, 90, 64)
    assert np.mean(angles.angle_error(tilts, 0) < 24) > 0.3
    level, upside_down = task.losses((pixels[:2], np.float32([0, 180]))).numpy()
    assert upside_down - level > 2


def test_fine_tuning_starts_from_the_same_answers_with_every_alpha_at_1_and_the_photos_leans(tmp_path, motorcycle):
    motorcycle.save(file := str(tmp_path / "photo.jpg"))
    shipped = TiltWeights.load(shipped_file("weights.npz"))
    start = replace(shipped, arrays={name: 3 * a if "/alpha" in name else a for name, a in shipped.arrays.items()})
    start.save(tmp_path / "start.npz")
    request = TiltRequest(preset="default", budget=Budget(steps=1), init=str(tmp_path / "start.npz"))
    recipe = replace(PRESETS["default"].for_fine_tuning(160, 160), architecture=start.architecture)
    task = TiltTask(Settings(request, recipe, ""), PhotoSet([file], [1.0], [file], leans_deg=[1.5]))
    task.initialize(StartingPoint.named(request.init, "mobilenet_v3_large", TiltWeights))
    assert [weight.numpy() for weight in task.model.weights if weight.name == "alpha"] == [1] * 4
    pixels = task.stream.batch(0, 1, start.size)[0].astype(np.float32)
    np.testing.assert_allclose(task.model(pixels), start.network()(pixels), atol=1e-3)
    assert task.stream.leans_deg == [1.5]
