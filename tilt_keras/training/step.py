"""One optimiser step, on one device or many."""

from collections.abc import Callable, Iterator
from typing import Any

import keras
import tensorflow as tf


def make_step(
    strategy: tf.distribute.Strategy,
    losses: Callable[[Any], tf.Tensor],
    optimizer: keras.Optimizer,
    variables: list[keras.Variable],
    global_batch: int,
    splits: int,
) -> Any:
    """A `tf.function` that takes the next batch from an iterator, trains on it and returns its mean loss.

    Each replica cuts its share into `splits` independent parts. A small network's ops are too short to spread over
    cores, but whole parts run side by side.
    """

    # Keras would sum the replicas' gradients after it has clipped them and checked them for overflow. Both must see
    # the sum, or replicas part ways and the step depends on their number. So the sum is taken here, and only here.
    getattr(optimizer, "inner_optimizer", optimizer)._all_reduce_sum_gradients = list

    def replica_step(batch: Any) -> tf.Tensor:
        part_losses, part_gradients = [], []
        for samples in _split(batch, splits):
            with tf.GradientTape(watch_accessed_variables=False) as tape:
                tape.watch([variable.value for variable in variables])
                part_losses.append(tf.reduce_sum(losses(samples)) / global_batch)
                scaled = optimizer.scale_loss(part_losses[-1])
            part_gradients.append(tape.gradient(scaled, variables))
        gradients = [tf.add_n(parts) for parts in zip(*part_gradients, strict=True)]
        if strategy.num_replicas_in_sync > 1:
            gradients = tf.distribute.get_replica_context().all_reduce("SUM", gradients)
        optimizer.apply(gradients, variables)
        return tf.add_n(part_losses)

    def step(batches: Iterator[Any]) -> tf.Tensor:
        return strategy.reduce("SUM", strategy.run(replica_step, (next(batches),)), axis=None)

    return tf.function(step, autograph=False)


def _split(batch: Any, splits: int) -> list[Any]:
    count = tf.nest.flatten(batch)[0].shape[0]
    sizes = [(count + part) // splits for part in range(splits) if count + part >= splits]
    parts = zip(*(tf.split(tensor, sizes) for tensor in tf.nest.flatten(batch)), strict=True)
    return [tf.nest.pack_sequence_as(batch, list(part)) for part in parts]
