"""The one training loop. A task brings the model, data, loss and scores; the loop brings time, resuming and devices."""

import math
import re
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Protocol

import keras
import numpy as np
import tensorflow as tf
from absl import logging
from tqdm import tqdm

from tilt_keras.core.errors import TiltError
from tilt_keras.training.devices import Cluster, lost_contact
from tilt_keras.training.runs import Progress, RunFolder


def make_step(
    strategy: tf.distribute.Strategy,
    losses: Callable[[Any], tf.Tensor],
    optimizer: keras.Optimizer,
    variables: list[keras.Variable],
    global_batch: int,
    splits: int,
) -> Any:
    """A `tf.function` that takes the next batch from an iterator, trains on it and returns its mean loss.

    Each replica cuts its share into `splits` independent parts. A small network's ops are too short to spread over
    cores, but whole parts run side by side.
    """

    # Keras would sum the replicas' gradients after it has clipped them and checked them for overflow. Both must see
    # the sum, or replicas part ways and the step depends on their number. So the sum is taken here, and only here.
    getattr(optimizer, "inner_optimizer", optimizer)._all_reduce_sum_gradients = list

    def replica_step(batch: Any) -> tf.Tensor:
        part_losses, part_gradients = [], []
        for samples in _split(batch, splits):
            with tf.GradientTape(watch_accessed_variables=False) as tape:
                tape.watch([variable.value for variable in variables])
                part_losses.append(tf.reduce_sum(losses(samples)) / global_batch)
                scaled = optimizer.scale_loss(part_losses[-1])
            part_gradients.append(tape.gradient(scaled, variables))
        gradients = [tf.add_n(parts) for parts in zip(*part_gradients, strict=True)]
        if strategy.num_replicas_in_sync > 1:
            gradients = tf.distribute.get_replica_context().all_reduce("SUM", gradients)
        optimizer.apply(gradients, variables)
        return tf.add_n(part_losses)

    def step(batches: Iterator[Any]) -> tf.Tensor:
        return strategy.reduce("SUM", strategy.run(replica_step, (next(batches),)), axis=None)

    return tf.function(step, autograph=False)


def _split(batch: Any, splits: int) -> list[Any]:
    count = tf.nest.flatten(batch)[0].shape[0]
    sizes = [(count + part) // splits for part in range(splits) if count + part >= splits]
    parts = zip(*(tf.split(tensor, sizes) for tensor in tf.nest.flatten(batch)), strict=True)
    return [tf.nest.pack_sequence_as(batch, list(part)) for part in parts]


CHECKPOINT_SECONDS = 30
MOST_VALIDATIONS = 20
# Scoring takes time, so a short run is scored less often.
SECONDS_BETWEEN_VALIDATIONS, STEPS_BETWEEN_VALIDATIONS = 30, 150
# No step takes this long. If the clock says so, the machine slept or the process was stopped.
LONGEST_STEP_SECONDS = 120
FIRST_STEP_SECONDS = 0.5
LOST_CONTACT = (tf.errors.UnavailableError, tf.errors.AbortedError, tf.errors.CancelledError)


class Task(Protocol):
    """What the loop trains. A phase is a stretch of the run with one input shape and one kind of arithmetic."""

    model: keras.Model
    optimizer: keras.Optimizer
    variables: list[keras.Variable]
    batch_size: int
    splits: int
    phase_starts: list[float]

    def initialize(self) -> None:
        """Sets the weights that a new run starts from."""

    def enter_phase(self, phase: int, resumed: bool) -> None: ...

    def dataset(self, first_step: int, context: tf.distribute.InputContext) -> tf.data.Dataset: ...

    def losses(self, batch: Any) -> tf.Tensor:
        """One loss per sample."""

    def learning_rate(self, step: int, share_done: float) -> float: ...

    def validate(self) -> tuple[dict[str, float], float]:
        """The scores to record, and the figure whose lowest value marks the best weights."""

    def save_weights(self, file: Path, progress: Progress) -> None: ...


@dataclass(frozen=True)
class Budget:
    """How long a run is, in minutes of training or in steps."""

    minutes: float | None = None
    steps: int | None = None

    def share_done(self, progress: Progress) -> float:
        return progress.step / self.steps if self.steps else progress.seconds / (60 * (self.minutes or math.inf))


def run_loop(task: Task, run: RunFolder, budget: Budget, cluster: Cluster) -> None:
    """Trains until the budget is spent, from the run's checkpoint if it has one.

    Ctrl-C and SIGTERM save a checkpoint and raise KeyboardInterrupt.
    """
    progress = Progress(**cluster.from_chief(lambda: asdict(_start(task, run, budget))))
    cluster.copy_from_chief([*task.model.weights, *task.optimizer.variables])
    bar_format = "{percentage:3.0f}%|{bar:20}| {desc}"
    with _stop_requests() as stop, tqdm(total=1.0, bar_format=bar_format, leave=False, disable=None) as bar:
        loop = _Loop(task, run, budget, cluster, progress, bar, stop)
        while budget.share_done(progress) < 1:
            loop.train_phase()
    cluster.from_chief(lambda: run.finish(progress))
    if cluster.total([stop.is_set()])[0]:
        raise KeyboardInterrupt


def _start(task: Task, run: RunFolder, budget: Budget) -> Progress:
    if not run.has_checkpoint:
        task.initialize()
        return Progress()
    progress = run.restore_checkpoint(task.model, task.optimizer)
    logging.info("Resuming at step %d, %.0f%% done.", progress.step, 100 * budget.share_done(progress))
    return progress


class _Loop:
    def __init__(
        self,
        task: Task,
        run: RunFolder,
        budget: Budget,
        cluster: Cluster,
        progress: Progress,
        bar: tqdm,
        stop: threading.Event,
    ) -> None:
        self.task, self.run, self.budget, self.cluster = task, run, budget, cluster
        self.progress, self.bar, self.stop = progress, bar, stop
        self.saved_at = self.losses_since = progress.seconds
        self.losses: list[float] = []
        self.is_stopping = False
        self.optimizer = task.optimizer
        if task.model.compute_dtype == "float16":
            # The scale finds its level within a few steps. Leaving it out of checkpoints lets a run change machines.
            with cluster.strategy.scope():
                self.optimizer = keras.optimizers.LossScaleOptimizer(task.optimizer)
                self.optimizer.build(task.variables)

    def train_phase(self) -> None:
        task, progress, strategy = self.task, self.progress, self.cluster.strategy
        phase = self._due_phase()
        self.cluster.together(lambda: task.enter_phase(phase, resumed=phase == progress.phase))
        self.cluster.copy_from_chief(task.model.weights)
        progress.phase = phase
        first_step = progress.step
        batches = iter(strategy.distribute_datasets_from_function(lambda c: task.dataset(first_step, c)))
        step = make_step(strategy, task.losses, self.optimizer, task.variables, task.batch_size, task.splits)
        while self.budget.share_done(progress) < 1 and self._due_phase() == phase:
            # A phase's first step builds its graph. That is set-up, and would eat the whole budget of a short run.
            self._step(
                lambda: step(batches), FIRST_STEP_SECONDS if progress.step == first_step else LONGEST_STEP_SECONDS
            )
            if self.cluster.is_chief:
                self._keep_records()
            if self.is_stopping and self.budget.share_done(progress) < 1:
                logging.info("Stopped at step %d. The same command resumes the run.", progress.step)
                raise KeyboardInterrupt

    def _due_phase(self) -> int:
        share = self.budget.share_done(self.progress)
        return int(np.searchsorted(self.task.phase_starts, share, side="right")) - 1

    def _step(self, step: Callable[[], tf.Tensor], most_seconds: float) -> None:
        progress, started = self.progress, time.monotonic()
        self.task.optimizer.learning_rate = self.task.learning_rate(progress.step, self.budget.share_done(progress))
        try:
            loss = float(step())
        except tf.errors.ResourceExhaustedError as error:
            raise TiltError("The device ran out of memory. Start a run with a smaller --batch-size.") from error
        except tf.errors.OpError as error:
            # tf.data wraps what the pipeline raises.
            if ours := re.search(r"TiltError: (.*)", error.message):
                raise TiltError(ours[1]) from error
            if self.cluster.processes > 1 and isinstance(error, LOST_CONTACT):
                raise lost_contact() from error
            raise
        if not math.isfinite(loss):
            raise TiltError(f"The loss became {loss} at step {progress.step}. The best weights so far are kept.")
        self.losses.append(loss)
        progress.step += 1
        # All workers go by the chief's clock, and stop if any is asked to.
        seconds = min(time.monotonic() - started, most_seconds) * self.cluster.is_chief
        microseconds, stops = self.cluster.total([round(seconds * 1e6), self.stop.is_set()]).tolist()
        progress.seconds += microseconds / 1e6
        self.is_stopping = stops > 0
        self.bar.n = min(self.budget.share_done(progress), 1.0)
        self.bar.set_description_str(f"step {progress.step}, loss {loss:.2f}, {self._time_left()} left", refresh=False)
        self.bar.update(0)

    def _keep_records(self) -> None:
        progress, share = self.progress, self.budget.share_done(self.progress)
        last = (
            Progress(int(progress.rows[-1]["step"]), 60 * progress.rows[-1]["minutes"]) if progress.rows else Progress()
        )
        is_due = share - self.budget.share_done(last) >= 1 / MOST_VALIDATIONS
        # A budget of steps goes by steps alone, so that runs of any speed are scored at the same places.
        has_waited = (
            progress.step - last.step >= STEPS_BETWEEN_VALIDATIONS
            if self.budget.steps
            else progress.seconds - last.seconds >= SECONDS_BETWEEN_VALIDATIONS
        )
        if share >= 1 or (is_due and has_waited):
            self._validate()
        elif self.is_stopping or progress.seconds - self.saved_at >= CHECKPOINT_SECONDS:
            self._save()

    def _validate(self) -> None:
        task, progress = self.task, self.progress
        scores, ranking_loss = task.validate()
        speed = len(self.losses) * task.batch_size / (progress.seconds - self.losses_since)
        row = {"step": progress.step, "samples": progress.step * task.batch_size, "minutes": progress.seconds / 60}
        progress.rows.append(row | {"samples_per_second": speed, "train_loss": float(np.mean(self.losses))} | scores)
        is_best = progress.best_loss is None or ranking_loss < progress.best_loss
        if is_best:
            progress.best_loss = ranking_loss
            task.save_weights(self.run.weights_file, progress)
        self.run.write_metrics(progress.rows)
        self._save()
        self.losses_since, self.losses = progress.seconds, []
        shown = ", ".join(_describe(name, value) for name, value in scores.items() if name.startswith("val_"))
        with tqdm.external_write_mode():
            status = f"{min(self.budget.share_done(progress), 1):4.0%}, {self._time_left()} left, {speed:.1f} samples/s"
            logging.info("%s. Validation: %s%s", status, shown, " (best)" * is_best)

    def _save(self) -> None:
        self.run.save_checkpoint(self.task.model, self.task.optimizer, self.progress)
        self.saved_at = self.progress.seconds

    def _time_left(self) -> str:
        return tqdm.format_interval(max(0, self.progress.seconds * (1 / self.budget.share_done(self.progress) - 1)))


def _describe(name: str, value: float) -> str:
    name = name.removeprefix("val_")
    if name.startswith("within_"):
        return f"{value:.0%} within {name.removeprefix('within_')}°"
    return f"{name.removesuffix('_deg')} {value:.2f}°" if name.endswith("_deg") else f"{name} {value:.3f}"


@contextmanager
def _stop_requests() -> Iterator[threading.Event]:
    """Turns Ctrl-C and SIGTERM into a flag, so that a step is never cut in half."""
    stop = threading.Event()
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    earlier = {number: signal.signal(number, lambda *_: stop.set()) for number in numbers}
    try:
        yield stop
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
