from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf

from tests.small_networks import shrink
from tests.stand_ins import sky
from tilt_keras import angles
from tilt_keras.core.shipped import shipped_file
from tilt_keras.models.tilt_network import fourier_waves
from tilt_keras.models.weights import TiltWeights
from tilt_keras.tilt.data.photo_set import PhotoSet
from tilt_keras.tilt.data.samples import Batch
from tilt_keras.tilt.estimator import centre_square
from tilt_keras.tilt.losses import gaussian
from tilt_keras.tilt.presets import PRESETS
from tilt_keras.tilt.task import TiltRequest, TiltTask
from tilt_keras.tilt.teacher import Teacher
from tilt_keras.training.runs import Budget
from tilt_keras.training.task import Settings, StartingPoint
from tilt_keras.training.train import train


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
    pixels, tilts, _ = task.stream.batch(0, 90, 64)
    assert np.mean(angles.angle_error(tilts, 0) < 24) > 0.3
    level, upside_down = task.losses(Batch(pixels[:2], np.float32([0, 180]), np.zeros(2, bool))).numpy()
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


def task_with(tmp_path, photo, **request):
    photo.save(file := str(tmp_path / "photo.jpg"))
    request = TiltRequest(preset="mini", budget=Budget(steps=1), init="none", **request)
    return TiltTask(Settings(request, PRESETS["mini"].at_size(64), ""), PhotoSet([file], [1.0], [file]))


def test_a_teacher_answers_for_the_very_pixels_that_the_student_sees(monkeypatch, tmp_path, motorcycle, stand_in):
    shrink(monkeypatch.setattr)
    task, tilts = task_with(tmp_path, motorcycle, teacher=str(stand_in)), np.float32([20, 130, 250])
    pixels = np.stack([centre_square(sky(0), 64, tilt) for tilt in tilts])
    taught = angles.decode(angles.from_logits(task.teacher(tf.constant(pixels)).numpy()))[0]
    assert angles.angle_error(taught, tilts).max() < 2
    assert task.weights({}).trained_from["teacher"] == task.teacher.trained_from

    # A student that says the same for every picture loses least where the teacher agrees, whatever the labels.
    head = task.model.get_layer("head")
    head.output_kernel.assign(0 * head.output_kernel)
    head.output_bias.assign(3 * fourier_waves(head.harmonics)[:, 130])
    losses = task.losses(Batch(tf.constant(pixels), np.zeros(3, np.float32), np.zeros(3, bool))).numpy()
    assert losses[1] < min(losses[0], losses[2]) - 1


def test_a_run_teaches_as_its_network_answers(monkeypatch, tmp_path, motorcycle):
    shrink(monkeypatch.setattr)
    (weights := task_with(tmp_path, motorcycle).weights({})).save(tmp_path / "weights.npz")
    pixels = np.random.default_rng(0).integers(0, 255, (2, 64, 64, 3), np.uint8)
    taught = Teacher(str(tmp_path))(tf.constant(pixels))
    np.testing.assert_allclose(taught, weights.network()(np.float32(pixels)), atol=1e-5)


def test_a_sharp_answer_beside_a_photos_label_costs_less_than_beside_a_panoramas():
    def loss(sigma_deg, label_error_deg):
        logits = np.float32(-0.5 * np.square(angles.offsets_from(0.0) / sigma_deg)).clip(-15)
        labels = np.float32([-3, -1, -0.5, 0, 0.5, 1, 3])
        return float(np.mean(gaussian(np.tile(logits, (7, 1)), labels, 0.7, np.full(7, label_error_deg, np.float32))))

    sigmas = np.linspace(0.5, 3, 51)
    exact, tolerant = (min(sigmas, key=lambda sigma: loss(sigma, error)) for error in (0.0, 1.0))
    assert tolerant < 0.8 * exact


@pytest.mark.parametrize(("within", "keeps_start"), [(0.4, True), (0.6, False)])
def test_a_fine_tune_that_answers_worse_hands_back_its_start(monkeypatch, tmp_path, motorcycle, within, keeps_start):
    shrink(monkeypatch.setattr)
    (start := task_with(tmp_path, motorcycle).weights({})).save(tmp_path / "start.npz")
    scores = iter([({"val_loss": 3.0, "val_within_2": 0.5}, 3.0), ({"val_loss": 2.0, "val_within_2": within}, 2.0)])
    monkeypatch.setattr(TiltTask, "validate", lambda _: next(scores))
    init = str(tmp_path / "start.npz")
    request = TiltRequest(preset="mini", budget=Budget(steps=1), init=init, size=64, batch_size=2)
    run = train(TiltTask, request, tmp_path / "run")
    kept = TiltWeights.load(run.weights_file).arrays
    assert np.array_equal(kept["top/kernel"], start.arrays["top/kernel"]) == keeps_start
    assert [row["step"] for row in run.read_metrics()] == [0, 1]

    events = (
        event for file in run.path.glob("tensorboard/*") for event in tf.compat.v1.train.summary_iterator(str(file))
    )
    values = [(event.step, value) for event in events for value in event.summary.value if value.tag == "val_loss"]
    assert sorted((step, float(tf.make_ndarray(value.tensor))) for step, value in values) == [(0, 3), (1, 2)]
    assert {value.metadata.plugin_data.plugin_name for _, value in values} == {"scalars"}
