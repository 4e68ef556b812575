"""RoI attention, positional encoding and RoIAlign, against their equations in NumPy."""

import numpy as np
import pytest
import tensorflow as tf

from tests.detection.random_boxes import random_boxes
from tilt_keras.detection.network.heads import PositionalEncoding, RoIAttention
from tilt_keras.detection.network.roi_align import levels_of, roi_align


def with_random_weights(layer, shape, rng):
    layer.build(shape)
    layer.set_weights([rng.normal(0, 0.4, weight.shape) for weight in layer.weights])
    return layer


def test_roi_attention_is_equations_1_to_3_on_each_images_real_regions():
    rng = np.random.default_rng(0)
    x, counts = rng.normal(size=(3, 9, 20)).astype(np.float32), (9, 4, 0)
    layer = with_random_weights(RoIAttention(5), x.shape, rng)
    result = layer(x, np.arange(9) < np.array(counts)[:, None]).numpy()
    keys, values = layer.get_weights()
    for image, count in enumerate(counts):
        exponentials = np.exp(x[image, :count] @ keys)
        over_regions = exponentials / exponentials.sum(axis=0)
        attention = over_regions / over_regions.sum(axis=1, keepdims=True)
        np.testing.assert_allclose(result[image, :count], attention @ values + x[image, :count], atol=1e-5)
        np.testing.assert_array_equal(result[image, count:], x[image, count:])


@pytest.mark.parametrize("training", [False, True])
def test_positional_encoding_is_equations_4_and_5(training):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2, 3, 5, 4)).astype(np.float32)
    layer = with_random_weights(PositionalEncoding(), x.shape, rng)
    result, (kernel, bias) = layer(x, training=training).numpy(), layer.get_weights()
    for image, row, column in np.ndindex(2, 3, 5):
        expected = np.array([*x[image, row, column], (column + 1) / 5, (row + 1) / 3]) @ kernel + bias
        np.testing.assert_allclose(result[image, row, column], expected, atol=1e-5)


def bilinear(plane, x, y):
    height, width, _ = plane.shape
    if not (-1 <= x <= width and -1 <= y <= height):
        return 0 * plane[0, 0]
    across = np.maximum(0, 1 - np.abs(np.arange(width) - np.clip(x, 0, width - 1)))
    down = np.maximum(0, 1 - np.abs(np.arange(height) - np.clip(y, 0, height - 1)))
    return np.einsum("y,x,yxc->c", down, across, plane)


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("samples", [1, 2])
def test_roi_align_averages_bilinear_samples_from_each_boxs_own_image_and_level(samples, training):
    rng = np.random.default_rng(samples)
    maps = {stride: rng.normal(size=(2, 64 // stride, 96 // stride, 3)).astype(np.float32) for stride in (8, 16)}
    regions, levels = random_boxes(rng, (2, 6)) - 25, rng.integers(2, size=(2, 6), dtype=np.int32)
    result = roi_align(maps, tf.constant(regions), levels, samples, training).numpy().reshape(2, 6, 7, 7, 3)
    shares = (np.arange(7 * samples) + 0.5) / (7 * samples)
    for image, region in np.ndindex(2, 6):
        stride = (8, 16)[levels[image, region]]
        left, top, right, bottom = regions[image, region] / stride - 0.5
        xs, ys = left + shares * (right - left), top + shares * (bottom - top)
        points = np.array([[bilinear(maps[stride][image], x, y) for x in xs] for y in ys])
        expected = points.reshape(7, samples, 7, samples, 3).mean(axis=(1, 3))
        np.testing.assert_allclose(result[image, region], expected, atol=1e-4)


def test_a_regions_level_is_the_floor_of_log2_of_its_side_over_56():
    sides = np.float32([0, 10, 111, 112, 223, 224, 448, 5000])
    assert levels_of(np.float32([0, 0, 1, 1]) * sides[:, None], 4).numpy().tolist() == [0, 0, 0, 1, 1, 2, 3, 3]
