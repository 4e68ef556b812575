"""Convolution, batch norm and activation as one layer, with the norm either live or folded into the kernel, and its
operations in the forms that train and convert fastest."""

import math
from typing import Any, Literal

import keras
import tensorflow as tf
from keras import ops

from tilt_keras.models.int8 import Int8Layer, Int8Range, Shape, Tensor, fused, round_activations, round_kernel

Activation = Literal["linear", "relu", "hard_swish"]

EPSILON = 1e-5
MOMENTUM = 0.9
HARD_SWISH_CEILING = 16.0

FAST_WIDTH = 3
ROOT_6 = math.sqrt(6)


@keras.saving.register_keras_serializable("tilt_keras")
class ConvNorm(Int8Layer):
    """activation(batch_norm(convolution(x))).

    Args:
        filters: Output channels, or None for a depthwise convolution.
        folded: Train with the norm's statistics frozen and folded into the kernel. Otherwise they are live while
            training. The weights are the same in both modes, and inference always folds.
        bounded: Put a ceiling on the activation, so that 8 bits resolve it.
        symmetric_padding: Pad strided convolutions on both sides, as PyTorch does. It costs a copy of the map.
    """

    def __init__(
        self,
        filters: int | None,
        kernel_size: int = 1,
        stride: int = 1,
        activation: Activation = "linear",
        folded: bool = False,
        bounded: bool = False,
        symmetric_padding: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.filters = filters
        self.kernel_size = kernel_size
        self.stride = stride
        self.activation = activation
        self.folded = folded
        self.bounded = bounded
        self.symmetric_padding = symmetric_padding
        self.output_range = Int8Range(name="output", dtype=self.dtype_policy)

    def build(self, input_shape: Shape) -> None:
        size, inputs = self.kernel_size, input_shape[-1]
        # A depthwise kernel is stored as [size, size, 1, channels], so that the last axis is always the output.
        shape = (size, size, inputs, self.filters) if self.filters else (size, size, 1, inputs)
        gain = 1.0 if self.activation == "linear" else 2.0
        self.kernel = self.add_weight(name="kernel", shape=shape, initializer=keras.initializers.VarianceScaling(gain))
        self.gamma = self.add_weight(name="gamma", shape=shape[-1:], initializer="ones")
        self.beta = self.add_weight(name="beta", shape=shape[-1:], initializer="zeros")
        statistic = {"shape": shape[-1:], "trainable": False, "autocast": False}
        self.mean = self.add_weight(name="mean", initializer="zeros", **statistic)
        self.variance = self.add_weight(name="variance", initializer="ones", **statistic)
        self.output_range.build(self.compute_output_shape(input_shape))

    def call(self, x: Tensor, training: bool = False) -> Tensor:
        if training and self.filters and self.kernel_size == self.stride == 1:
            # On CPUs, a matrix product and its gradients are faster than a 1 × 1 convolution's.
            rows = self._apply(ops.reshape(x, (-1, x.shape[-1])), training)
            return ops.reshape(rows, (*ops.shape(x)[:-1], self.filters))
        return self._apply(x, training)

    def _apply(self, x: Tensor, training: bool) -> Tensor:
        if training and not self.folded:
            x = self._normalize(self._convolve(x, self.kernel, training))
            return self.output_range(self._activate(x, training))
        kernel, bias = self.folded_weights()
        if self.int8:
            kernel = round_kernel(kernel)
            if self.activation == "hard_swish":
                x = ops.add(self._convolve(x, kernel / ROOT_6, training), bias / ROOT_6)
                function = fused_rounded_hard_swish if training else rounded_hard_swish
                return function(x, self.output_range.bounds[0], self.output_range.bounds[1])
        return self.output_range(self._activate(ops.add(self._convolve(x, kernel, training), bias), training))

    def folded_weights(self) -> tuple[Tensor, Tensor]:
        """The kernel and bias of the one convolution that equals this one followed by its norm."""
        scale = self.gamma * ops.cast(ops.rsqrt(self.variance + EPSILON), self.compute_dtype)
        return self.kernel * scale, self.beta - ops.cast(self.mean, self.compute_dtype) * scale

    def _convolve(self, x: Tensor, kernel: Tensor, training: bool) -> Tensor:
        if len(x.shape) == 2:
            return ops.matmul(x, ops.reshape(kernel, (-1, self.filters)))
        padding = "same"
        if self.symmetric_padding and self.stride > 1 and self.kernel_size > 1:
            margin = (self.kernel_size // 2,) * 2
            x, padding = ops.pad(x, ((0, 0), margin, margin, (0, 0))), "valid"
        if self.filters:
            return ops.conv(x, kernel, self.stride, padding)
        return depthwise_conv(x, ops.reshape(kernel, (*kernel.shape[:2], -1, 1)), self.stride, padding, training)

    def _normalize(self, x: Tensor) -> Tensor:
        x = ops.cast(x, "float32")
        # Over the global batch, so that a run learns the same on any number of devices.
        mean, variance = ops.moments(x, list(range(len(x.shape) - 1)), synchronized=tf.distribute.has_strategy())
        self.mean.assign(MOMENTUM * self.mean + (1 - MOMENTUM) * mean)
        self.variance.assign(MOMENTUM * self.variance + (1 - MOMENTUM) * variance)
        gamma, beta = ops.cast(self.gamma, "float32"), ops.cast(self.beta, "float32")
        return ops.cast(ops.batch_normalization(x, mean, variance, -1, beta, gamma, EPSILON), self.compute_dtype)

    def _activate(self, x: Tensor, training: bool) -> Tensor:
        if self.activation == "relu":
            return ops.relu6(x) if self.bounded else ops.relu(x)
        if self.activation == "hard_swish":
            function = fused_hard_swish if training else hard_swish
            return function(x, HARD_SWISH_CEILING if self.bounded else None)
        return x

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        batch, *sides, channels = input_shape
        return (batch, *(side and -(-side // self.stride) for side in sides), self.filters or channels)

    def get_config(self) -> dict[str, Any]:
        names = ("filters", "kernel_size", "stride", "activation", "folded", "bounded", "symmetric_padding")
        return super().get_config() | {name: getattr(self, name) for name in names}


def pointwise(x: Tensor, matrix: Tensor, training: bool) -> Tensor:
    """[batch, height, width, inputs] times [inputs, outputs].

    CPUs train faster on a matrix product. TFLite's delegates prefer a 1 × 1 convolution.
    """
    if not training:
        return ops.conv(x, ops.reshape(matrix, (1, 1, *matrix.shape)))
    rows = ops.matmul(ops.reshape(x, (-1, x.shape[-1])), matrix)
    return ops.reshape(rows, (*ops.shape(x)[:-1], matrix.shape[-1]))


def depthwise_conv(x: Tensor, kernel: Tensor, stride: int, padding: str, training: bool) -> Tensor:
    """`keras.ops.depthwise_conv`. In training, a wide kernel's gradient is computed in narrow strips.

    oneDNN's fast routine takes kernels up to 3 wide. Wider ones fall back to one matrix product per channel, which
    takes half of MobileNetV3's whole training step.
    """
    size, _, channels, _ = kernel.shape
    if not training or size <= FAST_WIDTH:
        return ops.depthwise_conv(x, kernel, stride, padding)

    strides = [1, stride, stride, 1]

    @tf.custom_gradient
    def forward(x: Tensor, kernel: Tensor) -> tuple[Tensor, Tensor]:
        def backward(upstream: Tensor) -> tuple[Tensor, Tensor]:
            padded = x
            if padding == "same":
                margins = [size - 1 - (side - 1) % stride for side in ops.shape(x)[1:3]]
                padded = tf.pad(x, [(0, 0), *((margin // 2, margin - margin // 2) for margin in margins), (0, 0)])
            strips = []
            for left in range(0, size, FAST_WIDTH):
                width = min(FAST_WIDTH, size - left)
                seen = padded[:, :, left : (left + width - size) or None]
                shape = (size, width, channels, 1)
                strips.append(tf.nn.depthwise_conv2d_backprop_filter(seen, shape, upstream, strides, "VALID"))
            to_input = tf.nn.depthwise_conv2d_backprop_input(tf.shape(x), kernel, upstream, strides, padding.upper())
            return to_input, tf.concat(strips, axis=1)

        return ops.depthwise_conv(x, kernel, stride, padding), backward

    return forward(x, kernel)


def hard_swish(x: Tensor, ceiling: float | None = None) -> Tensor:
    """x · relu6(x + 3) / 6 (Howard et al., 2019), in the spelling that the TFLite converter fuses into one op."""
    if ceiling is not None:
        x = ops.minimum(x, ceiling)
    return x * ops.relu6(x + 3) * (1 / 6)


def hard_swish_int8(x_over_root_6: Tensor, highest: Tensor) -> Tensor:
    """Hard-swish as one int8 ADD and one MUL, because XNNPACK does not take an int8 HARD_SWISH.

    With w = x / √6, the function is w · clip(w + 3 / √6, 0, √6). The caller folds 1 / √6 into its kernel, and the
    8-bit ranges do the clipping. Inputs below -3 all give 0, so no levels are spent on them.
    """
    w = round_activations(x_over_root_6, -3 / ROOT_6, ops.maximum(highest, 3.0) / ROOT_6)
    return w * round_activations(w + 3 / ROOT_6, 0.0, ROOT_6)


def rounded_hard_swish(x_over_root_6: Tensor, lowest: Tensor, highest: Tensor) -> Tensor:
    """`hard_swish_int8`, rounded to its output's range."""
    return round_activations(hard_swish_int8(x_over_root_6, highest), lowest, highest)


fused_hard_swish, fused_rounded_hard_swish = fused(hard_swish), fused(rounded_hard_swish)
