"""Picks the devices to train on, and sets the process up for them."""

import contextlib
import ctypes
import os
import platform
import shutil
from collections.abc import Iterator
from functools import cache

import cv2
import keras
import tensorflow as tf
from absl import logging

from tilt_keras.errors import UsageError
from tilt_keras.native_logs import hidden_native_logs
from tilt_keras.training.cluster import Cluster
from tilt_keras.workers import usable_cores

CPU_SPLITS = 2
# Older NVIDIA GPUs have no tensor cores, and are slower in float16.
FIRST_FLOAT16_CAPABILITY = (7, 0)
# From glibc's malloc.h.
M_TRIM_THRESHOLD, M_MMAP_MAX, M_ARENA_MAX = -1, -4, -8
TF_CONFIG_EXAMPLE = '{"cluster": {"worker": ["a:2222", "b:2222"]}, "task": {"type": "worker", "index": 0}}'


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
