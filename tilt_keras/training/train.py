"""Starts, resumes and reopens the runs of any task."""

import argparse
import itertools
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, fields, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import keras
import msgspec
import numpy as np
from absl import logging

from tilt_keras.core.errors import TiltError, UsageError
from tilt_keras.core.formats import from_record
from tilt_keras.photos.copies import MOST_BITS, hashes_of
from tilt_keras.photos.training_record import TrainingRecord
from tilt_keras.training.devices import Cluster, building_for, training_cluster
from tilt_keras.training.loop import run_loop, score_start
from tilt_keras.training.runs import RunFolder, runs_in
from tilt_keras.training.task import Request, StartingPoint, Task


def train(task: type[Task], request: Request, folder: Path | None = None, cluster: Cluster | None = None) -> RunFolder:
    """Starts a run, or resumes the unfinished one with this request.

    With no `folder`, that is looked for among the task's runs, and a new run gets the next free name there. With
    several workers, the chief's request counts, and the others only say where their copy of the data is.
    """
    cluster = cluster or training_cluster()
    start = cache(partial(_starting_point, task, request))

    def open_run() -> tuple[str, Any, list[str]]:
        run = RunFolder(folder, task.RUN_FORMAT) if folder else find_run(task, request)
        claims.enter_context(run.claimed())
        # A run that never reached a checkpoint holds nothing to keep.
        if run.has_checkpoint:
            stored_settings(task, run, request)
        else:
            start()  # a wrong --init fails now, and not after the data has been read
            task.check_request(request)
        return str(run.path), msgspec.to_builtins(request), run.read_held_out() if run.has_checkpoint else []

    def record_start() -> dict[str, Any]:
        if not run.has_checkpoint:
            run.write_settings(msgspec.to_builtins(_new_settings(task, request, start(), data, cluster)))
            run.write_held_out(data.held_out, getattr(data, "digests", None))
        return run.read_settings()

    def record_photos() -> None:
        earlier = TrainingRecord.of(run.weights_file) if run.has_checkpoint else None
        (earlier or _inherited_record(settings, start)).with_photos(*data.originals).save(run.path)

    def initialize() -> None:
        if not run.has_checkpoint:
            learner.initialize(start())
            if settings.is_fine_tuning:
                learner.enter_start(start())
                score_start(learner, run)

    def tie_record_to_weights() -> None:
        if run.finished and (record := TrainingRecord.of(run.weights_file)):
            record.save(run.path, [run.weights_file])

    with ExitStack() as claims:
        path, chiefs_request, held_out = cluster.from_chief(open_run)
        run = RunFolder(Path(path), task.RUN_FORMAT)
        local = msgspec.convert(chiefs_request | request.sources, type(request))
        data = cluster.together(lambda: task.load_data(local, held_out))
        _check_same_data(data, cluster)
        settings = from_record(cluster.from_chief(record_start), task.SETTINGS, run.path)
        cluster.together(lambda: task.check_data(settings, data))
        cluster.from_chief(record_photos)
        logging.info("Training the %s preset on %s, in %s.", settings.request.preset, cluster.description, run.path)
        keras.utils.set_random_seed(settings.request.seed)
        with building_for(cluster):
            learner = task(replace(settings, recipe=_with_even_shares(settings.recipe, cluster)), data)
        cluster.from_chief(initialize)
        run_loop(learner, run, cluster)
        cluster.from_chief(tie_record_to_weights)
    return run


def train_from_flags(task: type[Task], request_type: type[Request], flags: argparse.Namespace, program: str) -> str:
    """For a command with a flag for each of the request's fields. Returns its last words."""
    request = request_type(**{field.name: getattr(flags, field.name) for field in fields(request_type)})
    run = train(task, request, flags.folder)
    if not training_cluster().is_chief:
        return "Finished. The chief has the run."
    holds = f"{run.path} holds the best weights, metrics.csv and curves.png"
    if not task.WEIGHTS.load(run.weights_file).trained_from["samples"]:
        holds = f"No step beat the start on your validation data, so {run.path} holds the weights that it began with"
    return f"Finished. {holds}.\nNext: {program} export --run {run.path}"


@dataclass(frozen=True)
class TrainedRun:
    """A run as export and eval see it: its settings, its best weights and its data."""

    task: type[Task]
    folder: RunFolder
    settings: Any
    weights: Any

    @classmethod
    def open(cls, task: type[Task], path: Path | None) -> "TrainedRun":
        """The run in a folder, or for None the task's run that was trained last."""
        kind = task.RUN_FORMAT
        runs = [RunFolder(path, kind)] if path else [r for r in runs_in(task.RUNS, kind) if r.weights_file.exists()]
        if not runs:
            raise TiltError(f"There is no trained run under {task.RUNS}/. Train one, or name its folder with --run.")
        run = runs[-1]
        settings = stored_settings(task, run)
        if not run.weights_file.exists():
            raise TiltError(f"{run.path} has no weights yet. They appear with its first validation.")
        logging.info("Using the best weights of %s%s.", run.path, "" if run.finished else ", which is unfinished")
        return cls(task, run, settings, task.WEIGHTS.load(run.weights_file))

    def data(self, moved_to: Path | str | None = None) -> Any:
        """Split as it was when the run began."""
        request = replace(self.settings.request, data=str(moved_to)) if moved_to else self.settings.request
        for source in request.sources.values():
            if not moved_to and source and Path(source).is_absolute() and not Path(source).exists():
                raise TiltError(f"The run's data is no longer in {source}. Name the folder that has it now.")
        return self.task.load_data(request, self.folder.read_held_out())

    def training_record(self, data: Any = None) -> TrainingRecord | None:
        """A run from before there were records gets one from its photos: from `data`, if they are loaded already."""
        if record := TrainingRecord.of(self.folder.weights_file):
            return record
        try:
            data = data or self.data()
        except TiltError:
            logging.warning("The run's photos cannot be read, so `eval` will not know which ones it learned from.")
            return None
        start = cache(partial(_starting_point, self.task, self.settings.request))
        return _inherited_record(self.settings, start).with_photos(*data.originals)


def find_run(task: type[Task], request: Request) -> RunFolder:
    """The task's latest unfinished run that began with this request, or else the next free name."""
    for run in reversed(runs_in(task.RUNS, task.RUN_FORMAT)):
        try:
            if not run.finished and stored_settings(task, run).request == request:
                return run
        except TiltError as error:
            logging.warning("Passing over a run: %s", error)
    paths = (task.RUNS / f"{request.preset}-{number}" for number in itertools.count(1))
    return RunFolder(next(path for path in paths if not path.exists()), task.RUN_FORMAT)


def stored_settings(task: type[Task], run: RunFolder, request: Request | None = None) -> Any:
    """A run's settings. A run that began with another `request` is refused."""
    settings = from_record(run.read_settings(), task.SETTINGS, run.path / "settings.json")
    names = sorted(field.name for field in fields(request)) if request else []
    if differences := [name for name in names if getattr(settings.request, name) != getattr(request, name)]:
        raise TiltError(
            f"{run.path} is a run with another {' and '.join(differences).replace('_', ' ')} (see its settings.json). "
            "Resume it with the command that began it, or name another folder."
        )
    return settings


def _starting_point(task: type[Task], request: Request) -> StartingPoint:
    if request.preset not in task.PRESETS:
        raise UsageError(f"There is no preset {request.preset}. Choose from {', '.join(task.PRESETS)}.")
    start = StartingPoint.named(request.init, task.PRESETS[request.preset].architecture.backbone, task.WEIGHTS)
    if start.trained and (preset := start.trained.trained_from["preset"]) != request.preset:
        raise TiltError(f"--init {request.init} has the network of --preset {preset}, not {request.preset}.")
    return start


def _inherited_record(settings: Any, start: Callable[[], StartingPoint]) -> TrainingRecord:
    if not settings.is_fine_tuning:
        return TrainingRecord()
    with suppress(TiltError):  # since the run began, its --init may have gone, or become another model
        if (file := start().file) and start().description == settings.start and (record := TrainingRecord.of(file)):
            return record
    return TrainingRecord(is_complete=False)


def _new_settings(task: type[Task], request: Request, start: StartingPoint, data: Any, cluster: Cluster) -> Any:
    preset = task.PRESETS[request.preset]
    preset = _with_even_shares(replace(preset, batch_size=request.batch_size or preset.batch_size), cluster)
    settings = task.new_settings(request, preset, start, data)
    rate = request.learning_rate or settings.recipe.learning_rate
    return replace(settings, recipe=replace(settings.recipe, learning_rate=rate))


def _with_even_shares(recipe: Any, cluster: Cluster) -> Any:
    if (batch_size := cluster.shareable(recipe.batch_size)) != recipe.batch_size:
        logging.info("The batch grows to %d, so that the devices get equal shares.", batch_size)
    return replace(recipe, batch_size=batch_size)


def _check_same_data(data: Any, cluster: Cluster) -> None:
    """Photo by photo, within a few bits: each machine decodes, renders and shrinks its own, and CPUs differ."""
    if cluster.processes == 1:
        return
    ours = cluster.together(lambda: [hashes_of(files).looks for files in data.originals])
    chiefs = [np.array(looks, np.uint64) for looks in cluster.from_chief(lambda: [looks.tolist() for looks in ours])]
    pairs = zip(ours, chiefs, strict=True)
    if cluster.total([any(len(a) != len(b) or (np.bitwise_count(a ^ b) > MOST_BITS).any() for a, b in pairs)])[0]:
        raise TiltError("The workers have different photos. Give each the same ones with --data.")
