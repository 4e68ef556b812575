from dataclasses import replace

import numpy as np
import pytest

from tests.small_networks import shrink
from tilt_keras import angles
from tilt_keras.core.shipped import shipped_file
from tilt_keras.models.weights import TiltWeights
from tilt_keras.tilt.data.photo_set import PhotoSet
from tilt_keras.tilt.presets import PRESETS
from tilt_keras.tilt.task import TiltTask
from tilt_keras.training.loop import Budget
from tilt_keras.training.settings import Request, Settings


def test_a_multi_label_network_starts_at_the_share_of_targets_that_are_on(monkeypatch, tmp_path, motorcycle):
    shrink(monkeypatch.setattr)
    motorcycle.save(file := str(tmp_path / "photo.jpg"))
    request = Request(None, "paper", Budget(steps=1), "none", 0, {})
    task = TiltTask(Settings(request, PRESETS["paper"], "random weights"), PhotoSet([file], [1.0], [file]))
    task.initialize()
    logits = task.model(task.stream.batch(0, 2, 64)[0].astype(np.float32)).numpy()
    assert np.mean(1 / (1 + np.exp(-logits))) == pytest.approx(5 / 360, rel=0.05)


def test_the_loss_knows_that_samples_crowd_near_level_so_the_network_need_not(monkeypatch, tmp_path, motorcycle):
    shrink(monkeypatch.setattr)
    motorcycle.save(file := str(tmp_path / "photo.jpg"))
    request, recipe = Request(None, "default", Budget(steps=1), "none", 0, {}), PRESETS["default"]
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
    request = Request(None, "default", Budget(steps=1), str(tmp_path / "start.npz"), 0, {})
    recipe = replace(PRESETS["default"].for_fine_tuning(160, 160), architecture=start.architecture)
    task = TiltTask(Settings(request, recipe, ""), PhotoSet([file], [1.0], [file], leans_deg=[1.5]))
    task.initialize()
    assert [weight.numpy() for weight in task.model.weights if weight.name == "alpha"] == [1] * 4
    pixels = task.stream.batch(0, 1, start.size)[0].astype(np.float32)
    np.testing.assert_allclose(task.model(pixels), start.network()(pixels), atol=1e-3)
    assert task.stream.leans_deg == [1.5]
