import csv
import signal

import keras
import numpy as np
import pytest
import tensorflow as tf

from tilt_keras.core.errors import TiltError
from tilt_keras.training import loop
from tilt_keras.training.devices import Cluster
from tilt_keras.training.loop import Budget, run_loop
from tilt_keras.training.muon import Muon
from tilt_keras.training.runs import RunFolder


class LineTask:
    """Fits y = 3x + 1. `at_step` maps steps to things that happen there."""

    batch_size, phase_starts = 9, (0, 0.5)

    def __init__(self, splits=2, at_step=None):
        self.splits, self.at_step, self.entered = splits, at_step or {}, []
        self.model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1, name="line")], name="model")
        self.variables = self.model.trainable_variables
        self.optimizer = Muon(0.0, kernel_decay=0.0)
        self.optimizer.build(self.variables)

    def initialize(self):
        self.model.set_weights([np.zeros((1, 1)), np.zeros(1)])

    def enter_phase(self, phase, resumed):
        self.entered.append((phase, resumed))

    def dataset(self, first_step, context):
        return tf.data.Dataset.counter(first_step).map(lambda step: tf.random.stateless_normal((9, 1), (step, 0)))

    def losses(self, x):
        return tf.square(self.model(x) - (3 * x + 1))[:, 0]

    def learning_rate(self, step, share_done):
        self.at_step.get(step, lambda: None)()
        return 1 - share_done

    def validate(self):
        loss = float(np.mean(self.losses(tf.constant([[-1.0], [1.0]]))))
        return {"val_loss": loss}, loss

    def save_weights(self, file, progress):
        file.write_text(str(progress.step))


def train(task, folder, budget=None):
    run = RunFolder(folder)
    with run.claimed():
        run.write_settings({})
        run_loop(task, run, budget or Budget(steps=100), Cluster(tf.distribute.get_strategy()))
    return np.concatenate([weight.ravel() for weight in task.model.get_weights()])


def metrics(folder):
    return list(csv.DictReader((folder / "metrics.csv").read_text().splitlines()))


def test_a_run_learns_and_leaves_its_records(tmp_path):
    task = LineTask()
    np.testing.assert_allclose(train(task, tmp_path), [3, 1], atol=0.05)
    assert task.entered == [(0, False), (1, False)]
    files = {path.name for path in tmp_path.glob("[!.]*")}
    assert files == {"settings.json", "metrics.csv", "curves.png", "weights.npz", "finished.json"}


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
