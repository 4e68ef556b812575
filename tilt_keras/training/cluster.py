"""The processes that train one run together, and how they stay of one mind. Alone, a process is its own chief."""

import json
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import keras
import numpy as np
import tensorflow as tf

from tilt_keras.errors import TiltError

Result = TypeVar("Result")


class Cluster:
    """Every process must make the same calls in the same order. Only the chief reads or writes the run's folder."""

    def __init__(self, strategy: tf.distribute.Strategy, description: str = "") -> None:
        self.strategy, self.description = strategy, description
        self._local_replicas = len(strategy.extended.worker_devices) if strategy.num_replicas_in_sync > 1 else 1
        self.processes = strategy.num_replicas_in_sync // self._local_replicas
        self.is_chief = self.processes == 1 or strategy.extended.should_checkpoint
        self._reduce = tf.function(
            lambda values: strategy.reduce("SUM", strategy.run(tf.identity, (values,)), axis=None),
            [tf.TensorSpec((None,), tf.float64)],
            autograph=False,
        )

    def shareable(self, batch_size: int) -> int:
        """The smallest batch from this size up that the devices can share equally."""
        return batch_size + -batch_size % self.strategy.num_replicas_in_sync

    def total(self, values: Sequence[float] | np.ndarray) -> np.ndarray:
        """The sum of every process's values."""
        array = np.asarray(values, np.float64)
        try:
            return array if self.processes == 1 else self._reduce(array).numpy() / self._local_replicas
        except tf.errors.OpError as error:
            raise lost_contact() from error

    def together(self, work: Callable[[], Result]) -> Result:
        """Does the work here. If it fails in any process it raises in all, so that none waits for ever."""
        try:
            result = work()
        except BaseException:
            self.total([1])
            raise
        if self.total([0])[0]:
            raise TiltError("Another worker could not go on. Its output says why.")
        return result

    def from_chief(self, work: Callable[[], Any]) -> Any:
        """The result of work that only the chief does, as it reads after a trip through JSON."""
        text = np.frombuffer(self.together(lambda: json.dumps(work()).encode() if self.is_chief else b""), np.uint8)
        length = round(self.total([len(text)])[0])
        return json.loads(self.total(text if self.is_chief else np.zeros(length)).round().astype(np.uint8).tobytes())

    def copy_from_chief(self, variables: Sequence[keras.Variable]) -> None:
        if self.processes == 1:
            return
        arrays = [variable.numpy() for variable in variables]
        flat = np.concatenate([np.ravel(array) for array in arrays], dtype=np.float64)
        flat = self.total(flat if self.is_chief else np.zeros_like(flat))
        for variable, part in zip(variables, np.split(flat, np.cumsum([a.size for a in arrays[:-1]])), strict=True):
            variable.assign(part.reshape(variable.shape).astype(variable.dtype))


def lost_contact() -> TiltError:
    return TiltError("Lost contact with another worker. Start them all again with the same command to resume.")
