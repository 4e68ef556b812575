"""Spatial self-attention: equations 1 to 5 of "A Simple Approach to Image Tilt Correction with Self-Attention
MobileNet for Smartphones"."""

from typing import Any

import keras
from keras import ops

from tilt_keras.models.conv_norm import pointwise
from tilt_keras.models.int8 import Int8Layer, Int8Range, Shape, Tensor, round_kernel

MIN_REDUCED_CHANNELS = 8
FAINT = 0.003
# What weights, runs and saved Keras models call `faint_start`.
STORED_FAINT_START = "wakeful"


@keras.saving.register_keras_serializable("tilt_keras")
class SpatialSelfAttention(Int8Layer):
    """Adds to each place of a map what it gathers from all the others. With the defaults, this is the paper's module.

    Args:
        reduction_ratio: r, so that queries, keys and values have C' = C / r channels, and at least 8.
        pool_size: Keys and values come from the map averaged over squares of this side, which divides the
            N × N attention matrix by its square.
        positions: Add a learned linear function of (x, y) to queries, keys and values, so that a place can ask
            where something is, as well as whether it is there.
        scaled: Divide the logits by √C'.
        faint_start: Start W_V faint and keep α from going negative. Otherwise α tends to jitter around 0, which flips
            the sign of the four matrices' gradients at random, and they never learn.
    """

    def __init__(
        self,
        reduction_ratio: int = 8,
        pool_size: int = 1,
        positions: bool = False,
        scaled: bool = False,
        faint_start: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.reduction_ratio = reduction_ratio
        self.pool_size = pool_size
        self.positions = positions
        self.scaled = scaled
        self.faint_start = faint_start
        names = ("query", "key", "value", "gathered", "update", "output")
        self.ranges = {name: Int8Range(name=name, dtype=self.dtype_policy) for name in names}

    def build(self, input_shape: Shape) -> None:
        channels = input_shape[-1] or 0
        self.reduced = max(channels // self.reduction_ratio, MIN_REDUCED_CHANNELS)
        self.query_kernel = self.add_weight(name="query_kernel", shape=(channels, self.reduced))
        self.key_kernel = self.add_weight(name="key_kernel", shape=(channels, self.reduced))
        self.value_kernel = self.add_weight(name="value_kernel", shape=(channels, self.reduced))
        faint = keras.initializers.RandomNormal(0, FAINT) if self.faint_start else "glorot_uniform"
        self.output_kernel = self.add_weight(name="output_kernel", shape=(self.reduced, channels), initializer=faint)
        constraint = keras.constraints.NonNeg() if self.faint_start else None
        self.alpha = self.add_weight(name="alpha", shape=(), initializer="zeros", constraint=constraint)
        if self.positions:
            self.position_slopes = self.add_weight(
                name="position_slopes", shape=(3, 2, self.reduced), initializer=keras.initializers.RandomNormal(0, 1)
            )
        for layer in self.ranges.values():
            layer.build(input_shape)

    def call(self, features: Tensor, training: bool = False) -> Tensor:
        weights, values = self.attend(features, training)  # eq. 1 and 2
        gathered = ops.matmul(weights, values)  # eq. 3: [batch, N, C']
        gathered = self.ranges["gathered"](ops.reshape(gathered, (*ops.shape(features)[:-1], self.reduced)))
        update = self._project(gathered, self.alpha * self.output_kernel, "update", training)  # eq. 4, times α
        return self.ranges["output"](features + update)  # eq. 5

    def attend(self, features: Tensor, training: bool = False) -> tuple[Tensor, Tensor]:
        """The attention matrix [batch, N, M] and the values [batch, M, C'], where M is N after pooling."""
        pooled = features if self.pool_size == 1 else ops.average_pool(features, self.pool_size, padding="same")
        queries = self._rows(self._project(features, self.query_kernel, "query", training), 0)
        keys = self._rows(self._project(pooled, self.key_kernel, "key", training), 1)
        values = self._rows(self._project(pooled, self.value_kernel, "value", training), 2)
        if self.scaled:
            keys = keys * self.reduced**-0.5
        logits = ops.matmul(ops.cast(queries, "float32"), ops.transpose(ops.cast(keys, "float32"), (0, 2, 1)))
        return ops.cast(ops.softmax(logits), values.dtype), values

    def fold_alpha(self) -> None:
        """Moves α's value into W_V and sets it to 1. The layer computes the same."""
        self.output_kernel.assign(self.alpha * self.output_kernel)
        self.alpha.assign(1.0)

    def _project(self, x: Tensor, kernel: Tensor, name: str, training: bool) -> Tensor:
        return self.ranges[name](pointwise(x, round_kernel(kernel) if self.int8 else kernel, training))

    def _rows(self, x: Tensor, slope_index: int) -> Tensor:
        """[batch, height, width, C'] to [batch, height · width, C']."""
        batch, height, width, _ = ops.shape(x)
        rows = ops.reshape(x, (batch, height * width, self.reduced))
        if not self.positions:
            return rows
        places = ops.reshape(ops.cast(pixel_centres(height, width), x.dtype), (1, -1, 2))
        return rows + ops.matmul(places, self.position_slopes[slope_index])

    def get_config(self) -> dict[str, Any]:
        own = {name: getattr(self, name) for name in ("reduction_ratio", "pool_size", "positions", "scaled")}
        return super().get_config() | own | {STORED_FAINT_START: self.faint_start}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "SpatialSelfAttention":
        return cls(**{"faint_start" if name == STORED_FAINT_START else name: value for name, value in config.items()})


def pixel_centres(height: Tensor, width: Tensor) -> Tensor:
    """[height, width, 2]: x and y of each pixel's centre, with the map's edges at -1 and 1."""
    x, y = ((2 * ops.cast(ops.arange(side), "float32") + 1) / ops.cast(side, "float32") - 1 for side in (width, height))
    return ops.stack(ops.meshgrid(x, y), axis=-1)
