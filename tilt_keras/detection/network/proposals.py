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
NO_BOX_LOGIT = -1e4


class Level(NamedTuple):
    """The RPN's `logits`, [batch, anchors], and `deltas`, [batch, anchors, 4], by row, column and then shape."""

    stride: int
    columns: int
    scales: tuple[float, ...]
    logits: Tensor
    deltas: Tensor

    def anchors(self, indices: Tensor) -> Tensor:
        """They are computed, because the converter would round a stored table of them to 8 bits."""
        sides = np.array([(scale / ratio**0.5, scale * ratio**0.5) for scale in self.scales for ratio in RATIOS])
        around_the_centre = np.concatenate([-sides, sides], axis=1).astype(np.float32) / 2
        place, shape = indices // len(sides), indices % len(sides)
        centres = ops.cast(ops.stack([place % self.columns, place // self.columns] * 2, axis=-1), "float32") + 0.5
        return (centres + ops.take(around_the_centre, shape, axis=0)) * self.stride


def build_rpn(architecture: Architecture) -> keras.Model:
    """One head for all levels, from a map to each place's logits and deltas."""
    per_place = len(RATIOS) * len(architecture.anchor_scales)
    features = keras.Input((None, None, architecture.width))
    x = ConvNorm(architecture.width, 3, activation="relu", folded=True, name="rpn")(features)
    outputs = [output_layer(per_place, 0.01, "rpn_logits")(x), output_layer(4 * per_place, 0.001, "rpn_deltas")(x)]
    return keras.Model(features, outputs, name="proposer")


def score_anchors(
    rpn: keras.Model, maps: Mapping[int, Tensor], architecture: Architecture, training: bool
) -> list[Level]:
    coarsest, levels = max(maps), []
    for stride, x in {**maps, 2 * coarsest: maps[coarsest][:, ::2, ::2]}.items():
        batch, _, columns, _ = x.shape
        logits, deltas = rpn(x, training=training)
        logits, deltas = ops.reshape(logits, (batch, -1)), ops.reshape(deltas, (batch, -1, 4))
        levels.append(Level(stride, columns, architecture.anchor_scales, logits, deltas))
    return levels


def propose(levels: list[Level], width: int, height: int, architecture: Architecture) -> tuple[Tensor, Tensor]:
    """Each image's best boxes, [batch, proposals, 4], and which of them are real and not padding."""
    candidates, scores = [], []
    for level in levels:
        count = min(architecture.candidates_per_level, level.logits.shape[1])
        best, indices = ops.top_k(ops.stop_gradient(level.logits), count)
        deltas = boxes.pick(ops.stop_gradient(level.deltas), indices)
        candidates.append(boxes.decode(deltas, level.anchors(indices), DEVIATIONS))
        scores.append(best)
    groups = np.repeat(np.arange(len(levels)), [best.shape[1] for best in scores])
    found = boxes.clipped(ops.concatenate(candidates, axis=1), width, height)
    logits = ops.where(boxes.area(found) > 0, ops.concatenate(scores, axis=1), 2 * NO_BOX_LOGIT)
    kept, is_real = boxes.suppress(found, logits, groups, architecture.proposals, NMS_IOU, NO_BOX_LOGIT)
    return boxes.pick(found, kept), is_real
