import csv
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import keras
import numpy as np
import pytest
import tensorflow as tf

from tilt_keras.core.errors import TiltError
from tilt_keras.training import loop
from tilt_keras.training.devices import Cluster
from tilt_keras.training.loop import make_step, run_loop
from tilt_keras.training.optimizers import Muon
from tilt_keras.training.runs import Budget, RunFolder


class LineTask:
    """Fits y = 3x + 1. `at_step` maps steps to things that happen there."""

    batch_size, phase_starts, PANELS = 9, (0, 0.5), {"Loss": "loss"}

    def __init__(self, splits=2, at_step=None):
        self.splits, self.at_step, self.entered = splits, at_step or {}, []
        self.model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1, name="line")], name="model")
        self.variables = self.model.trainable_variables
        self.optimizer = Muon(0.0, kernel_decay=0.0)
        self.optimizer.build(self.variables)
        self.model.set_weights([np.zeros((1, 1)), np.zeros(1)])

    def enter_phase(self, phase, resumed):
        self.entered.append((phase, resumed))

    def batch(self, first, count):
        return (np.random.default_rng(first).standard_normal((count, 1), np.float32),)

    def losses(self, batch):
        (x,) = batch
        return tf.square(self.model(x) - (3 * x + 1))[:, 0]

    def learning_rate(self, step, share_done):
        self.at_step.get(step, lambda: None)()
        return 1 - share_done

    def validate(self):
        loss = float(np.mean(self.losses([tf.constant([[-1.0], [1.0]])])))
        return {"val_loss": loss}, loss

    def describe(self, name, score):
        return name

    def weights(self, progress):
        return SimpleNamespace(save=lambda file: file.write_text(str(progress["samples"] // self.batch_size)))


def train(task, folder, budget=None):
    run, task.budget = RunFolder(folder), budget or Budget(steps=100)
    with run.claimed():
        run.write_settings({})
        run_loop(task, run, Cluster(tf.distribute.get_strategy()))
    return np.concatenate([weight.ravel() for weight in task.model.get_weights()])


def metrics(folder):
    return list(csv.DictReader((folder / "metrics.csv").read_text().splitlines()))


def test_a_run_learns_and_leaves_its_records(tmp_path):
    task = LineTask()
    np.testing.assert_allclose(train(task, tmp_path), [3, 1], atol=0.05)
    assert task.entered == [(0, False), (1, False)]
    files = {path.name for path in tmp_path.glob("[!.]*")}
    assert files == {"settings.json", "metrics.csv", "curves.png", "tensorboard", "weights.npz", "finished.json"}


def test_splitting_a_batch_does_not_change_the_step(tmp_path):
    whole, split = (train(LineTask(n), tmp_path / str(n), Budget(steps=10)) for n in (1, 2))
    np.testing.assert_allclose(split, whole, rtol=1e-5)


def killed():
    raise SystemExit


@pytest.mark.parametrize("stop", [lambda: signal.raise_signal(signal.SIGINT), killed])
def test_a_stopped_run_resumes_to_the_very_same_weights(tmp_path, monkeypatch, stop):
    monkeypatch.setattr(loop, "STEPS_BETWEEN_VALIDATIONS", 0)
    monkeypatch.setattr(loop, "MOST_VALIDATIONS", 3)
    expected = train(LineTask(), tmp_path / "straight")
    with pytest.raises((KeyboardInterrupt, SystemExit)):
        train(LineTask(at_step={75: stop}), tmp_path / "stopped")
    np.testing.assert_array_equal(train(resumed := LineTask(), tmp_path / "stopped"), expected)
    assert resumed.entered == [(1, True)]
    assert [row["step"] for row in metrics(tmp_path / "stopped")] == ["34", "68", "100"]


def test_the_best_weights_outlive_a_run_that_gets_worse(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "STEPS_BETWEEN_VALIDATIONS", 0)
    monkeypatch.setattr(loop, "MOST_VALIDATIONS", 3)
    task = LineTask(at_step={99: lambda: task.variables[1].assign([50.0])})
    train(task, tmp_path)
    assert (tmp_path / "weights.npz").read_text() == "68"


def test_a_run_bounded_by_minutes_ends_when_they_are_spent(tmp_path):
    train(LineTask(), tmp_path, Budget(minutes=0.02))
    assert float(metrics(tmp_path)[-1]["minutes"]) >= 0.02


def test_a_loss_that_is_not_finite_stops_the_run(tmp_path):
    task = LineTask(at_step={3: lambda: task.variables[1].assign([np.nan])})
    with pytest.raises(TiltError, match="became nan"):
        train(task, tmp_path)


def test_finished_busy_and_foreign_folders_are_refused(tmp_path):
    train(LineTask(), tmp_path / "done", Budget(steps=2))
    with pytest.raises(TiltError, match="never overwritten"):
        train(LineTask(), tmp_path / "done")
    with pytest.raises(TiltError, match="holds other files"):
        train(LineTask(), tmp_path)
    with RunFolder(tmp_path / "busy").claimed(), pytest.raises(TiltError, match="Another process"):
        train(LineTask(), tmp_path / "busy")


def test_keras_sums_the_replicas_gradients_only_in_the_method_that_the_step_switches_off():
    code = """
import keras, tensorflow as tf
from tilt_keras.training.loop import make_step
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)
with (strategy := tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])).scope():
    weight, optimizer = keras.Variable(0.0), keras.optimizers.SGD(1.0)
    optimizer.build([weight])
samples = strategy.experimental_distribute_dataset(tf.data.Dataset.from_tensors(tf.constant([1.0, 2.0, 3.0, 6.0])))
make_step(strategy, lambda x: weight * x, optimizer, [weight], global_batch=4, splits=1)(iter(samples))
print(float(weight.numpy()))
"""
    assert float(subprocess.check_output([sys.executable, "-c", code], cwd=Path(__file__).parents[2])) == -3


def test_a_keras_without_that_method_is_refused_on_several_devices():
    with pytest.raises(TiltError, match="gradients twice"):
        make_step(SimpleNamespace(num_replicas_in_sync=2), None, SimpleNamespace(), [], 4, 1)
