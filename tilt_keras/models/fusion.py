"""Runs a chain of element-wise ops as one pass over a map, and its gradient as another.

On CPUs, training's time goes into such passes. XLA fuses them well, but its convolutions are far slower than
oneDNN's, so it gets these chains and nothing else.
"""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

Tensor = Any


def fused(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """`function(x, *constants)`, for training. Only `x` gets a gradient, and only `x` is kept for it."""
    if keras.backend.backend() != "tensorflow":
        return function

    def gradient(upstream: Tensor, x: Tensor, *constants: Any) -> Tensor:
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = function(x, *constants)
        return tape.gradient(y, x, upstream)

    forward, backward = (tf.function(f, jit_compile=True, autograph=False) for f in (function, gradient))

    def call(x: Tensor, *constants: Any) -> Tensor:
        @tf.custom_gradient
        def apply(x: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
            return forward(x, *constants), lambda upstream: backward(upstream, x, *constants)

        return apply(x)

    return call
