"""Which anchors or regions an image teaches with, and what each should answer."""

from typing import NamedTuple

from keras import ops

from tilt_keras.detection.network import boxes
from tilt_keras.detection.training.presets import Sampling
from tilt_keras.models.int8 import Tensor

# The class of a box that is no object to learn and no background either: a crowd, say, or padding.
IGNORED = -1
IGNORED_COVER = 0.5


class Targets(NamedTuple):
    """All are [batch, count], with positives first. `objects` are indices of the labelled boxes that they match."""

    indices: Tensor
    objects: Tensor
    is_positive: Tensor
    is_real: Tensor


def sample_targets(
    candidates: Tensor,
    is_real: Tensor,
    labelled: Tensor,
    classes: Tensor,
    sampling: Sampling,
    draws: Tensor,
    best_for_each_object: bool = False,
) -> Targets:
    """A random choice among `candidates`, [batch or 1, n, 4], made by the uniform `draws`, [batch, n].

    With `best_for_each_object`, an object's closest candidates are positive from the negative IoU on.
    """
    # Batches are padded for the most crowded image of the set, and the overlaps would take a tenth of the step.
    used = ops.max(ops.where(boxes.area(labelled) > 0, ops.arange(labelled.shape[1]), 0)) + 1
    labelled, classes = labelled[:, :used], classes[:, :used]
    is_object = ops.cast(classes != IGNORED, "float32")[:, None]
    overlaps = boxes.iou(candidates, labelled) * is_object
    objects, best = ops.argmax(overlaps, axis=2), ops.max(overlaps, axis=2)
    positive = best >= sampling.positive_iou
    if best_for_each_object:
        closest = overlaps >= ops.maximum(ops.max(overlaps, axis=1, keepdims=True), sampling.negative_iou)
        positive = positive | ops.any(closest, axis=2)
    cover = ops.max(boxes.intersections(candidates, labelled) * (1 - is_object), axis=2)
    negative = (best < sampling.negative_iou) & (cover <= IGNORED_COVER * boxes.area(candidates)) & is_real

    count = min(sampling.count, candidates.shape[1])
    ranks = ops.where(positive & is_real, 3 + draws, 0.0)
    last_taken = ops.top_k(ranks, min(sampling.positives, count))[0][:, -1:]
    ranks = ops.maximum(ops.where(ranks >= last_taken, ranks, 0.0), ops.where(negative, 1 + draws, 0.0))
    ranks, indices = ops.top_k(ranks, count)
    return Targets(indices, boxes.pick(objects, indices), ranks >= 3, ranks >= 1)
