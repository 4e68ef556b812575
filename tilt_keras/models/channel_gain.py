"""A fixed factor per channel."""

import keras
from keras import ops

from tilt_keras.models.int8 import Int8Layer, Int8Range, Shape, Tensor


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

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape
