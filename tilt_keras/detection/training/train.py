"""`roiattn train` as a function."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import keras
import numpy as np
from absl import logging

from tilt_keras.core.errors import TiltError, UsageError
from tilt_keras.detection.detector import Canvas
from tilt_keras.detection.labels.annotations import LabelledSet, Splits
from tilt_keras.detection.labels.datasets import name_within, open_splits
from tilt_keras.detection.network.architecture import Architecture
from tilt_keras.detection.presets import PRESETS, Preset
from tilt_keras.detection.scenes import scenes_folder
from tilt_keras.detection.task import DetectionTask
from tilt_keras.detection.training.settings import Request, Settings
from tilt_keras.detection.training.starting_point import StartingPoint
from tilt_keras.training.devices import Cluster, building_for, training_cluster
from tilt_keras.training.loop import Budget, run_loop
from tilt_keras.training.runs import RUNS, RunFolder, check_same_request, run_for

KIND = "detector run"
DETECTOR_RUNS = RUNS / "detector"
DEFAULT_MINUTES, BUILT_IN_MINUTES = 45.0, 2.0
FINE_TUNING_RATE = 0.5
# A square this much narrower than the smallest anchor overlaps it by a quarter at best.
SMALLEST_OBJECT_IN_ANCHORS = 0.5


def train(request: Request, folder: Path | None = None, cluster: Cluster | None = None) -> RunFolder:
    """Starts a run, or resumes the unfinished one with this request, by default under runs/detector/.

    With several workers, the chief's request counts, and the others only say where their copy of the data is.
    """
    cluster = cluster or training_cluster()
    with ExitStack() as claims:
        opened = cluster.from_chief(lambda: _open_run(request, folder, claims))
        run = RunFolder(Path(opened["path"]), KIND)
        data = cluster.together(lambda: data_of(request, opened["held_out"]))
        settings = Settings.from_record(cluster.from_chief(lambda: _settings_of(run, request, data, cluster)))
        cluster.together(lambda: _check_same_classes(data, settings))
        counts = len(data.train.images), len(data.validation.images), len(settings.class_names)
        logging.info("%d training and %d validation images, with %d classes.", *counts)
        logging.info("Training the %s preset on %s, in %s.", settings.request.preset, cluster.description, run.path)
        keras.utils.set_random_seed(settings.request.seed)
        recipe = replace(settings.recipe, batch_size=cluster.shareable(settings.recipe.batch_size))
        with building_for(cluster):
            task = DetectionTask(replace(settings, recipe=recipe), data)
        run_loop(task, run, settings.budget, cluster)
    return run


def data_of(request: Request, held_out: Sequence[str]) -> Splits:
    return open_splits(_source(request), request.validation, held_out)


def _source(request: Request) -> str:
    return request.data or str(scenes_folder())


def _open_run(request: Request, folder: Path | None, claims: ExitStack) -> dict[str, Any]:
    def is_same(stored: dict[str, Any]) -> bool:
        return Request(**stored) == request

    run = RunFolder(folder, KIND) if folder else run_for(DETECTOR_RUNS, KIND, request.preset, is_same)
    claims.enter_context(run.claimed())
    if run.has_checkpoint:
        check_same_request(run, Settings.from_record(run.read_settings()).request, request)
    return {"path": str(run.path), "held_out": run.read_held_out() if run.has_checkpoint else []}


def _settings_of(run: RunFolder, request: Request, data: Splits, cluster: Cluster) -> dict[str, Any]:
    if not run.has_checkpoint:
        run.write_settings(asdict(_new_settings(request, data, cluster)))
        # The images of a --val source are never trained on, whatever becomes of either source.
        scored = [] if request.validation else data.validation.images
        run.write_held_out([name_within(_source(request), image.file) for image in scored])
    return run.read_settings()


def _check_same_classes(data: Splits, settings: Settings) -> None:
    if data.train.class_names != settings.class_names:
        raise TiltError(
            "The data has other classes than the run began with. Name a new folder with --run; to go on from the "
            "run's weights, add it as --init."
        )


def _new_settings(request: Request, data: Splits, cluster: Cluster) -> Settings:
    if not any((~image.crowd & ~image.difficult).any() for image in data.train.images):
        raise TiltError("The training images have no labelled objects.")
    recipe = PRESETS[request.preset]
    start, size = StartingPoint.named(request.init, recipe.architecture.backbone), recipe.long_side
    if start.detector:
        trained = start.detector
        if (preset := trained.trained_from["preset"]) != request.preset:
            raise TiltError(f"--init {request.init} has the network of --preset {preset}, not {request.preset}.")
        if _architecture(trained.architecture, request) != trained.architecture:
            raise UsageError("--variant, --memory-slots and --depth cannot change a network that --init has trained.")
        rate, size = recipe.learning_rate * FINE_TUNING_RATE, trained.canvas.long_side
        recipe = replace(recipe, architecture=trained.architecture, learning_rate=rate)
    elif not start.arrays:
        recipe = replace(recipe, frozen=None)
    recipe = replace(
        recipe.at_size(request.size or size),
        architecture=_architecture(recipe.architecture, request),
        batch_size=cluster.shareable(request.batch_size or recipe.batch_size),
        learning_rate=request.learning_rate or recipe.learning_rate,
    )
    canvas = Canvas.for_images([image.size for image in data.train.images], recipe.long_side, recipe.short_side)
    _warn_of_small_objects(data.train, canvas, recipe.architecture)
    budget = _budget(request, recipe, len(data.train.images))
    return Settings(request, recipe, budget, data.train.class_names, canvas, start.description)


def _warn_of_small_objects(labelled: LabelledSet, canvas: Canvas, architecture: Architecture) -> None:
    sides = [
        np.sqrt((image.boxes[:, 2:] - image.boxes[:, :2]).prod(axis=1)) * canvas.fitted(image.size)[0] / image.size[0]
        for image in labelled.images
    ]
    side, anchor = np.median(np.concatenate(sides)), min(architecture.anchor_scales) * min(architecture.strides)
    if side < SMALLEST_OBJECT_IN_ANCHORS * anchor:
        message = "Half of the objects are under %.0f pixels wide at --size %d, and the smallest anchor has %.0f. %s"
        logging.warning(message, side, canvas.long_side, anchor, "Raise --size, or cut the images into tiles.")


def _architecture(base: Architecture, request: Request) -> Architecture:
    base = base.as_variant(request.variant) if request.variant else base
    if not base.attended and (request.memory_slots or request.depth):
        raise UsageError("The baseline has no attention for --memory-slots or --depth to size.")
    return replace(base, memory_slots=request.memory_slots or base.memory_slots, depth=request.depth or base.depth)


def _budget(request: Request, recipe: Preset, images: int) -> Budget:
    if request.minutes or request.steps:
        return Budget(request.minutes, request.steps)
    if epochs := request.epochs or recipe.epochs:
        return Budget(steps=-(-epochs * images // recipe.batch_size))
    return Budget(minutes=DEFAULT_MINUTES if request.data else BUILT_IN_MINUTES)
