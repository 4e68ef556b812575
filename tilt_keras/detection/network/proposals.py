"""The region proposal network (Ren et al., 2015): which anchors hold an object, and how to move them onto it."""

from collections.abc import Mapping
from typing import NamedTuple

import keras
import numpy as np
from keras import ops

from tilt_keras.detection.network import boxes
from tilt_keras.detection.network.architecture import Architecture
from tilt_keras.detection.network.heads import output_layer
from tilt_keras.models.conv_norm import ConvNorm
from tilt_keras.models.int8 import Tensor

RATIOS = (0.5, 1, 2)
DEVIATIONS = (1, 1, 1, 1)
NMS_IOU = 0.7
NO_BOX_LOGIT = -1e9


class Anchored(NamedTuple):
    """A level's `anchors`, [count, 4], with each image's `logits`, [batch, count], and `deltas`, [batch, count, 4]."""

    anchors: np.ndarray
    logits: Tensor
    deltas: Tensor


def build_rpn(architecture: Architecture) -> keras.Model:
    """One head for all levels, from a map to each place's logits and deltas."""
    per_place = len(RATIOS) * len(architecture.anchor_scales)
    features = keras.Input((None, None, architecture.width))
    x = ConvNorm(architecture.width, 3, activation="relu", folded=True, name="rpn")(features)
    outputs = [output_layer(per_place, 0.01, "rpn_logits")(x), output_layer(4 * per_place, 0.001, "rpn_deltas")(x)]
    return keras.Model(features, outputs, name="proposer")


def score_anchors(
    rpn: keras.Model, maps: Mapping[int, Tensor], architecture: Architecture, training: bool
) -> list[Anchored]:
    coarsest, levels = max(maps), []
    for stride, x in {**maps, 2 * coarsest: maps[coarsest][:, ::2, ::2]}.items():
        batch, height, width, _ = x.shape
        logits, deltas = rpn(x, training=training)
        anchors = anchors_of(height, width, stride, architecture.anchor_scales)
        levels.append(Anchored(anchors, ops.reshape(logits, (batch, -1)), ops.reshape(deltas, (batch, -1, 4))))
    return levels


def anchors_of(height: int, width: int, stride: int, scales: tuple[float, ...]) -> np.ndarray:
    """In the order of rows, columns, and then shapes."""
    sides = stride * np.array([(scale / ratio**0.5, scale * ratio**0.5) for scale in scales for ratio in RATIOS])
    centres = stride * (np.stack(np.meshgrid(np.arange(width), np.arange(height)), axis=-1)[:, :, None] + 0.5)
    return np.concatenate([centres - sides / 2, centres + sides / 2], axis=-1).reshape(-1, 4).astype(np.float32)


def propose(levels: list[Anchored], width: int, height: int, architecture: Architecture) -> tuple[Tensor, Tensor]:
    """Each image's best boxes, [batch, proposals, 4], and which of them are real and not padding."""
    candidates, scores = [], []
    for anchors, logits, deltas in levels:
        best, indices = ops.top_k(ops.stop_gradient(logits), min(architecture.candidates_per_level, len(anchors)))
        moves = boxes.pick(ops.stop_gradient(deltas), indices)
        candidates.append(boxes.decode(moves, ops.take(anchors, indices, axis=0), DEVIATIONS))
        scores.append(best)
    groups = np.repeat(np.arange(len(levels)), [best.shape[1] for best in scores])
    found = boxes.clipped(ops.concatenate(candidates, axis=1), width, height)
    logits = ops.where(boxes.area(found) > 0, ops.concatenate(scores, axis=1), 2 * NO_BOX_LOGIT)
    kept, is_real = boxes.suppress(found, logits, groups, architecture.proposals, NMS_IOU, NO_BOX_LOGIT)
    return boxes.pick(found, kept), is_real
