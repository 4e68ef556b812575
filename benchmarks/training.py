"""Training samples per second: the default preset against plain `fit` on Keras's stock MobileNetV3-Large.

Both learn from the same pipeline, at the same input size and batch, each in a fresh process, taking turns.
"""

import argparse
import multiprocessing
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

from tilt_keras.core.commands import need_train_extra

WARM_UP_STEPS = 3
TIMED_SAMPLES, A_GPUS_SAMPLES_PER_SECOND = 1000, 5000


def ours(data: Path | None, size: int, steps: int, int8: bool = False, frozen: bool = True) -> float:
    need_train_extra()
    from tilt_keras.tilt.data.photo_set import load_photo_set
    from tilt_keras.tilt.presets import PRESETS, Phase
    from tilt_keras.tilt.task import TiltRequest, TiltTask
    from tilt_keras.training.devices import training_cluster
    from tilt_keras.training.loop import batches, make_step
    from tilt_keras.training.runs import Budget
    from tilt_keras.training.task import Settings

    strategy = training_cluster().strategy
    default = PRESETS["default"]
    recipe = replace(default, phases=(Phase(0, size, int8),), frozen=default.frozen if frozen else ())
    task = TiltTask(Settings(TiltRequest(budget=Budget(steps=steps)), recipe, ""), load_photo_set(data, {}))
    task.enter_phase(0, resumed=False)
    step = make_step(strategy, task.losses, task.optimizer, task.variables, task.batch_size, task.splits)
    samples, ends = iter(batches(task.batch, 0, task.batch_size, task.batch_size)), []
    for _ in range(WARM_UP_STEPS + steps):
        float(step(samples))
        ends.append(time.perf_counter())
    return _speed(ends, task.batch_size)


def stock(data: Path | None, size: int, steps: int) -> float:
    need_train_extra()
    import keras

    from tilt_keras.tilt.data.photo_set import load_photo_set
    from tilt_keras.tilt.data.samples import TiltSamples
    from tilt_keras.tilt.presets import PRESETS
    from tilt_keras.training.loop import batches

    photos, batch_size, ends = load_photo_set(data, {}), PRESETS["default"].batch_size, []
    samples = batches(
        partial(TiltSamples.of(photos.train, photos.weights, 0).batch, size=size), 0, batch_size, batch_size
    )
    model = keras.applications.MobileNetV3Large((size, size, 3), weights=None, classes=360)
    model.compile("adam", "sparse_categorical_crossentropy")
    clock = keras.callbacks.LambdaCallback(on_train_batch_end=lambda batch, logs: ends.append(time.perf_counter()))
    labelled = samples.map(lambda pixels, tilts, _: (pixels, keras.ops.floor(tilts) % 360))
    model.fit(labelled, steps_per_epoch=WARM_UP_STEPS + steps, callbacks=[clock], verbose=0, shuffle=False)
    return _speed(ends, batch_size)


def samples_per_core(data: Path | None, size: int) -> float:
    """What the host has to make for a GPU, per second of CPU time."""
    import cv2

    from tilt_keras.tilt.data.photo_set import load_photo_set
    from tilt_keras.tilt.data.samples import TiltSamples

    cv2.setNumThreads(1)
    photos = load_photo_set(data, {})
    stream = TiltSamples.of(photos.train, photos.weights, 0)
    stream.batch(0, TIMED_SAMPLES, size)  # decodes the panoramas, which a run does once
    started = time.process_time()
    stream.batch(TIMED_SAMPLES, TIMED_SAMPLES, size)
    return TIMED_SAMPLES / (time.process_time() - started)


def _speed(ends: list[float], batch_size: int) -> float:
    return batch_size * (len(ends) - WARM_UP_STEPS) / (ends[-1] - ends[WARM_UP_STEPS - 1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="default: the built-in scenes")
    parser.add_argument("--size", type=int, default=160)
    parser.add_argument("--steps", type=int, default=12)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--variants", action="store_true", help="also with no layer frozen, and in the int8 phase")
    arguments = parser.parse_args()
    rows: dict[str, Callable[..., float]] = {
        "stock MobileNetV3-Large, fit": stock,
        "default preset": ours,
    }
    if arguments.variants:
        rows["default preset, no layer frozen"] = partial(ours, frozen=False)
        rows["default preset, int8 phase"] = partial(ours, int8=True)
    speeds: dict[str, list[float]] = {name: [] for name in rows}
    for _ in range(arguments.rounds):
        for name, measure in rows.items():
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
                speeds[name].append(fresh.submit(measure, arguments.data, arguments.size, arguments.steps).result())
    medians = [statistics.median(values) for values in speeds.values()]
    print(f"Samples per second at {arguments.size} pixels, on this computer")
    for name, speed in zip(rows, medians, strict=True):
        print(f"{name:34}{speed:6.0f}{speed / medians[0]:7.2f} ×")
    made = samples_per_core(arguments.data, arguments.size)
    print(
        f"One core makes {made:.0f}, so {A_GPUS_SAMPLES_PER_SECOND} take {A_GPUS_SAMPLES_PER_SECOND / made:.1f} cores."
    )


if __name__ == "__main__":
    main()
