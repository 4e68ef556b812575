"""The layers that scale each channel of a map: by a gate that depends on the picture, or by a fixed gain."""

from typing import Any

import keras
from keras import ops

from tilt_keras.models.conv_norm import pointwise
from tilt_keras.models.int8 import Int8Layer, Int8Range, Shape, Tensor, round_activations, round_kernel


@keras.saving.register_keras_serializable("tilt_keras")
class SqueezeExcite(Int8Layer):
    """Scales each channel by a gate between 0 and 1, computed from the means of all channels."""

    def __init__(self, hidden_units: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.hidden_units = hidden_units
        self.squeezed_range = Int8Range(name="squeezed", dtype=self.dtype_policy)
        self.hidden_range = Int8Range(name="hidden", dtype=self.dtype_policy)
        self.output_range = Int8Range(name="output", dtype=self.dtype_policy)

    def build(self, input_shape: Shape) -> None:
        channels, hidden = input_shape[-1], self.hidden_units
        self.reduce_kernel = self.add_weight(name="reduce_kernel", shape=(channels, hidden))
        self.reduce_bias = self.add_weight(name="reduce_bias", shape=(hidden,), initializer="zeros")
        self.expand_kernel = self.add_weight(name="expand_kernel", shape=(hidden, channels))
        self.expand_bias = self.add_weight(name="expand_bias", shape=(channels,), initializer="zeros")
        for layer in (self.squeezed_range, self.hidden_range, self.output_range):
            layer.build(input_shape)

    def call(self, x: Tensor, training: bool = False) -> Tensor:
        squeezed = self.squeezed_range(ops.mean(x, axis=(1, 2), keepdims=True))  # [batch, 1, 1, channels]
        hidden = self.hidden_range(ops.relu(self._dense(squeezed, self.reduce_kernel, training) + self.reduce_bias))
        # hard_sigmoid(z) is clip(z / 6 + 1 / 2, 0, 1). In int8, the range does the clipping.
        gate = self._dense(hidden, self.expand_kernel / 6, training) + (self.expand_bias / 6 + 0.5)
        gate = round_activations(gate, 0.0, 1.0) if self.int8 else ops.relu6(gate * 6) / 6
        return self.output_range(x * gate)

    def _dense(self, x: Tensor, kernel: Tensor, training: bool) -> Tensor:
        return pointwise(x, round_kernel(kernel) if self.int8 else kernel, training)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"hidden_units": self.hidden_units}


@keras.saving.register_keras_serializable("tilt_keras")
class ChannelGain(Int8Layer):
    """Sits on the first block's shortcut, so that `balance` can scale the stem's channels apart from the block's.

    Some of the stem's channels are ten times weaker than the sum that they join, and the block amplifies them. At that
    sum's scale they get a few of the 256 levels, and their rounding is the network's largest source of noise.
    """

    def build(self, input_shape: Shape) -> None:
        self.gain = self.add_weight(name="gain", shape=input_shape[-1:], initializer="ones", trainable=False)
        self.output_range = Int8Range(name="output", dtype=self.dtype_policy)
        self.output_range.build(input_shape)

    def call(self, x: Tensor, training: bool = False) -> Tensor:
        # As a convolution, each factor gets an int8 scale of its own, and so stays exact.
        scaled = x * self.gain if training else ops.depthwise_conv(x, ops.reshape(self.gain, (1, 1, -1, 1)))
        return self.output_range(scaled)
