"""Losses from [batch, 360] logits and [batch] true tilts to one value per sample."""

import numpy as np
from keras import ops

from tilt_keras.angles import BINS
from tilt_keras.models.int8 import Tensor

ROUGH_SIGMA_DEG = 25.0
ROUGH_WEIGHT = 1.5
# With no bell at all, the sharpest answer would win: one whole degree, which decodes to no fraction.
TOLERANT_SHARE = 0.85


def gaussian(logits: Tensor, tilts_deg: Tensor, sigma_deg: float, label_errors_deg: Tensor = 0.0) -> Tensor:
    """Cross-entropy against a bell around the true angle, plus the surprise at its rough direction.

    Edges give the angle modulo 90° long before the network knows which way is up, and their gradients drown that
    question out. The second term asks only it.

    A label with an error above 0 may be that far off, and now and then much farther, as photographers are. The bell
    then mostly gives way to the surprise at such a label, so a sharp answer beside it costs little.
    """
    distances, log_probabilities = _distances(tilts_deg), ops.log_softmax(logits)
    precise = -ops.sum(ops.softmax(-0.5 * ops.square(distances / sigma_deg)) * log_probabilities, axis=-1)
    scales = ops.maximum(ops.reshape(label_errors_deg, (-1, 1)), 1e-3)
    tolerant = -ops.logsumexp(log_probabilities - 1.5 * ops.log1p(ops.square(distances / scales) / 2), axis=-1)
    rough = -ops.logsumexp(log_probabilities - 0.5 * ops.square(distances / ROUGH_SIGMA_DEG), axis=-1)
    return precise + ops.where(label_errors_deg > 0, TOLERANT_SHARE, 0.0) * (tolerant - precise) + ROUGH_WEIGHT * rough


def distillation(logits: Tensor, teacher_logits: Tensor) -> Tensor:
    """The Kullback-Leibler divergence from the teacher's distribution (Hinton et al., 2015)."""
    taught = ops.log_softmax(teacher_logits)
    return ops.sum(ops.exp(taught) * (taught - ops.log_softmax(logits)), axis=-1)


def multi_label(logits: Tensor, tilts_deg: Tensor, interval_deg: float, _label_errors_deg: Tensor = 0.0) -> Tensor:
    """The paper's loss: binary cross-entropy of one sigmoid per degree, on for the true degree ± I."""
    target = ops.cast(_distances(ops.round(tilts_deg)) <= interval_deg, logits.dtype)
    return ops.mean(ops.binary_crossentropy(target, logits, from_logits=True), axis=-1)


def multi_label_base_logit(interval_deg: float) -> float:
    """The best answer to `multi_label` that ignores the picture."""
    ones = min(2 * int(interval_deg) + 1, BINS - 1)
    return float(np.log(ones / (BINS - ones)))


def angle(logits: Tensor, tilts_deg: Tensor, _width_deg: float, _label_errors_deg: Tensor = 0.0) -> Tensor:
    """Equations 7 and 8, for a regression head. Its angle is the phase of its logits' bell."""
    circle = np.radians(np.arange(BINS, dtype=np.float32))
    phase = ops.arctan2(ops.sum(logits * np.sin(circle), axis=-1), ops.sum(logits * np.cos(circle), axis=-1))
    error = ops.abs(ops.mod(tilts_deg, 360) - ops.mod(phase * (180 / np.pi), 360))  # eq. 7
    return ops.minimum(error, 360 - error)  # eq. 8


def _distances(tilts_deg: Tensor) -> Tensor:
    """`angles.angle_error` between each tilt and every degree, for tensors."""
    return ops.abs(ops.mod(ops.arange(BINS, dtype="float32") - tilts_deg[:, None] + 180, 360) - 180)


LOSSES = {"gaussian": gaussian, "multi_label": multi_label, "angle": angle}
