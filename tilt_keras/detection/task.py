"""Detection as a task for the training loop."""

import re
from functools import partial
from pathlib import Path

import numpy as np
import tensorflow as tf
from absl import logging

from tilt_keras.detection import presets
from tilt_keras.detection.labels.annotations import Splits
from tilt_keras.detection.losses import detection_losses
from tilt_keras.detection.network.roiattn import RoIAttn
from tilt_keras.detection.network.weights import DetectorWeights, compiled
from tilt_keras.detection.samples import Batch, SampleStream
from tilt_keras.detection.scoring import coco_scores, detect_all, spread
from tilt_keras.detection.training.settings import Settings
from tilt_keras.detection.training.starting_point import StartingPoint
from tilt_keras.models.weights import named_arrays
from tilt_keras.training.devices import splits_per_replica
from tilt_keras.training.runs import Progress

# Scoring an image takes about as long as training on one, so a short run scores fewer.
VALIDATION_IMAGES, SHORT_RUN_VALIDATION_IMAGES = 160, 48
SHORT_RUN_MINUTES, SHORT_RUN_STEPS = 20, 2000
# AP on so few images is noisy, and the end of the schedule is usually best. Earlier weights must win clearly.
LATER_WEIGHTS_LEAD = 0.1
SET_UP_BATCH = 4


class DetectionTask:
    def __init__(self, settings: Settings, data: Splits) -> None:
        self.settings, self.recipe = settings, settings.recipe
        self.batch_size, self.splits, self.phase_starts = self.recipe.batch_size, splits_per_replica(), [0.0]
        self.model = RoIAttn(self.recipe.architecture, len(settings.class_names))
        frozen = self.recipe.frozen
        self.variables = [v for v in self.model.trainable_variables if not (frozen and re.match(frozen, v.path))]
        self.optimizer = presets.make_optimizer(self.recipe)
        self.optimizer.build(self.variables)
        self.stream = SampleStream(data.train.images, settings.canvas, self.recipe.window, settings.request.seed)
        budget = settings.budget
        is_short = budget.steps < SHORT_RUN_STEPS if budget.steps else (budget.minutes or 0) < SHORT_RUN_MINUTES
        self.validation = spread(data.validation, SHORT_RUN_VALIDATION_IMAGES if is_short else VALIDATION_IMAGES)
        self.detect = partial(settings.canvas.detect, network=compiled(self.model))
        self.share_done = 0.0

    def initialize(self) -> None:
        start = StartingPoint.named(self.settings.request.init, self.recipe.architecture.backbone)
        start.apply(self.model, self.settings.class_names, self._samples)

    def _samples(self, number: int) -> np.ndarray:
        return self.stream.batch(number * SET_UP_BATCH, SET_UP_BATCH).pixels

    def enter_phase(self, phase: int, resumed: bool) -> None:
        canvas, window = self.settings.canvas, self.recipe.window
        windows = f", in windows of {window}" if window else ""
        logging.info("Images are scaled to fit %d × %d pixels%s.", canvas.width, canvas.height, windows)

    def dataset(self, first_step: int, context: tf.distribute.InputContext) -> tf.data.Dataset:
        count = context.get_per_replica_batch_size(self.batch_size)
        first = first_step * self.batch_size + context.input_pipeline_id * count
        return self.stream.dataset(first, count, count * context.num_input_pipelines)

    def losses(self, batch: Batch) -> tf.Tensor:
        return detection_losses(self.model, batch, self.recipe)

    def learning_rate(self, step: int, share_done: float) -> float:
        self.share_done = share_done
        return presets.learning_rate(self.recipe, step, share_done)

    def validate(self) -> tuple[dict[str, float], float]:
        overall = coco_scores(self.validation, detect_all(self.detect, self.validation)).overall
        scores = {f"val_{name}": overall[name] or 0.0 for name in ("AP", "AP50", "AP75")}
        return scores, -scores["val_AP"] - LATER_WEIGHTS_LEAD * self.share_done

    def save_weights(self, file: Path, progress: Progress) -> None:
        settings = self.settings
        trained_from = {
            "start": settings.start,
            "preset": settings.request.preset,
            "data": "labelled images" if settings.request.data else "built-in scenes",  # never the path
            "images": len(self.stream.images),
            "samples": progress.step * self.batch_size,
            "minutes": round(progress.seconds / 60, 1),
        }
        arrays = named_arrays(self.model)
        DetectorWeights(arrays, self.recipe.architecture, settings.class_names, settings.canvas, trained_from).save(
            file
        )
