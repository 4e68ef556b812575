"""From regions' features to their classes and boxes: RoI attention, the double head (Wu et al., 2020) and positional
encoding, which are the paper's sections 3.1 to 3.3."""

from functools import partial
from typing import Any

import keras
import numpy as np
from keras import ops

from tilt_keras.detection.network.architecture import Architecture
from tilt_keras.detection.network.roi_align import BINS
from tilt_keras.models.backbones import EXPANSION, bottleneck
from tilt_keras.models.conv_norm import ConvNorm, pointwise
from tilt_keras.models.int8 import Shape, Tensor

# Constants must survive an export to float16.
MASKED_LOGIT = -5e4


class RoIAttention(keras.layers.Layer):
    """External attention between the regions of each image, through d learned memory slots.

    The values start at 0, so a new block changes nothing.
    """

    def __init__(self, memory_slots: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.memory_slots = memory_slots

    def build(self, input_shape: Shape) -> None:
        length, slots = input_shape[-1], self.memory_slots
        self.keys = self.add_weight(name="memory_keys", shape=(length, slots), initializer="lecun_normal")
        self.values = self.add_weight(name="memory_values", shape=(slots, length), initializer="zeros")

    def call(self, x: Tensor, is_real: Tensor) -> Tensor:
        """`x` is [batch, regions, L]. Padding, where `is_real` is false, has no say and is left as it is."""
        logits = ops.cast(ops.matmul(x, self.keys), "float32")  # eq. 1, [batch, regions, d]
        real = ops.cast(is_real, "float32")[:, :, None]
        # Eq. 2. The L1 norm of exponentials is a softmax of their logs, which cannot divide by 0.
        over_regions = ops.log_softmax(logits + (1 - real) * MASKED_LOGIT, axis=1)
        attention = ops.softmax(over_regions, axis=2) * real
        return ops.matmul(ops.cast(attention, x.dtype), self.values) + x  # eq. 3


class PositionalEncoding(keras.layers.Layer):
    """Appends each place's column / W and row / H to a map, and projects back. It starts as the identity."""

    def build(self, input_shape: Shape) -> None:
        channels = input_shape[-1] or 0
        self.kernel = self.add_weight(name="mixing_kernel", shape=(channels + 2, channels), initializer="identity")
        self.bias = self.add_weight(name="bias", shape=(channels,), initializer="zeros")

    def call(self, x: Tensor, training: bool = False) -> Tensor:
        batch, height, width, _ = x.shape
        columns, rows = np.meshgrid(np.arange(1, width + 1) / width, np.arange(1, height + 1) / height)  # eq. 4
        places = ops.tile(ops.convert_to_tensor(np.stack([columns, rows], axis=-1)[None], x.dtype), (batch, 1, 1, 1))
        return pointwise(ops.concatenate([x, places], axis=-1), self.kernel, training) + self.bias  # eq. 5


CLASS_LOGITS, BOX_DELTAS = "class_logits", "box_deltas"


def output_layer(units: int, deviation: float, name: str) -> keras.Layer:
    initializer = keras.initializers.RandomNormal(stddev=deviation)
    return keras.layers.Dense(units, kernel_initializer=initializer, name=name, dtype="float32")


def build_classifier(architecture: Architecture, classes: int) -> keras.Model:
    """To `logits`, with the background last. As a single head, to four `deltas` per class too."""
    x = features = keras.Input((BINS * BINS * architecture.width,))
    for number in (1, 2):
        x = keras.layers.Dense(architecture.dense_units, "relu", name=f"dense{number}")(x)
    outputs = {"logits": output_layer(classes + 1, 0.01, CLASS_LOGITS)(x)}
    if not architecture.double_head:
        outputs["deltas"] = output_layer(4 * classes, 0.001, BOX_DELTAS)(x)
    return keras.Model(features, outputs, name="classifier")


def build_regressor(architecture: Architecture, classes: int) -> keras.Model:
    """To four deltas per class."""
    narrow, wide, conv = architecture.width, architecture.regression_width, partial(ConvNorm, folded=True)
    features = keras.Input((BINS, BINS, narrow))
    x = conv(wide, name="widen_conv2")(conv(narrow, 3, activation="relu", name="widen_conv1")(features))
    x = keras.layers.Add(name="widen_add")([x, conv(wide, name="widen_shortcut")(features)])
    x = keras.layers.ReLU(name="widen_relu")(x)
    for number in range(architecture.bottlenecks):
        x = bottleneck(x, f"bottleneck{number}", wide // EXPANSION, 1, conv)
    x = keras.layers.GlobalAveragePooling2D(name="pool")(x)
    regressor = keras.Model(features, output_layer(4 * classes, 0.001, BOX_DELTAS)(x), name="regressor")
    for number in range(architecture.bottlenecks):
        # No live norm holds the sum's size in check, so each block starts close to the identity.
        gamma = regressor.get_layer(f"bottleneck{number}_conv3").gamma
        gamma.assign(0.2 * gamma)
    return regressor
