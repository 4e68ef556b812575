import keras
import numpy as np
import pytest
import tensorflow as tf

from tilt_keras.models.conv_norm import ROOT_6, ConvNorm, depthwise_conv, fused_hard_swish, hard_swish, hard_swish_int8
from tilt_keras.models.int8 import set_int8

RNG = np.random.default_rng(0)


def gradients(function, *inputs):
    tensors = [tf.constant(array, tf.float32) for array in inputs]
    with tf.GradientTape() as tape:
        tape.watch(tensors)
        output = function(*tensors)
        total = tf.reduce_sum(output * np.random.default_rng(1).normal(size=output.shape))
    return [output, *tape.gradient(total, tensors)]


@pytest.mark.parametrize("shape", [(6, 1, 1, "hard_swish"), (6, 3, 2, "relu"), (None, 5, 2, "linear")])
def test_folded_and_live_norms_agree_on_the_same_weights(shape):
    x = RNG.normal(1, 2, (4, 8, 8, 5)).astype(np.float32)
    live, folded = ConvNorm(*shape), ConvNorm(*shape, folded=True)
    live.build(x.shape), folded.build(x.shape)
    live.gamma.assign(RNG.uniform(0.5, 2, live.gamma.shape)), live.beta.assign(RNG.normal(size=live.beta.shape))
    for _ in range(120):  # until the running statistics are this batch's
        expected = live(x, training=True)
    folded.set_weights(live.get_weights())
    for answer in (folded(x, training=True), folded(x), live(x)):
        np.testing.assert_allclose(answer, expected, atol=1e-3)


@pytest.mark.parametrize(("stride", "padding"), [(1, "same"), (2, "same"), (2, "valid")])
@pytest.mark.parametrize("sides", [(8, 8), (7, 10), (5, 5)])
def test_the_depthwise_gradient_in_strips_is_the_plain_one(stride, padding, sides):
    inputs = RNG.normal(size=(2, *sides, 3)), RNG.normal(size=(5, 5, 3, 1))
    ours = gradients(lambda x, kernel: depthwise_conv(x, kernel, stride, padding, training=True), *inputs)
    plain = gradients(lambda x, kernel: keras.ops.depthwise_conv(x, kernel, stride, padding), *inputs)
    for first, second in zip(ours, plain, strict=True):
        np.testing.assert_allclose(first, second, atol=1e-4)


@pytest.mark.parametrize("ceiling", [None, 16.0])
def test_hard_swish_has_the_same_value_and_gradient_in_training(ceiling):
    x = RNG.uniform(-6, 20, 500)
    ours, plain = (gradients(lambda x, f=f: f(x, ceiling), x) for f in (fused_hard_swish, hard_swish))
    np.testing.assert_allclose(ours, plain, atol=1e-5)
    np.testing.assert_allclose(plain[0], np.minimum(x, ceiling or np.inf) * np.clip(x + 3, 0, 6) / 6, atol=1e-5)


@pytest.mark.parametrize("activation", ["hard_swish", "relu"])
def test_simulated_int8_has_the_same_value_and_gradient_in_training(activation):
    layer, x = ConvNorm(6, activation=activation, folded=True, bounded=True), RNG.normal(0, 3, (2, 8, 8, 5))
    layer.build(x.shape)
    layer.output_range.bounds.assign([-0.4, 4.0])
    set_int8(layer, True)
    ours, plain = (gradients(lambda x, mode=mode: layer(x, training=mode), x) for mode in (True, False))
    assert len(np.unique(plain[0])) <= 256
    np.testing.assert_allclose(ours[0], plain[0], atol=3 * 4.4 / 255)  # a value between two levels may go either way
    assert np.linalg.norm(ours[1] - plain[1]) < 0.05 * np.linalg.norm(plain[1])


def test_int8_hard_swish_is_within_a_rounding_step():
    x = np.linspace(-8, 14, 500, dtype=np.float32)
    np.testing.assert_allclose(hard_swish_int8(x / ROOT_6, 10.0), hard_swish(x, 10.0), atol=1.5 * 13 / 255)
