"""The paper's two layers: RoI attention (section 3.1) and positional encoding (section 3.3)."""

from typing import Any

import keras
import numpy as np
from keras import ops

from tilt_keras.models.int8 import Shape, Tensor
from tilt_keras.models.pointwise import pointwise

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
