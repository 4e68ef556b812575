"""The photo as the file gets it, stretched to a square, and how to look at it unstretched and at any angle.

Places are x to the right and y down from the photo's centre, in units of its short side.
"""

from functools import cached_property

import numpy as np
import tensorflow as tf
from keras import ops

from tilt_keras.models.int8 import Tensor

SIDE = 512
CELL = 4
LONGEST_ASPECT = 100.0
LUMA = np.asarray([[0.299], [0.587], [0.114]], np.float32)
BINOMIAL = np.asarray([1, 3, 3, 1], np.float32) / 8

BLACK, WHITE = 10.0, 250.0
MARGIN_CELLS = 4


class Frame:
    """`pixels` is [1, SIDE, SIDE, 3], and `aspect` is [1]."""

    def __init__(self, pixels: Tensor, aspect: Tensor) -> None:
        aspect = ops.clip(aspect[0], 1 / LONGEST_ASPECT, LONGEST_ASPECT)
        self.pixels, self.width, self.height = pixels, ops.maximum(aspect, 1.0), ops.maximum(1 / aspect, 1.0)

    @cached_property
    def grey(self) -> Tensor:
        return ops.reshape(ops.matmul(ops.reshape(self.pixels, (-1, 3)), LUMA), (SIDE, SIDE))

    @cached_property
    def _halved(self) -> Tensor:
        kernel = np.outer(BINOMIAL, BINOMIAL)[..., None, None] * np.ones((3, 1), np.float32)
        return ops.depthwise_conv(self.pixels, kernel, strides=2)[0]

    @cached_property
    def scene(self) -> Tensor:
        """[cells, cells]: 1, but for 0 at the rim and near a plain black or white surround.

        That is a scanner's border, or the corners that a rotation left. Its edges say how the frame lies, and not how
        the scene does. A blown-out sky is plain too, so a surround has to hold all four corners.
        """
        cells = in_cells(self.grey)
        is_white = ops.cast(cells[0, 0] > 127, "float32")
        content = ops.cast(ops.abs(cells - 255 * is_white) > BLACK + (255 - WHITE - BLACK) * is_white, "float32")
        last = SIDE // CELL - 1
        has_surround = 1 - ops.max(content[::last, ::last])

        def is_outermost(axis: int) -> Tensor:
            before = tf.cumsum(content, axis)
            return ops.relu(1 - ops.minimum(before, ops.sum(content, axis, keepdims=True) - before + content))

        # Where a surround tapers off, it runs on along the rim.
        inner = ops.pad(1 - (is_outermost(0) * is_outermost(1))[1:-1, 1:-1], ((1, 1), (1, 1)))
        surround = ((1 - inner) * has_surround)[None, ..., None]
        near = ops.max_pool(surround, 2 * MARGIN_CELLS + 1, strides=1, padding="same")[0, 1:-1, 1:-1, 0]
        return ops.pad(1 - near, ((1, 1), (1, 1)))

    def extent(self, tilt_deg: Tensor) -> tuple[Tensor, Tensor]:
        """The photo's width and height along the scene's own axes."""
        cos, sin = (ops.abs(wave(tilt_deg * (np.pi / 180))) for wave in (ops.cos, ops.sin))
        return cos * self.width + sin * self.height, sin * self.width + cos * self.height

    def colours(self, x: Tensor, y: Tensor) -> Tensor:
        """[3, *places]: RGB at half the resolution, which is still above the network's."""
        return self.read(self._halved, 2, x, y)

    def read(self, grid: Tensor, step: int, x: Tensor, y: Tensor) -> Tensor:
        """[channels, *places], interpolated in a centred [n, n, channels] map with one entry every `step` pixels."""
        n, _, channels = grid.shape
        column, row = (
            ops.clip(ops.reshape(place, (-1,)) * (SIDE / step / side) + (n - 1) / 2, 0, n - 1.001)
            for place, side in ((x, self.width), (y, self.height))
        )
        left, top = ops.floor(column), ops.floor(row)
        corners = ops.cast((top * n + left)[None] + np.asarray([[0], [1], [n], [n + 1]], np.float32), "int32")
        # With the channels first, the arithmetic runs along a long axis.
        values = ops.transpose(tf.gather(ops.reshape(grid, (n * n, channels)), corners), (2, 0, 1))
        top_left, top_right, low_left, low_right = tf.split(values, 4, axis=1)
        right, down = (column - left)[None, None], (row - top)[None, None]
        upper, lower = top_left + (top_right - top_left) * right, low_left + (low_right - low_left) * right
        return ops.reshape(upper + (lower - upper) * down, (channels, *x.shape))


def turned(across: Tensor, down: Tensor, tilt_deg: Tensor) -> tuple[Tensor, Tensor]:
    """Where places along the scene's own axes lie in a photo with this tilt. The arguments broadcast."""
    cos, sin = ops.cos(tilt_deg * (np.pi / 180)), ops.sin(tilt_deg * (np.pi / 180))
    return cos * across + sin * down, cos * down - sin * across


def centres(count: int) -> np.ndarray:
    """The middles of equal steps from -1/2 to 1/2."""
    return (np.arange(count, dtype=np.float32) + 0.5) / count - 0.5


def in_cells(plane: Tensor) -> Tensor:
    """[SIDE, SIDE] to the means of its cells."""
    rows = ops.mean(ops.reshape(plane, (-1, CELL, SIDE)), axis=1)
    return ops.mean(ops.reshape(rows, (SIDE // CELL, -1, CELL)), axis=2)


def filter_columns(plane: Tensor, taps: np.ndarray, stride: int = 1) -> Tensor:
    """Correlates each column of [rows, columns] with the taps. Columns act as channels, which CPUs run side by side."""
    kernel = np.broadcast_to(np.asarray(taps, np.float32)[:, None, None, None], (len(taps), 1, plane.shape[1], 1))
    columns = ops.reshape(plane, (1, plane.shape[0], 1, -1))
    return ops.reshape(ops.depthwise_conv(columns, kernel.copy(), stride, "same"), (-1, plane.shape[1]))


def bell(offsets: np.ndarray, sigma: float) -> np.ndarray:
    """A Gaussian that sums to 1 along the last axis."""
    weights = np.exp(-0.5 * np.square(offsets / sigma))
    return (weights / weights.sum(axis=-1, keepdims=True)).astype(np.float32)
