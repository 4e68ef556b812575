"""RoIAlign (He et al., 2017) over a feature pyramid, in a form that TFLite runs without Flex."""

import itertools
from collections.abc import Mapping

import numpy as np
import tensorflow as tf
from keras import ops

from tilt_keras.detection.network.boxes import area
from tilt_keras.models.int8 import Tensor

BINS = 7
FINEST_SIDE = 56
# The limit of TensorFlow's GPU kernel.
MOST_SPARSE_PRODUCTS = 2**31 - 1


def levels_of(boxes: Tensor, count: int) -> Tensor:
    """floor(log2(√area / 56)), within the pyramid's `count` levels."""
    thresholds = FINEST_SIDE * 2 ** np.arange(1, count, dtype=np.float32)
    return ops.sum(ops.cast(ops.sqrt(area(boxes))[..., None] >= thresholds, "int32"), axis=-1)


def roi_align(
    maps: Mapping[int, Tensor], boxes: Tensor, levels: Tensor, samples_per_bin: int, training: bool = False
) -> Tensor:
    """[batch, regions, 7 × 7 × channels]: each bin's mean of bilinear samples, with pixel centres at the halves.

    `maps` are [batch, height, width, channels] by stride, and `levels` says which of them each box is cut from.
    """
    batch, regions = boxes.shape[:2]
    channels = next(iter(maps.values())).shape[-1]
    heights, widths = np.array([tuple(x.shape[1:3]) for x in maps.values()], np.int32).T
    sizes = batch * heights * widths
    # One table has a row for every place of every map, so that one gather serves all levels.
    table = ops.concatenate([ops.reshape(x, (-1, channels)) for x in maps.values()])

    def of_level(values: np.ndarray) -> Tensor:
        return ops.reshape(ops.take(values, levels), (-1, 1))

    height, width = of_level(heights), of_level(widths)
    image = np.repeat(np.arange(batch, dtype=np.int32), regions)[:, None]
    first_row = of_level(np.cumsum(sizes, dtype=np.int32) - sizes) + image * height * width
    on_map = ops.reshape(boxes, (-1, 4)) / of_level(np.array(list(maps), np.float32)) - 0.5
    left, top, right, bottom = ops.split(on_map, 4, axis=-1)

    rows, weights = [], []
    taps = _taps(top, bottom, height, samples_per_bin), _taps(left, right, width, samples_per_bin)
    for (y, y_weight), (x, x_weight) in itertools.product(*taps):
        rows.append(ops.reshape((first_row + y * width)[:, :, None] + x[:, None], (-1,)))
        weights.append(ops.reshape(y_weight[:, :, None] * x_weight[:, None], (-1, 1)))
    is_sparse = training and len(rows) * rows[0].shape[0] * channels <= MOST_SPARSE_PRODUCTS
    total = (_as_sparse_product if is_sparse else _as_gathers)(table, rows, weights)
    return ops.reshape(total, (batch, regions, BINS * BINS * channels))


def _as_gathers(table: Tensor, rows: list[Tensor], weights: list[Tensor]) -> Tensor:
    parts = zip(rows, weights, strict=True)
    return sum(ops.take(table, row, axis=0) * ops.cast(weight, table.dtype) for row, weight in parts)


def _as_sparse_product(table: Tensor, rows: list[Tensor], weights: list[Tensor]) -> Tensor:
    """The same sum in one pass, and its gradient in another. TFLite has no such op."""
    bins, columns = rows[0].shape[0], ops.cast(ops.reshape(ops.stack(rows, axis=1), (-1,)), "int64")
    places = ops.stack([ops.arange(columns.shape[0], dtype="int64") // len(rows), columns], axis=1)
    matrix = tf.SparseTensor(places, ops.reshape(ops.concatenate(weights, axis=1), (-1,)), (bins, table.shape[0]))
    return ops.cast(tf.sparse.sparse_dense_matmul(matrix, ops.cast(table, "float32")), table.dtype)


def _taps(start: Tensor, end: Tensor, side: Tensor, samples: int) -> list[tuple[Tensor, Tensor]]:
    """Along one axis, the two neighbours of each sample: their places and weights, both [regions, 7]."""
    last, taps = ops.cast(side - 1, "float32"), []
    for sample in range(samples):
        place = start + (end - start) * ((np.arange(BINS, dtype=np.float32) + (sample + 0.5) / samples) / BINS)
        # Up to a pixel outside the map, a sample takes the edge's value. Further out it is 0.
        weight = ops.cast(ops.logical_and(place >= -1, place <= last + 1), "float32") / samples
        place = ops.minimum(ops.relu(place), last)
        below = ops.floor(place)
        above = ops.minimum(below + 1, last)
        taps.append((ops.cast(below, "int32"), weight * (1 - (place - below))))
        taps.append((ops.cast(above, "int32"), weight * (place - below)))
    return taps
