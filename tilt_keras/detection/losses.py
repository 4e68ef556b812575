"""Which anchors and regions an image teaches with, what each should answer, and the losses of both stages."""

from typing import NamedTuple

import tensorflow as tf
from keras import ops

from tilt_keras.detection.network import boxes, proposals
from tilt_keras.detection.network.proposals import Level
from tilt_keras.detection.network.roiattn import DEVIATIONS, RoIAttn
from tilt_keras.detection.presets import Preset, Sampling
from tilt_keras.detection.samples import IGNORED, Batch
from tilt_keras.models.int8 import Tensor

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


CLASS_WEIGHT = 2.0


def detection_losses(network: RoIAttn, batch: Batch, recipe: Preset) -> Tensor:
    maps, levels, regions, is_real = network.first_stage(ops.cast(batch.pixels, "float32"), training=True)
    # The labelled boxes are regions too, so that the heads learn before the RPN has.
    regions = ops.concatenate([batch.boxes, regions], axis=1)
    is_real = ops.concatenate([batch.classes != IGNORED, is_real], axis=1)
    return _rpn_losses(levels, batch, recipe) + _head_losses(network, maps, regions, is_real, batch, recipe)


def _rpn_losses(levels: list[Level], batch: Batch, recipe: Preset) -> Tensor:
    anchors = ops.concatenate([level.anchors(ops.arange(level.logits.shape[1])) for level in levels])
    draws = _draws(batch.seeds, anchors.shape[0])
    targets = sample_targets(
        anchors[None], True, batch.boxes, batch.classes, recipe.anchors, draws, best_for_each_object=True
    )
    logits = boxes.pick(ops.concatenate([level.logits for level in levels], axis=1), targets.indices)
    deltas = boxes.pick(ops.concatenate([level.deltas for level in levels], axis=1), targets.indices)
    chosen = ops.take(anchors, targets.indices, axis=0)
    wanted = boxes.encode(boxes.pick(batch.boxes, targets.objects), chosen, proposals.DEVIATIONS)
    objectness = ops.binary_crossentropy(ops.cast(targets.is_positive, "float32"), logits, from_logits=True)
    placing = ops.sum(ops.abs(deltas - wanted), axis=-1)
    return (_total(objectness, targets.is_real) + _total(placing, targets.is_positive)) / recipe.anchors.count


def _head_losses(
    network: RoIAttn, maps: dict[int, Tensor], regions: Tensor, is_real: Tensor, batch: Batch, recipe: Preset
) -> Tensor:
    draws = _draws(batch.seeds + 1, regions.shape[1])
    targets = sample_targets(regions, is_real, batch.boxes, batch.classes, recipe.regions, draws)
    regions = boxes.pick(regions, targets.indices)
    first = ops.maximum(ops.max(ops.count_nonzero(targets.is_positive, axis=1)), 1)
    logits, deltas = network.second_stage(maps, regions, targets.is_real, first, training=True)

    classes = ops.where(targets.is_positive, boxes.pick(batch.classes, targets.objects), network.classes)
    naming = ops.sparse_categorical_crossentropy(classes, logits, from_logits=True)
    deltas = ops.sum(deltas * ops.one_hot(classes[:, :first], network.classes, dtype="float32")[..., None], axis=2)
    wanted = boxes.encode(boxes.pick(batch.boxes, targets.objects[:, :first]), regions[:, :first], DEVIATIONS)
    placing = _total(ops.sum(smooth_l1(deltas - wanted, recipe.box_beta), axis=-1), targets.is_positive[:, :first])
    return (CLASS_WEIGHT * _total(naming, targets.is_real) + recipe.box_weight * placing) / recipe.regions.count


def smooth_l1(errors: Tensor, beta: float) -> Tensor:
    sizes = ops.abs(errors)
    return ops.where(sizes < beta, 0.5 * ops.square(sizes) / beta, sizes - 0.5 * beta)


def _total(losses: Tensor, counts: Tensor) -> Tensor:
    return ops.sum(losses * ops.cast(counts, "float32"), axis=1)


def _draws(seeds: Tensor, count: int) -> Tensor:
    """Each image has its own seed, so its loss is the same in any batch and on any number of devices."""
    return ops.stack([tf.random.stateless_uniform((count,), seed) for seed in ops.unstack(seeds)])
