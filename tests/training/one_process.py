"""One process of a run: `python -m tests.training.one_process DEVICES PRECISION`, in a folder of its own."""

import signal
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from unittest import mock

import tensorflow as tf

from tests.small_networks import shrink
from tilt_keras.core.errors import TiltError
from tilt_keras.tilt import presets
from tilt_keras.tilt.presets import PRESETS, Phase
from tilt_keras.tilt.task import TiltRequest, TiltTask
from tilt_keras.training.devices import Cluster, training_cluster
from tilt_keras.training.runs import Budget
from tilt_keras.training.train import train


def main(devices, precision):
    shrink(setattr)
    presets.GRADIENT_NORM = 0.5  # so that steps are clipped
    PRESETS["default"] = replace(PRESETS["default"], phases=(Phase(0, 64),))
    PRESETS["mixed"] = replace(PRESETS["default"], phases=(Phase(0, 64), Phase(0.7, 64, int8=True)))
    if devices > 1:
        cpu = tf.config.list_physical_devices("CPU")[0]
        tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * devices)
    cluster = Cluster(tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])) if devices > 1 else training_cluster()

    def run(preset, steps):
        train(
            TiltTask,
            TiltRequest(preset=preset, budget=Budget(steps=steps), init="none", batch_size=8, size=64),
            Path(preset),
            cluster,
        )

    run("paper", 3)
    with mock.patch("tilt_keras.training.devices.precision", lambda: precision):
        run("mixed", 12)
    if not cluster.is_chief:
        interrupt_at_step(4)
    with suppress(KeyboardInterrupt):
        run("default", 12)
    try:
        run("default", 12)
        print("resumed")
        run("default", 12)
    except TiltError as error:
        print(error)


def interrupt_at_step(stop):
    learning_rate = presets.learning_rate

    def interrupting(preset, step, share_done):
        if step == stop:
            signal.raise_signal(signal.SIGINT)
        return learning_rate(preset, step, share_done)

    presets.learning_rate = interrupting


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2])
