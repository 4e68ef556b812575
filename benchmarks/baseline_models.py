"""The .tflite files that the shipped model is timed against. Their weights are random, as latency ignores them."""

import tempfile
from collections.abc import Callable
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from tilt_keras.core.files import replacing
from tilt_keras.core.native_logs import hidden_native_logs
from tilt_keras.models.tilt_network import build_tilt_network
from tilt_keras.tilt.data.scenes import render_scene
from tilt_keras.tilt.estimator import centre_square
from tilt_keras.tilt.export import convert
from tilt_keras.tilt.presets import PRESETS

FOLDER = Path("exports", "baselines")


def stock_mobilenet(size: int, int8: bool) -> Path:
    """Keras's MobileNetV3-Large, through the converter's plain float or full-integer path."""
    return _cached(f"mobilenet_v3_{size}_{'int8' if int8 else 'fp32'}.tflite", lambda: _convert_stock(size, int8))


def paper_model() -> Path:
    """SA-MobileNet as the paper describes it, in float32."""

    def make() -> bytes:
        preset = PRESETS["paper"]
        network = build_tilt_network(preset.architecture, preset.phases[-1].size, batch=1)
        for weight in network.weights:
            if weight.name == "alpha":
                weight.assign(0.5)  # at 0, a converter may drop the module
        return convert(network, "float32", temperature=1.0)

    return _cached("sa_mobilenet_paper_fp32.tflite", make)


def _cached(name: str, make: Callable[[], bytes]) -> Path:
    if not (FOLDER / name).exists():
        with hidden_native_logs(), replacing(FOLDER / name) as partial:
            partial.write_bytes(make())
    return FOLDER / name


def _convert_stock(size: int, int8: bool) -> bytes:
    rng = np.random.default_rng(0)
    pictures = np.stack([centre_square(render_scene(rng), size) for _ in range(4)]).astype(np.float32)
    model = keras.applications.MobileNetV3Large((size, size, 3), weights=None)
    # Untrained statistics let the activations die out, and XNNPACK refuses the resulting int8 scales.
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
    model(pictures, training=True)
    with tempfile.TemporaryDirectory() as folder:
        model.export(folder, input_signature=[tf.TensorSpec((1, size, size, 3))], verbose=False)
        converter = tf.lite.TFLiteConverter.from_saved_model(folder)
        if int8:
            converter.optimizations = [tf.lite.Optimize.DEFAULT]
            converter.representative_dataset = lambda: ([picture[None]] for picture in pictures)
        return converter.convert()
