"""SA-MobileNet and its baselines, from pixels to one logit per degree."""

from dataclasses import dataclass, field
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from tilt_keras.angles import BINS, from_logits
from tilt_keras.models.attention import pixel_centres
from tilt_keras.models.backbones import BACKBONES, LAST_STRIDE, Attention, BackboneOptions
from tilt_keras.models.conv_norm import ROOT_6, hard_swish, hard_swish_int8, pointwise
from tilt_keras.models.imagenet import PIXEL_DEVIATION, PIXEL_MEAN
from tilt_keras.models.int8 import Int8Layer, Int8Range, Shape, Tensor, round_activations, round_kernel

BELL_SIGMA_DEG = 8.0
NORMALISED_RANGE = (-2.118, 2.64)


@dataclass(frozen=True, kw_only=True)
class Architecture(BackboneOptions):
    """A backbone, and the options of `AngleHead`. The defaults are the paper's SA-MobileNet."""

    attention: Attention | None = field(default_factory=Attention)
    head_units: int = 720
    harmonics: int = 0
    regression: bool = False


@keras.saving.register_keras_serializable("tilt_keras")
class DiscInput(Int8Layer):
    """Normalises RGB pixels of 0 to 255 and zeroes all but the centre disc, whose outline is the same at any angle."""

    def call(self, pixels: Tensor) -> Tensor:
        _, height, width, _ = ops.shape(pixels)
        radius = ops.norm(pixel_centres(height, width), axis=-1, keepdims=True)
        # The rim fades over one pixel, and ends half a pixel inside the square.
        disc = ops.clip((1 - radius) * ops.cast(width, "float32") / 2 - 0.5, 0, 1)
        # A row of the picture is one long axis. CPUs are ten times slower along an axis of three colours.
        rows = ops.reshape(pixels, (-1, 1, height, 3 * width))
        scale, shift = (ops.tile(part, (width,)) for part in (1 / PIXEL_DEVIATION, PIXEL_MEAN / PIXEL_DEVIATION))
        rows = rows * scale - shift
        if self.int8:
            rows = round_activations(rows, *NORMALISED_RANGE)  # so the file holds the disc in 8 bits
        rows = rows * ops.reshape(ops.repeat(disc, 3, axis=-1), (1, 1, height, 3 * width))
        return ops.reshape(rows, (-1, height, width, 3))


def build_tilt_network(architecture: Architecture, size: int | None = None, batch: int | None = None) -> keras.Model:
    """A network with random weights from square RGB pictures of 0 to 255 to [batch, 360] logits.

    The weights do not depend on `size`, which may be left open.
    """
    pixels = keras.Input((size, size, 3), batch_size=batch, name="pixels")
    x = Int8Range(name="input")(DiscInput(name="disc", dtype="float32")(pixels))
    x = BACKBONES[architecture.backbone](x, architecture)[LAST_STRIDE]
    head = AngleHead(
        architecture.head_units, architecture.harmonics, architecture.regression, name="head", dtype="float32"
    )
    return keras.Model(pixels, head(x), name="sa_mobilenet")


@keras.saving.register_keras_serializable("tilt_keras")
class AngleHead(Int8Layer):
    """Averages the last map, then applies a hidden layer and an output layer with one logit per degree.

    Args:
        units: The hidden layer's width, or 0 for none.
        harmonics: The output layer learns this many Fourier coefficients of the logits around the circle, so that
            every sample teaches every angle. The two linear maps are multiplied out into one at export.
        regression: The output layer has one unit, the angle. The logits are a bell around it, so that one decoder
            serves all heads.
    """

    def __init__(self, units: int, harmonics: int = 0, regression: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units = units
        self.harmonics = harmonics
        self.regression = regression
        self.pooled_range = Int8Range(name="pooled", dtype=self.dtype_policy)
        if units:
            self.hidden_range = Int8Range(name="hidden", dtype=self.dtype_policy)
        self.logits_range = Int8Range(keeps_peaks=True, name="logits", dtype=self.dtype_policy)

    def build(self, input_shape: Shape) -> None:
        outputs = 1 if self.regression else 2 * self.harmonics or BINS
        if self.units:
            self.hidden_kernel = self.add_weight(name="hidden_kernel", shape=(input_shape[-1], self.units))
            self.hidden_bias = self.add_weight(name="hidden_bias", shape=(self.units,), initializer="zeros")
            self.hidden_range.build(input_shape)
        shape, small = (self.units or input_shape[-1], outputs), keras.initializers.RandomNormal(0, 1e-3)
        self.output_kernel = self.add_weight(name="output_kernel", shape=shape, initializer=small)
        self.output_bias = self.add_weight(name="output_bias", shape=(outputs,), initializer="zeros")
        for layer in (self.pooled_range, self.logits_range):
            layer.build(input_shape)

    def call(self, x: Tensor, training: bool = False) -> Tensor:
        x = self.pooled_range(ops.mean(x, axis=(1, 2), keepdims=True))
        if self.units:
            x = self.hidden_range(self._hidden(x, training))
        kernel, bias = self.output_kernel, self.output_bias
        if self.harmonics:
            waves = fourier_waves(self.harmonics)
            kernel, bias = ops.matmul(kernel, waves), ops.matmul(bias[None], waves)[0]
        outputs = self.logits_range(pointwise(x, round_kernel(kernel) if self.int8 else kernel, training) + bias)
        # An output from -1 to 1 is an angle from 0° to 360°.
        return ops.reshape(bell_around(np.pi * (outputs + 1)) if self.regression else outputs, (-1, BINS))

    def _hidden(self, x: Tensor, training: bool) -> Tensor:
        if not self.int8:
            return hard_swish(pointwise(x, self.hidden_kernel, training) + self.hidden_bias)
        hidden = pointwise(x, round_kernel(self.hidden_kernel) / ROOT_6, training) + self.hidden_bias / ROOT_6
        return hard_swish_int8(hidden, self.hidden_range.bounds[1])

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (input_shape[0], BINS)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {name: getattr(self, name) for name in ("units", "harmonics", "regression")}


def bell_around(radians: Tensor) -> Tensor:
    """[…, 1] angles to the […, 360] logits of a von Mises distribution."""
    return ops.cos(radians - np.radians(np.arange(BINS, dtype=np.float32))) / float(np.radians(BELL_SIGMA_DEG) ** 2)


def fourier_waves(harmonics: int) -> np.ndarray:
    """[2 · harmonics, 360]: cosines, then sines. Finer waves are weaker, as they are in a sharp peak's logarithm."""
    orders = np.arange(1, harmonics + 1)[:, None]
    phases = orders * np.radians(np.arange(BINS))
    strength = 4 / (orders + 2)
    return np.concatenate([np.cos(phases) * strength, np.sin(phases) * strength]).astype(np.float32)


class KerasNetwork:
    """Runs a tilt network on pictures, as `LiteRtNetwork` runs an exported one.

    It is traced once, in the arithmetic that the model has at the first call.
    """

    def __init__(self, model: keras.Model, size: int) -> None:
        self.size = size
        signature = [tf.TensorSpec((None, size, size, 3), tf.uint8)]
        self._logits = tf.function(lambda pixels: model(tf.cast(pixels, tf.float32)), signature, autograph=False)

    def logits(self, squares: np.ndarray) -> np.ndarray:
        return self._logits(squares).numpy()

    def __call__(self, squares: np.ndarray) -> np.ndarray:
        """[count, size, size, 3] uint8 to [count, 360] probabilities."""
        return from_logits(self.logits(squares))
