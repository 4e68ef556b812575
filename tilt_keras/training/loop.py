"""The one training loop. A task brings the model, data, loss and scores; the loop brings time, resuming and devices."""

import math
import re
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from absl import logging
from tqdm import tqdm

from tilt_keras.core.errors import TiltError
from tilt_keras.training.devices import Cluster, lost_contact
from tilt_keras.training.runs import Progress, RunFolder
from tilt_keras.training.task import Task

CHECKPOINT_SECONDS = 30
MOST_VALIDATIONS = 20
# Scoring takes time, so a short run is scored less often.
SECONDS_BETWEEN_VALIDATIONS, STEPS_BETWEEN_VALIDATIONS = 30, 150
# No step takes this long. If the clock says so, the machine slept or the process was stopped.
LONGEST_STEP_SECONDS = 120
FIRST_STEP_SECONDS = 0.5
LOST_CONTACT = (tf.errors.UnavailableError, tf.errors.AbortedError, tf.errors.CancelledError)


def run_loop(task: Task, run: RunFolder, cluster: Cluster) -> None:
    """Trains until the task's budget is spent, from the run's checkpoint if it has one.

    Ctrl-C and SIGTERM save a checkpoint and raise KeyboardInterrupt.
    """
    progress = Progress(**cluster.from_chief(lambda: asdict(_start(task, run))))
    cluster.copy_from_chief([*task.model.weights, *task.optimizer.variables])
    bar_format = "{percentage:3.0f}%|{bar:20}| {desc}"
    with _stop_requests() as stop, tqdm(total=1.0, bar_format=bar_format, leave=False, disable=None) as bar:
        loop = _Loop(task, run, cluster, progress, bar, stop)
        while task.budget.share_done(progress) < 1:
            loop.train_phase()
    cluster.from_chief(lambda: run.finish(progress))
    if cluster.total([stop.is_set()])[0]:
        raise KeyboardInterrupt


def score_start(task: Task, run: RunFolder) -> None:
    """Makes trained first weights the best so far, so that a fine-tune never hands back worse ones."""
    _score(task, run, Progress(), "At the start")


def _score(
    task: Task, run: RunFolder, progress: Progress, status: str, speed: float = math.nan, loss: float = math.nan
) -> None:
    """Validates, keeps the weights if they are the best, and saves a checkpoint."""
    scores, ranking_loss = task.validate()
    row = {"step": progress.step, "samples": progress.step * task.batch_size, "minutes": progress.seconds / 60}
    progress.rows.append(row | {"samples_per_second": speed, "train_loss": loss} | scores)
    is_ruled_out = progress.rows[0]["step"] == 0 and task.is_worse(scores, progress.rows[0])
    is_best = progress.best_loss is None or (ranking_loss < progress.best_loss and not is_ruled_out)
    if is_best:
        progress.best_loss = ranking_loss
        task.weights({"samples": row["samples"], "minutes": round(row["minutes"], 1)}).save(run.weights_file)
    run.write_metrics(progress.rows)
    run.write_events(progress.rows[-1])
    run.write_curves(progress.rows, task.PANELS)
    run.save_checkpoint(task.model, task.optimizer, progress)
    shown = (task.describe(name.removeprefix("val_"), score) for name, score in scores.items() if "val_" in name)
    with tqdm.external_write_mode():
        logging.info("%s. Validation: %s%s", status, ", ".join(shown), " (best)" * is_best)


def _start(task: Task, run: RunFolder) -> Progress:
    if not run.has_checkpoint:
        return Progress()
    progress = run.restore_checkpoint(task.model, task.optimizer)
    if progress.step:
        logging.info("Resuming at step %d, %.0f%% done.", progress.step, 100 * task.budget.share_done(progress))
    return progress


class _Loop:
    def __init__(
        self, task: Task, run: RunFolder, cluster: Cluster, progress: Progress, bar: tqdm, stop: threading.Event
    ) -> None:
        self.task, self.run, self.budget, self.cluster = task, run, task.budget, cluster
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
        samples = iter(self.cluster.together(lambda: strategy.distribute_datasets_from_function(self._own_batches)))
        step = make_step(strategy, task.losses, self.optimizer, task.variables, task.batch_size, task.splits)
        while self.budget.share_done(progress) < 1 and self._due_phase() == phase:
            # A phase's first step builds its graph. That is set-up, and would eat the whole budget of a short run.
            self._step(
                lambda: step(samples), FIRST_STEP_SECONDS if progress.step == first_step else LONGEST_STEP_SECONDS
            )
            if self.cluster.is_chief:
                self._keep_records()
            if self.is_stopping and self.budget.share_done(progress) < 1:
                logging.info("Stopped at step %d. The same command resumes the run.", progress.step)
                raise KeyboardInterrupt

    def _own_batches(self, context: tf.distribute.InputContext) -> tf.data.Dataset:
        """This process's share of every batch from here on."""
        count = context.get_per_replica_batch_size(self.task.batch_size)
        first = self.progress.step * self.task.batch_size + context.input_pipeline_id * count
        return batches(self.task.batch, first, count, count * context.num_input_pipelines)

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
        speed = len(self.losses) * task.batch_size / (progress.seconds - self.losses_since)
        status = f"{min(self.budget.share_done(progress), 1):4.0%}, {self._time_left()} left, {speed:.1f} samples/s"
        _score(task, self.run, progress, status, speed, float(np.mean(self.losses)))
        self.saved_at = self.losses_since = progress.seconds
        self.losses = []

    def _save(self) -> None:
        self.run.save_checkpoint(self.task.model, self.task.optimizer, self.progress)
        self.saved_at = self.progress.seconds

    def _time_left(self) -> str:
        return tqdm.format_interval(max(0, self.progress.seconds * (1 / self.budget.share_done(self.progress) - 1)))


def batches(make: Callable[[int, int], Any], first: int, count: int, stride: int) -> tf.data.Dataset:
    """`make(start, count)` for a start of `first`, `first + stride` and so on, made ahead and side by side."""
    example = make(first, 1)
    parts = tf.nest.flatten(example)

    def load(start: tf.Tensor) -> Any:
        kinds = [part.dtype for part in parts]
        loaded = tf.numpy_function(lambda at: tf.nest.flatten(make(int(at), count)), [start], kinds, stateful=False)
        shaped = [tf.ensure_shape(one, (count, *part.shape[1:])) for one, part in zip(loaded, parts, strict=True)]
        return tf.nest.pack_sequence_as(example, shaped)

    return tf.data.Dataset.counter(first, stride).map(load, num_parallel_calls=tf.data.AUTOTUNE).prefetch(2)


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
    # Keras has no public switch for its own sum.
    inner = getattr(optimizer, "inner_optimizer", optimizer)
    if strategy.num_replicas_in_sync > 1 and not hasattr(inner, "_all_reduce_sum_gradients"):
        raise TiltError(f"Keras {keras.__version__} would sum the devices' gradients twice. Install keras==3.16.")
    inner._all_reduce_sum_gradients = list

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
