"""The losses of both stages, as one value per image."""

import tensorflow as tf
from keras import ops

from tilt_keras.detection.network import boxes, proposals
from tilt_keras.detection.network.proposals import Level
from tilt_keras.detection.network.roiattn import DEVIATIONS, RoIAttn
from tilt_keras.detection.training.presets import Preset
from tilt_keras.detection.training.samples import Batch
from tilt_keras.detection.training.targets import IGNORED, sample_targets
from tilt_keras.models.int8 import Tensor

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
