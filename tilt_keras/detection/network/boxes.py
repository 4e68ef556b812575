"""Overlap, coding and selection of boxes, [..., 4]."""

import math
from collections.abc import Sequence

import numpy as np
import tensorflow as tf
from keras import ops

from tilt_keras.models.int8 import Tensor

LARGEST_LOG_GROWTH = math.log(1000 / 16)
# Padding has no size, and must not be divided by.
SMALLEST_SIDE = 1e-3


def area(boxes: Tensor) -> Tensor:
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def intersections(first: Tensor, second: Tensor) -> Tensor:
    """[batch, n, 4] and [batch, m, 4] to the shared area of each pair, [batch, n, m]."""
    a, b = ops.unstack(first[:, :, None], axis=-1), ops.unstack(second[:, None], axis=-1)
    width, height = (ops.relu(ops.minimum(a[i + 2], b[i + 2]) - ops.maximum(a[i], b[i])) for i in range(2))
    return width * height


def iou(first: Tensor, second: Tensor) -> Tensor:
    shared = intersections(first, second)
    return shared / ops.maximum(area(first)[:, :, None] + area(second)[:, None] - shared, SMALLEST_SIDE**2)


def encode(boxes: Tensor, references: Tensor, deviations: Sequence[float]) -> Tensor:
    """The shift of the centre, in sides of the reference, and the log of each side's growth (Girshick et al., 2014)."""
    (centre, sides), (reference_centre, reference_sides) = _centre_and_sides(boxes), _centre_and_sides(references)
    deltas = [(centre - reference_centre) / reference_sides, ops.log(sides / reference_sides)]
    return ops.concatenate(deltas, axis=-1) / np.array(deviations, np.float32)


def decode(deltas: Tensor, references: Tensor, deviations: Sequence[float]) -> Tensor:
    shift, growth = ops.split(deltas * np.array(deviations, np.float32), 2, axis=-1)
    centre, sides = _centre_and_sides(references)
    return _corners(centre + shift * sides, sides * ops.exp(ops.minimum(growth, LARGEST_LOG_GROWTH)))


def scaled(boxes: Tensor, factor: float) -> Tensor:
    centre, sides = _centre_and_sides(boxes)
    return _corners(centre, sides * factor)


def clipped(boxes: Tensor, width: int, height: int) -> Tensor:
    return ops.minimum(ops.relu(boxes), np.array([width, height] * 2, np.float32))


def pick(values: Tensor, indices: Tensor) -> Tensor:
    """[batch, n, ...] at each image's own indices, [batch, k]."""
    batch, count, *rest = values.shape
    starts = np.arange(batch, dtype=np.int32)[:, None] * count
    return ops.take(ops.reshape(values, (batch * count, *rest)), indices + starts, axis=0)


def suppress(
    boxes: Tensor, scores: Tensor, groups: np.ndarray, most: int, iou_limit: float, min_score: float
) -> tuple[Tensor, Tensor]:
    """Non-maximum suppression within each image and group, for boxes without negative coordinates.

    Returns the indices of the best survivors, [batch, most], and which of those places are filled.
    """
    indices, counts = [], []
    for image_boxes, image_scores in zip(ops.unstack(boxes), ops.unstack(scores), strict=True):
        apart = image_boxes + groups.astype(np.float32)[:, None] * (ops.max(image_boxes) + 1)
        # Keras has no NMS, and this is the form that TFLite has built in.
        kept, count = tf.raw_ops.NonMaxSuppressionV4(
            boxes=apart,
            scores=image_scores,
            max_output_size=most,
            iou_threshold=iou_limit,
            score_threshold=min_score,
            pad_to_max_output_size=True,
        )
        indices.append(kept)
        counts.append(count)
    is_kept = ops.less(np.arange(most, dtype=np.int32)[None], ops.stack(counts)[:, None])
    # The GPU's kernel may leave the padding uninitialised.
    return ops.stack(indices) * ops.cast(is_kept, "int32"), is_kept


def _centre_and_sides(boxes: Tensor) -> tuple[Tensor, Tensor]:
    low, high = ops.split(boxes, 2, axis=-1)
    return (low + high) / 2, ops.maximum(high - low, SMALLEST_SIDE)


def _corners(centre: Tensor, sides: Tensor) -> Tensor:
    return ops.concatenate([centre - sides / 2, centre + sides / 2], axis=-1)
