"""Tilt as a task for `train`."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import ClassVar

import numpy as np
import tensorflow as tf
from absl import logging

from tilt_keras import angles
from tilt_keras.core.errors import UsageError
from tilt_keras.models import imagenet
from tilt_keras.models.attention import SpatialSelfAttention
from tilt_keras.models.balancing import amplify_faint_channels, settle_norms
from tilt_keras.models.int8 import calibrate_ranges, round_kernel, set_int8
from tilt_keras.models.tilt_network import KerasNetwork, build_tilt_network
from tilt_keras.models.weights import TiltWeights, assign_arrays, named_arrays
from tilt_keras.tilt import presets
from tilt_keras.tilt.data import public_sets
from tilt_keras.tilt.data.photo_set import PhotoSet, load_photo_set
from tilt_keras.tilt.data.samples import Batch, TiltMix, TiltSamples
from tilt_keras.tilt.evaluation.cases import TurnedSet
from tilt_keras.tilt.evaluation.scoring import error_scores
from tilt_keras.tilt.losses import LOSSES, distillation, multi_label_base_logit
from tilt_keras.tilt.presets import Preset
from tilt_keras.tilt.teacher import Teacher
from tilt_keras.training.devices import splits_per_replica
from tilt_keras.training.runs import Budget
from tilt_keras.training.task import Request, Settings, StartingPoint, Task

NEW_TO_IMAGENET = ("_attention/", "head/output_", "/bounds", "/gain")
VALIDATION_SAMPLES = 1024
# Scoring takes about a third as long as training on as many samples, so a short run scores fewer.
SHORT_RUN_VALIDATION_SAMPLES = 128
SHORT_RUN_MINUTES, SHORT_RUN_STEPS = 5, 500
# Float weights are the best only if they beat int8-trained ones by more than quantizing them would cost.
FLOAT_HANDICAP = 1.03
SET_UP_BATCH = 16
CALIBRATION_BATCHES = 12
# A teacher's part of the loss. An exact label knows better than it does.
TEACHER_SHARE, TEACHER_SHARE_IF_EXACT = 0.6, 0.25


@dataclass(frozen=True, kw_only=True)
class TiltRequest(Request):
    budget: Budget
    preset: str = "default"
    source_weights: Mapping[str, float] = field(default_factory=dict)
    interval: float | None = None
    measure_leans: bool = False
    keep_crooked: bool = False
    teacher: str | None = None

    @property
    def sources(self) -> dict[str, str | None]:
        return super().sources | {"teacher": self.teacher}


TiltSettings = Settings[TiltRequest, Preset]


class TiltTask(Task):
    RUN_FORMAT, RUNS, PRESETS, SETTINGS, WEIGHTS = "run", Path("runs"), presets.PRESETS, TiltSettings, TiltWeights
    PANELS: ClassVar = {
        "Loss": "loss",
        "Share of validation samples": "within",
        "Error, degrees": "_deg",
        "Attention α": "alpha",
    }

    @staticmethod
    def load_data(request: TiltRequest, held_out: list[str]) -> PhotoSet:
        return load_photo_set(
            request.data, request.source_weights, held_out, request.measure_leans, request.keep_crooked
        )

    @staticmethod
    def check_request(request: TiltRequest) -> None:
        if request.teacher and presets.PRESETS[request.preset].loss != "gaussian":
            raise UsageError(f"--teacher needs a preset such as default or mini, not {request.preset}.")
        if request.teacher:
            Teacher(request.teacher)

    @staticmethod
    def new_settings(request: TiltRequest, preset: Preset, start: StartingPoint, data: PhotoSet) -> TiltSettings:
        if trained := start.trained:
            # The best weights of a run that was stopped early are from before it reached its full size.
            size = request.size or max(trained.size, preset.phases[-1].size)
            recipe = replace(preset.for_fine_tuning(trained.size, size), architecture=trained.architecture)
        else:
            recipe = preset.at_size(request.size or preset.phases[-1].size)
            recipe = replace(recipe, frozen=recipe.frozen if start.arrays else ())
        if request.interval is not None and recipe.loss == "multi_label":
            recipe = replace(recipe, width_deg=request.interval)
        return Settings(request, recipe, start.description)

    def __init__(self, settings: TiltSettings, photos: PhotoSet) -> None:
        self.settings, self.recipe, self.budget = settings, settings.recipe, settings.request.budget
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
        self.stream = TiltSamples.of(photos.train, photos.weights, settings.request.seed, photos.leans_deg, mix)
        self.teacher = Teacher(settings.request.teacher) if settings.request.teacher else None
        # Telling a fine-tune from its start takes all the samples.
        is_short = self.budget.is_under(SHORT_RUN_MINUTES, SHORT_RUN_STEPS) and not settings.is_fine_tuning
        samples = SHORT_RUN_VALIDATION_SAMPLES if is_short else VALIDATION_SAMPLES
        self.validation = TurnedSet.of(photos.validation, samples, turns=1)

    def initialize(self, start: StartingPoint) -> None:
        architecture, units = self.recipe.architecture, self.recipe.architecture.head_units
        if start.trained:
            assign_arrays(self.model, start.trained.arrays, "the --init weights")
        elif start.arrays:
            arrays = imagenet.narrow_head(start.arrays, units) if units else start.arrays
            assign_arrays(self.model, arrays, "the --init file", optional=NEW_TO_IMAGENET)
        if architecture.folded_norm and not start.trained:
            twin = build_tilt_network(replace(architecture, folded_norm=False, bounded=False))
            settle_norms(self.model, twin, self._samples)
            amplify_faint_channels(self.model)
        for layer in self.model.layers:
            if self.recipe.holds_alpha and isinstance(layer, SpatialSelfAttention):
                layer.fold_alpha()
        if self.recipe.loss == "multi_label" and not start.trained:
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

    def enter_start(self, start: StartingPoint) -> None:
        self.phase = replace(self.recipe.phases[-1], int8=start.trained.int8_trained)
        set_int8(self.model, self.phase.int8)
        self.network = KerasNetwork(self.model, self.phase.size)

    def is_worse(self, scores: Mapping[str, float], start: Mapping[str, float]) -> bool:
        """The loss can fall because the confidence has become more honest, while the answers got worse."""
        return sum(scores[name] - start[name] for name in scores if name.startswith("val_within_")) < 0

    def _samples(self, number: int) -> np.ndarray:
        return self.batch(number * SET_UP_BATCH, SET_UP_BATCH).pixels

    def batch(self, first: int, count: int) -> Batch:
        return self.stream.batch(first, count, self.phase.size)

    def losses(self, batch: Batch) -> tf.Tensor:
        odds = self.stream.mix.log_odds()
        logits = self.model(tf.cast(batch.pixels, tf.float32), training=True) + odds
        losses = self._losses(logits, batch.tilts_deg, tf.where(batch.are_exact, 0.0, self.recipe.label_error_deg))
        if not self.teacher:
            return losses
        share = tf.where(batch.are_exact, TEACHER_SHARE_IF_EXACT, TEACHER_SHARE)
        return (1 - share) * losses + share * distillation(logits, self.teacher(batch.pixels) + odds)

    def _losses(self, logits: tf.Tensor, tilts: tf.Tensor, label_errors_deg: tf.Tensor) -> tf.Tensor:
        return LOSSES[self.recipe.loss](logits, tilts, self.recipe.width_deg, label_errors_deg)

    def learning_rate(self, step: int, share_done: float) -> float:
        return presets.learning_rate(self.recipe, step, share_done)

    def validate(self) -> tuple[dict[str, float], float]:
        tilts = self.validation.tilts.ravel()
        logits = np.concatenate([self.network.logits(batch) for batch in self.validation.batches(self.phase.size)])
        loss = float(np.mean(self._losses(logits, np.float32(tilts), tf.constant(self.recipe.label_error_deg))))
        errors = angles.angle_error(angles.decode(angles.from_logits(logits))[0], tilts)
        figures = {"loss": loss} | error_scores(errors, self.settings.request.interval)
        scores = {f"val_{name}": value for name, value in figures.items()}
        alphas = (weight for weight in self.model.weights if weight.name == "alpha")
        scores |= {f"alpha_{alpha.path.partition('_attention')[0]}": float(alpha.numpy()) for alpha in alphas}
        return scores, loss if self.phase.int8 else loss * FLOAT_HANDICAP

    def describe(self, name: str, score: float) -> str:
        if name.startswith("within_"):
            return f"{score:.0%} within {name.removeprefix('within_')}°"
        return f"{name.removesuffix('_deg')} {score:.2f}°" if name.endswith("_deg") else super().describe(name, score)

    def weights(self, progress: Mapping[str, float]) -> TiltWeights:
        request = self.settings.request
        kind = "photos" if request.data else "built-in scenes"  # never the path: exported files carry this
        data = {"data": request.data if request.data in public_sets.NAMES else kind, "photos": len(self.stream.files)}
        origin = {"start": self.settings.start, "preset": request.preset, **data, **progress}
        origin |= {"teacher": self.teacher.trained_from} if self.teacher else {}
        return TiltWeights(named_arrays(self.model), origin, self.recipe.architecture, self.phase.size, self.phase.int8)
