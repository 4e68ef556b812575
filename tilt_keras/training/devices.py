"""The devices and processes that train one run together. Alone, a process is its own chief."""

import contextlib
import ctypes
import json
import os
import platform
import shutil
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, TypeVar

import cv2
import keras
import numpy as np
import tensorflow as tf
from absl import logging

from tilt_keras.core.errors import TiltError, UsageError
from tilt_keras.core.native_logs import hidden_native_logs
from tilt_keras.core.workers import usable_cores

Result = TypeVar("Result")

CPU_SPLITS = 2
# Older NVIDIA GPUs have no tensor cores, and are slower in float16.
FIRST_FLOAT16_CAPABILITY = (7, 0)
# From glibc's malloc.h.
M_TRIM_THRESHOLD, M_MMAP_MAX, M_ARENA_MAX = -1, -4, -8
TF_CONFIG_EXAMPLE = '{"cluster": {"worker": ["a:2222", "b:2222"]}, "task": {"type": "worker", "index": 0}}'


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


@cache
def training_cluster() -> Cluster:
    """All local GPUs or else the CPU, on every machine that TF_CONFIG names. Call it before TensorFlow's first op."""
    cv2.setNumThreads(1)  # tf.data already runs batches side by side
    gpus = tf.config.list_physical_devices("GPU")
    if gpus:
        devices = f"{len(gpus)} × {tf.config.experimental.get_device_details(gpus[0]).get('device_name', 'GPU')}"
    else:
        _tune_for_the_cpu()
        hint = '; to use the NVIDIA GPU, pip install ".[gpu]"' if shutil.which("nvidia-smi") else ""
        devices = f"the CPU ({usable_cores()} cores, no GPU found{hint})"
    if (workers := _workers()) > 1:
        logging.info("Waiting for all %d workers of TF_CONFIG.", workers)
        with hidden_native_logs():
            return Cluster(tf.distribute.MultiWorkerMirroredStrategy(), f"{devices}, as one of {workers} workers")
    return Cluster(tf.distribute.MirroredStrategy() if len(gpus) > 1 else tf.distribute.get_strategy(), devices)


def precision() -> str:
    """The Keras dtype policy that this machine trains fastest in."""
    details = map(tf.config.experimental.get_device_details, tf.config.list_physical_devices("GPU"))
    oldest = min((gpu.get("compute_capability", (0, 0)) for gpu in details), default=(0, 0))
    return "mixed_float16" if oldest >= FIRST_FLOAT16_CAPABILITY else "float32"


@contextlib.contextmanager
def building_for(cluster: Cluster) -> Iterator[None]:
    """Layers made inside have their weights on every device, and compute in `precision()`."""
    earlier = keras.config.dtype_policy()
    keras.config.set_dtype_policy(cluster.from_chief(precision))
    try:
        with cluster.strategy.scope():
            yield
    finally:
        keras.config.set_dtype_policy(earlier)


def splits_per_replica() -> int:
    """See `make_step`."""
    return 1 if tf.config.list_physical_devices("GPU") else CPU_SPLITS


def _workers() -> int:
    if not os.environ.get("TF_CONFIG", "").strip():
        os.environ.pop("TF_CONFIG", None)  # TensorFlow fails on an empty one
        return 1
    try:
        resolver = tf.distribute.cluster_resolver.TFConfigClusterResolver()
        spec = resolver.cluster_spec()
        if spec.jobs:
            spec.task_address(resolver.task_type, resolver.task_id)
    except (ValueError, TypeError, AttributeError) as error:
        raise UsageError(f"TF_CONFIG is not usable ({error}). It should look like {TF_CONFIG_EXAMPLE}") from error
    if others := set(spec.jobs) - {"chief", "worker"}:
        raise UsageError(f"TF_CONFIG has the job {min(others)}. Only worker and chief take part in training.")
    return sum(map(spec.num_tasks, spec.jobs))


def _tune_for_the_cpu() -> None:
    with contextlib.suppress(RuntimeError):  # the calling program has started TensorFlow, and its threads stand
        tf.config.threading.set_intra_op_parallelism_threads(max(1, usable_cores() // CPU_SPLITS))
    # glibc hands every large map back to the kernel when it is freed, and each step then pays for new pages.
    if platform.libc_ver()[0] == "glibc":
        for option, value in ((M_TRIM_THRESHOLD, 2**30), (M_MMAP_MAX, 0), (M_ARENA_MAX, 1)):
            ctypes.CDLL(None).mallopt(option, value)
