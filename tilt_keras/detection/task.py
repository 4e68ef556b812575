"""Detection as a task for `train`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import ClassVar

import numpy as np
import tensorflow as tf
from absl import logging

from tilt_keras.core.errors import TiltError, UsageError
from tilt_keras.detection import presets
from tilt_keras.detection.detections import areas_of, plain_name
from tilt_keras.detection.detector import Canvas
from tilt_keras.detection.labels.annotations import LabelledSet, Splits
from tilt_keras.detection.labels.datasets import name_within, open_splits, with_negatives
from tilt_keras.detection.losses import detection_losses
from tilt_keras.detection.network.architecture import Architecture
from tilt_keras.detection.network.initialization import for_classes, settle
from tilt_keras.detection.network.roiattn import DetectorWeights, RoIAttn, compiled
from tilt_keras.detection.presets import Preset
from tilt_keras.detection.samples import Batch, BoxSamples, samples_per_epoch
from tilt_keras.detection.scenes import scenes_folder
from tilt_keras.detection.scoring import coco_scores, detect_all, spread
from tilt_keras.models.weights import assign_arrays, named_arrays
from tilt_keras.training.devices import splits_per_replica
from tilt_keras.training.runs import Budget
from tilt_keras.training.task import Request, Settings, StartingPoint, Task

# Scoring an image takes about as long as training on one, so a short run scores fewer.
VALIDATION_IMAGES, SHORT_RUN_VALIDATION_IMAGES = 160, 48
SHORT_RUN_MINUTES, SHORT_RUN_STEPS = 20, 2000
# AP on so few images is noisy, and the end of the schedule is usually best. Earlier weights must win clearly.
LATER_WEIGHTS_LEAD = 0.1
SET_UP_BATCH = 4
DEFAULT_MINUTES, BUILT_IN_MINUTES = 45.0, 2.0
FINE_TUNING_RATE = 0.5
# A square this much narrower than the smallest anchor overlaps it by a quarter at best.
SMALLEST_OBJECT_IN_ANCHORS = 0.5


@dataclass(frozen=True, kw_only=True)
class DetectorRequest(Request):
    preset: str = "compact"
    validation: str | None = None
    negatives: str | None = None
    minutes: float | None = None
    steps: int | None = None
    epochs: int | None = None
    variant: str | None = None
    memory_slots: int | None = None
    depth: int | None = None

    @property
    def sources(self) -> dict[str, str | None]:
        return {"data": self.data, "validation": self.validation, "negatives": self.negatives}


@dataclass(frozen=True)
class DetectorSettings(Settings[DetectorRequest, Preset]):
    """With what followed from the data when the run began."""

    budget: Budget
    class_names: tuple[str, ...]
    canvas: Canvas


class DetectionTask(Task):
    RUN_FORMAT, RUNS = "detector run", Path("runs", "detector")
    PRESETS, SETTINGS, WEIGHTS = presets.PRESETS, DetectorSettings, DetectorWeights
    PANELS: ClassVar = {"Loss": "loss", "Average precision": "AP"}

    @staticmethod
    def load_data(request: DetectorRequest, held_out: list[str]) -> Splits:
        data = open_splits(source := request.data or str(scenes_folder()), request.validation, held_out)
        if request.negatives:
            data = with_negatives(data, Path(request.negatives))
        # The images of a --val source are never trained on, whatever becomes of either source.
        scored = [] if request.validation else data.validation.images
        return replace(data, held_out=[name_within(source, image.file) for image in scored])

    @staticmethod
    def new_settings(request: DetectorRequest, preset: Preset, start: StartingPoint, data: Splits) -> DetectorSettings:
        if not any(image.is_demanded.any() for image in data.train.images):
            raise TiltError("The training images have no labelled objects.")
        recipe, size = preset, preset.long_side
        if trained := start.trained:
            if _architecture(trained.architecture, request) != trained.architecture:
                raise UsageError("--variant, --memory-slots and --depth cannot change a network from --init.")
            rate, size = recipe.learning_rate * FINE_TUNING_RATE, trained.canvas.long_side
            recipe = replace(recipe, architecture=trained.architecture, learning_rate=rate)
        elif not start.arrays:
            recipe = replace(recipe, frozen=None)
        recipe = replace(recipe.at_size(request.size or size), architecture=_architecture(recipe.architecture, request))
        canvas = Canvas.for_images([image.size for image in data.train.images], recipe.long_side, recipe.short_side)
        _warn_of_small_objects(data.train, canvas, recipe.architecture)
        budget = _budget(request, recipe, samples_per_epoch(len(data.train.images), bool(data.negatives)))
        return DetectorSettings(request, recipe, start.description, budget, data.train.class_names, canvas)

    @staticmethod
    def check_data(settings: DetectorSettings, data: Splits) -> None:
        if data.train.class_names != tuple(map(plain_name, settings.class_names)):
            raise TiltError(
                "The data has other classes than the run began with. Name a new folder with --run; to go on from the "
                "run's weights, add it as --init."
            )
        counts = len(data.train.images), len(data.validation.images), len(settings.class_names)
        logging.info("%d training and %d validation images, with %d classes.", *counts)
        if data.negatives:
            logging.info("%d pictures without objects give a fifth of the samples.", len(data.negatives))

    def __init__(self, settings: DetectorSettings, data: Splits) -> None:
        self.settings, self.recipe, self.budget = settings, settings.recipe, settings.budget
        self.batch_size, self.splits, self.phase_starts = self.recipe.batch_size, splits_per_replica(), [0.0]
        self.model = RoIAttn(self.recipe.architecture, len(settings.class_names))
        frozen = self.recipe.frozen
        self.variables = [v for v in self.model.trainable_variables if not (frozen and re.match(frozen, v.path))]
        self.optimizer = presets.make_optimizer(self.recipe)
        self.optimizer.build(self.variables)
        self.stream = BoxSamples(data.train.images, settings.canvas, self.recipe, settings.request.seed, data.negatives)
        is_short = self.budget.is_under(SHORT_RUN_MINUTES, SHORT_RUN_STEPS)
        self.validation = spread(data.validation, SHORT_RUN_VALIDATION_IMAGES if is_short else VALIDATION_IMAGES)
        self.detect = partial(settings.canvas.detect, network=compiled(self.model))
        self.share_done = 0.0

    def initialize(self, start: StartingPoint) -> None:
        if start.trained:
            arrays = for_classes(start.trained, self.settings.class_names, named_arrays(self.model))
            assign_arrays(self.model, arrays, "the --init weights")
            return
        if start.arrays:
            assign_arrays(self.model.backbone, start.arrays, "the --init file", optional=("/bounds",))
        settle(self.model, self._samples)

    def _samples(self, number: int) -> np.ndarray:
        return self.stream.batch(number * SET_UP_BATCH, SET_UP_BATCH).pixels

    def enter_phase(self, phase: int, resumed: bool) -> None:
        canvas, window = self.settings.canvas, self.recipe.window
        windows = f", in windows of {window}" if window else ""
        logging.info("Images are scaled to fit %d × %d pixels%s.", canvas.width, canvas.height, windows)

    def batch(self, first: int, count: int) -> Batch:
        return self.stream.batch(first, count)

    def losses(self, batch: Batch) -> tf.Tensor:
        return detection_losses(self.model, batch, self.recipe)

    def learning_rate(self, step: int, share_done: float) -> float:
        self.share_done = share_done
        return presets.learning_rate(self.recipe, step, share_done)

    def validate(self) -> tuple[dict[str, float], float]:
        overall = coco_scores(self.validation, detect_all(self.detect, self.validation)).overall
        scores = {f"val_{name}": overall[name] or 0.0 for name in ("AP", "AP50", "AP75")}
        return scores, -scores["val_AP"] - LATER_WEIGHTS_LEAD * self.share_done

    def is_worse(self, scores: Mapping[str, float], start: Mapping[str, float]) -> bool:
        return scores["val_AP"] < start["val_AP"]

    def weights(self, progress: Mapping[str, float]) -> DetectorWeights:
        settings, arrays = self.settings, named_arrays(self.model)
        kind = "labelled images" if settings.request.data else "built-in scenes"  # never the path
        origin = {"start": settings.start, "preset": settings.request.preset, "data": kind}
        origin |= {"images": len(self.stream.images), **progress}
        origin |= {"negatives": len(self.stream.negatives)} if self.stream.negatives else {}
        return DetectorWeights(arrays, origin, self.recipe.architecture, settings.class_names, settings.canvas)


def _warn_of_small_objects(labelled: LabelledSet, canvas: Canvas, architecture: Architecture) -> None:
    sides = [np.sqrt(areas_of(image.boxes)) * canvas.fitted(image.size)[0] / image.size[0] for image in labelled.images]
    side, anchor = np.median(np.concatenate(sides)), min(architecture.anchor_scales) * min(architecture.strides)
    if side < SMALLEST_OBJECT_IN_ANCHORS * anchor:
        message = "Half of the objects are under %.0f pixels wide at --size %d, and the smallest anchor has %.0f. %s"
        logging.warning(message, side, canvas.long_side, anchor, "Raise --size, or cut the images into tiles.")


def _architecture(base: Architecture, request: DetectorRequest) -> Architecture:
    base = base.as_variant(request.variant) if request.variant else base
    if not base.attended and (request.memory_slots or request.depth):
        raise UsageError("The baseline has no attention for --memory-slots or --depth to size.")
    return replace(base, memory_slots=request.memory_slots or base.memory_slots, depth=request.depth or base.depth)


def _budget(request: DetectorRequest, recipe: Preset, epoch_samples: int) -> Budget:
    if request.minutes or request.steps:
        return Budget(request.minutes, request.steps)
    if epochs := request.epochs or recipe.epochs:
        return Budget(steps=-(-epochs * epoch_samples // recipe.batch_size))
    return Budget(minutes=DEFAULT_MINUTES if request.data else BUILT_IN_MINUTES)
