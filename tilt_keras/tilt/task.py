"""Tilt as a task for the training loop."""

from pathlib import Path

import numpy as np
import tensorflow as tf
from absl import logging

from tilt_keras import angles
from tilt_keras.models.attention import SpatialSelfAttention
from tilt_keras.models.int8 import round_kernel, set_int8
from tilt_keras.models.int8_calibration import calibrate_ranges
from tilt_keras.models.keras_network import KerasNetwork
from tilt_keras.models.tilt_network import build_tilt_network
from tilt_keras.models.weights import TiltWeights, named_arrays
from tilt_keras.tilt import presets
from tilt_keras.tilt.data import public_sets
from tilt_keras.tilt.data.photo_set import PhotoSet
from tilt_keras.tilt.data.samples import SampleStream, TiltMix
from tilt_keras.tilt.evaluation.cases import TurnedSet
from tilt_keras.tilt.evaluation.scoring import error_scores
from tilt_keras.tilt.losses import LOSSES, multi_label_base_logit
from tilt_keras.training.devices import splits_per_replica
from tilt_keras.training.runs import Progress
from tilt_keras.training.settings import Settings
from tilt_keras.training.starting_point import StartingPoint

VALIDATION_SAMPLES = 1024
# Scoring takes about a third as long as training on as many samples, so a short run scores fewer.
SHORT_RUN_VALIDATION_SAMPLES = 128
SHORT_RUN_MINUTES, SHORT_RUN_STEPS = 5, 500
# Float weights are the best only if they beat int8-trained ones by more than quantizing them would cost.
FLOAT_HANDICAP = 1.03
SET_UP_BATCH = 16
CALIBRATION_BATCHES = 12


class TiltTask:
    def __init__(self, settings: Settings, photos: PhotoSet) -> None:
        self.settings, self.recipe = settings, settings.recipe
        self.batch_size = self.recipe.batch_size
        # Live batch norm needs the whole batch in one piece.
        self.splits = splits_per_replica() if self.recipe.architecture.folded_norm else 1
        self.phase_starts = [phase.start for phase in self.recipe.phases]
        self.phase = self.recipe.phases[0]
        self.model = build_tilt_network(self.recipe.architecture)
        self.variables = [v for v in self.model.trainable_variables if not v.path.startswith(self.recipe.frozen)]
        self.optimizer = presets.make_optimizer(self.recipe)
        self.optimizer.build(self.variables)
        mix = TiltMix(self.recipe.level_share)
        self.stream = SampleStream.of(photos.train, photos.weights, settings.request.seed, photos.leans_deg, mix)
        budget = settings.request.budget
        is_short = budget.steps < SHORT_RUN_STEPS if budget.steps else (budget.minutes or 0) < SHORT_RUN_MINUTES
        samples = SHORT_RUN_VALIDATION_SAMPLES if is_short else VALIDATION_SAMPLES
        self.validation = TurnedSet.of(photos.validation, samples, turns=1)

    def initialize(self) -> None:
        architecture = self.recipe.architecture
        start = StartingPoint.named(self.settings.request.init, architecture.backbone)
        start.apply(self.model, architecture, self._samples)
        for layer in self.model.layers:
            if self.recipe.holds_alpha and isinstance(layer, SpatialSelfAttention):
                layer.fold_alpha()
        if self.recipe.loss == "multi_label" and not start.tilt:
            # From a bias of 0, the first steps spend the ImageNet features on learning that most targets are 0.
            bias = self.model.get_layer("head").output_bias
            bias.assign(np.full(bias.shape, multi_label_base_logit(self.recipe.width_deg)))

    def enter_phase(self, phase: int, resumed: bool) -> None:
        self.phase = self.recipe.phases[phase]
        logging.info("Training at %d pixels%s.", self.phase.size, ", in simulated int8" * self.phase.int8)
        for weight in self.model.trainable_variables:
            if weight.path.startswith(self.recipe.frozen) and weight.name == "kernel":
                # These never adapt to rounding, and it hurts most here. So the layers above learn on rounded ones.
                weight.assign(round_kernel(weight))
        if self.phase.int8 and not resumed:
            set_int8(self.model, False)
            calibrate_ranges(self.model, map(self._samples, range(CALIBRATION_BATCHES)))
        set_int8(self.model, self.phase.int8)
        self.network = KerasNetwork(self.model, self.phase.size)

    def _samples(self, number: int) -> np.ndarray:
        return self.stream.batch(number * SET_UP_BATCH, SET_UP_BATCH, self.phase.size)[0]

    def dataset(self, first_step: int, context: tf.distribute.InputContext) -> tf.data.Dataset:
        count = context.get_per_replica_batch_size(self.batch_size)
        first = first_step * self.batch_size + context.input_pipeline_id * count
        return self.stream.dataset(first, count, count * context.num_input_pipelines, self.phase.size)

    def losses(self, batch: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
        pixels, tilts = batch
        logits = self.model(tf.cast(pixels, tf.float32), training=True)
        return self._losses(logits + self.stream.mix.log_odds(), tilts)

    def _losses(self, logits: tf.Tensor, tilts: tf.Tensor) -> tf.Tensor:
        return LOSSES[self.recipe.loss](logits, tilts, self.recipe.width_deg)

    def learning_rate(self, step: int, share_done: float) -> float:
        return presets.learning_rate(self.recipe, step, share_done)

    def validate(self) -> tuple[dict[str, float], float]:
        tilts = self.validation.tilts.ravel()
        logits = np.concatenate([self.network.logits(batch) for batch in self.validation.batches(self.phase.size)])
        loss = float(np.mean(self._losses(tf.constant(logits), tf.constant(tilts, tf.float32))))
        errors = angles.angle_error(angles.decode(angles.from_logits(logits))[0], tilts)
        figures = {"loss": loss} | error_scores(errors, self.settings.request.interval)
        scores = {f"val_{name}": value for name, value in figures.items()}
        alphas = (weight for weight in self.model.weights if weight.name == "alpha")
        scores |= {f"alpha_{alpha.path.partition('_attention')[0]}": float(alpha.numpy()) for alpha in alphas}
        return scores, loss if self.phase.int8 else loss * FLOAT_HANDICAP

    def save_weights(self, file: Path, progress: Progress) -> None:
        request = self.settings.request
        kind = "photos" if request.data else "built-in scenes"  # never the path: exported files carry this
        trained_from = {
            "start": self.settings.start,
            "preset": request.preset,
            "data": request.data if request.data in public_sets.NAMES else kind,
            "photos": len(self.stream.files),
            "samples": progress.step * self.batch_size,
            "minutes": round(progress.seconds / 60, 1),
        }
        arrays = named_arrays(self.model)
        TiltWeights(arrays, self.recipe.architecture, self.phase.size, self.phase.int8, trained_from).save(file)
