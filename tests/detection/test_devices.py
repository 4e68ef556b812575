"""Run as a program, this trains on one device in float32, and on two virtual ones in mixed float16."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import tensorflow as tf

from tests.detection import small_detector
from tilt_keras.detection import task
from tilt_keras.detection.task import DetectionTask, DetectorRequest
from tilt_keras.training import devices
from tilt_keras.training.devices import Cluster
from tilt_keras.training.runs import RunFolder
from tilt_keras.training.train import train


def test_two_devices_in_mixed_precision_have_the_loss_of_one(tmp_path):
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    subprocess.run([sys.executable, __file__], cwd=tmp_path, env=environment, check=True, timeout=400)
    one, two = (RunFolder(tmp_path / name).read_metrics()[-1]["train_loss"] for name in ("float32", "mixed_float16"))
    assert two == pytest.approx(one, rel=0.02) and two != one


if __name__ == "__main__":
    patch, cpu = pytest.MonkeyPatch(), tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    small_detector.shrink(patch)
    patch.setattr(task, "splits_per_replica", lambda: 1)
    patch.setattr(task, "SHORT_RUN_VALIDATION_IMAGES", 1)
    strategies = {
        "float32": tf.distribute.get_strategy(),
        "mixed_float16": tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]),
    }
    for precision, strategy in strategies.items():
        patch.setattr(devices, "precision", lambda name=precision: name)
        train(DetectionTask, DetectorRequest(init="none", steps=1), Path(precision), Cluster(strategy))
