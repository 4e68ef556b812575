"""Which anchors or regions an image teaches with, and what each should answer."""

from typing import NamedTuple

from keras import ops

from tilt_keras.detection.network import boxes
from tilt_keras.detection.training.presets import Sampling
from tilt_keras.models.int8 import Tensor

# The class of a box that is no object to learn and no background either: a crowd, say, or padding.
IGNORED = -1
IGNORED_COVER = 0.5
BOXES_AT_ONCE = 64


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
    best, objects, is_closest, cover = _matches(candidates, labelled, classes, sampling.negative_iou)
    positive = (best >= sampling.positive_iou) | (is_closest & best_for_each_object)
    negative = (best < sampling.negative_iou) & (cover <= IGNORED_COVER * boxes.area(candidates)) & is_real

    count = min(sampling.count, candidates.shape[1])
    ranks = ops.where(positive & is_real, 3 + draws, 0.0)
    last_taken = ops.top_k(ranks, min(sampling.positives, count))[0][:, -1:]
    ranks = ops.maximum(ops.where(ranks >= last_taken, ranks, 0.0), ops.where(negative, 1 + draws, 0.0))
    ranks, indices = ops.top_k(ranks, count)
    return Targets(indices, boxes.pick(objects, indices), ranks >= 3, ranks >= 1)


def _matches(candidates: Tensor, labelled: Tensor, classes: Tensor, lowest_iou: float) -> tuple[Tensor, ...]:
    """For each candidate: its best IoU with an object, which object that is, whether it is any object's closest, and
    the most area that it shares with an ignored box.

    Boxes go in chunks, so that a shoal takes no more memory than a few fish, and the batch's padding is skipped.
    """
    used = ops.max(ops.where(boxes.area(labelled) > 0, ops.arange(labelled.shape[1]), 0)) + 1

    def with_chunk(first: Tensor, best: Tensor, objects: Tensor, is_closest: Tensor, cover: Tensor) -> tuple:
        chunk = slice(first, ops.minimum(first + BOXES_AT_ONCE, used))
        is_object = ops.cast(classes[:, chunk] != IGNORED, "float32")[:, None]
        overlaps = boxes.iou(candidates, labelled[:, chunk]) * is_object
        highest, closest = ops.max(overlaps, axis=2), ops.max(overlaps, axis=1, keepdims=True)
        return (
            first + BOXES_AT_ONCE,
            ops.maximum(best, highest),
            ops.where(highest > best, first + ops.argmax(overlaps, axis=2), objects),
            is_closest | ops.any(overlaps >= ops.maximum(closest, lowest_iou), axis=2),
            ops.maximum(cover, ops.max(boxes.intersections(candidates, labelled[:, chunk]) * (1 - is_object), axis=2)),
        )

    start = (
        ops.zeros((labelled.shape[0], candidates.shape[1]), kind) for kind in ("float32", "int32", "bool", "float32")
    )
    return tuple(ops.while_loop(lambda first, *_: first < used, with_chunk, (0, *start))[1:])
