"""Simulated 8-bit arithmetic, shared by quantization-aware training and the full-integer export.

An `Int8Range` sits on every tensor that the int8 file stores in 8 bits. The TFLite converter takes the file's
ranges from them, and leaves the tensors without one in float. Those are the input's mask, the softmaxes and the
attention's products, which XNNPACK does not take in int8. Plain post-training quantization loses much precision here.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops

Tensor = Any
Shape = tuple[int | None, ...]

KEPT_PER_BATCH = 20_000
TRIED_SHRINKS = np.linspace(1, 0.3, 15)
# Clipping's squared error counts for less than rounding's: it hits rare large responses, while rounding hits the many
# channels that work in hard-swish's shallow dip. Training can also adapt to a clip, and not to noise.
CLIPPING_WEIGHT = 0.15
# XNNPACK refuses an op whose tensors' scales are too far apart, as they would be around an α of 0.
NARROWEST = 0.25
HEADROOM = 1.3


class Int8Layer(keras.layers.Layer):
    """A layer that computes in float until `set_int8` switches it. Most keep their input's shape."""

    int8 = False

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape


@keras.saving.register_keras_serializable("tilt_keras")
class Int8Range(Int8Layer):
    """In int8 mode, clips its input to a calibrated range and rounds it to 256 levels.

    `keeps_peaks` asks calibration for room above the largest value, where the peak is the answer.
    """

    observer: Callable[[Tensor], None] | None = None

    def __init__(self, keeps_peaks: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.keeps_peaks = keeps_peaks

    def build(self, input_shape: Shape) -> None:
        self.bounds = self.add_weight(name="bounds", shape=(2,), initializer="zeros", trainable=False, autocast=False)

    def call(self, x: Tensor, training: bool = False) -> Tensor:
        if self.observer is not None:
            self.observer(x)
        if not self.int8:
            return x
        return (_fused_rounding if training else round_activations)(x, self.bounds[0], self.bounds[1])

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"keeps_peaks": self.keeps_peaks}


def round_activations(x: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """Clips to [low, high] and rounds to 256 levels. The gradient passes straight through inside the range."""
    rounded = keras.quantizers.fake_quant_with_min_max_vars(ops.cast(x, "float32"), low, high)
    return ops.cast(rounded, x.dtype)


def fused(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """`function(x, *constants)` as one pass over the map, and its gradient for `x` as another.

    On CPUs, training's time goes into such passes. XLA fuses element-wise ops well, but its convolutions are far slower
    than oneDNN's, so it gets these chains and nothing else.
    """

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


_fused_rounding = fused(round_activations)


def round_kernel(kernel: Tensor) -> Tensor:
    """Rounds as TFLite does: to 255 symmetric levels, with one scale per output channel."""
    input_axes = list(range(len(kernel.shape) - 1))
    exact = ops.cast(kernel, "float32")
    step = ops.maximum(ops.max(ops.abs(exact), axis=input_axes, keepdims=True), 1e-12) / 127
    return kernel + ops.stop_gradient(ops.cast(ops.round(exact / step) * step - exact, kernel.dtype))


def sublayers(model: keras.Layer) -> list[keras.Layer]:
    """The model and every layer inside it, at any depth."""
    return model._flatten_layers()


def set_int8(model: keras.Layer, enabled: bool) -> None:
    """Switches the arithmetic of a whole model. Functions traced before the switch keep the old one."""
    for layer in sublayers(model):
        if isinstance(layer, Int8Layer):
            layer.int8 = enabled


def ranges_of(model: keras.Layer) -> dict[str, Int8Range]:
    """A model's ranges by name, such as `stem/output`."""
    ranges = (layer for layer in sublayers(model) if isinstance(layer, Int8Range))
    return {layer.bounds.path.removesuffix("/bounds"): layer for layer in ranges}


def observe_ranges(model: keras.Model, batches: Iterable[np.ndarray]) -> Iterator[tuple[str, np.ndarray]]:
    """Runs the model on each batch, and yields the name of every range with the values that reached it."""
    ranges = ranges_of(model)
    for batch in batches:
        seen: list[tuple[str, np.ndarray]] = []
        try:
            for name, layer in ranges.items():
                layer.observer = lambda x, name=name, seen=seen: seen.append((name, ops.convert_to_numpy(x)))
            model(batch.astype(np.float32))
        finally:
            for layer in ranges.values():
                layer.observer = None
        yield from seen


def calibrate_ranges(model: keras.Model, batches: Iterable[np.ndarray]) -> None:
    """Gives each range the bounds at which rounding and clipping together do the least harm."""
    rng = np.random.default_rng(0)
    kept, extremes = defaultdict(list), defaultdict(list)
    for name, values in observe_ranges(model, batches):
        kept[name].append(rng.choice(values.ravel(), KEPT_PER_BATCH))
        extremes[name].append((values.min(), values.max()))
    for name, layer in ranges_of(model).items():
        lows, highs = np.transpose(extremes[name])
        low, high = min(np.quantile(lows, 0.25), 0), max(np.quantile(highs, 0.75), NARROWEST)
        if layer.keeps_peaks:
            layer.bounds.assign((low, max(HEADROOM * highs.max(), highs.max() + NARROWEST, NARROWEST)))
        else:
            layer.bounds.assign(best_bounds(np.concatenate(kept[name]), float(low), float(high)))


def best_bounds(values: np.ndarray, low: float, high: float) -> tuple[float, float]:
    """The part of [low, high] with the least squared error. A short side, such as hard-swish's dip, is left whole."""
    reach = max(-low, high)
    candidates = [(max(low, -reach * shrink), min(high, reach * shrink)) for shrink in TRIED_SHRINKS]
    nonzero_share = np.count_nonzero(values) / len(values)

    def harm(bounds: tuple[float, float]) -> float:
        rounding = nonzero_share * ((bounds[1] - bounds[0]) / 255) ** 2 / 12
        return rounding + CLIPPING_WEIGHT * float(np.mean(np.square(values - values.clip(*bounds))))

    return min(candidates, key=harm)
