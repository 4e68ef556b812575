import numpy as np
import pytest

from tilt_keras.models.attention import SpatialSelfAttention
from tilt_keras.models.gates import SqueezeExcite

FEATURES = np.random.default_rng(0).normal(size=(2, 4, 6, 96)).astype(np.float32)


def with_random_weights(layer):
    layer.build(FEATURES.shape)
    rng = np.random.default_rng(1)
    for weight in layer.trainable_weights:
        weight.assign(rng.normal(0.02, 0.15, weight.shape))
    return {weight.name: weight.numpy() for weight in layer.trainable_weights}


def softmax(logits):
    return np.exp(logits) / np.exp(logits).sum(axis=-1, keepdims=True)


@pytest.mark.parametrize("training", [False, True])
def test_attention_equals_equations_1_to_5(training):
    layer = SpatialSelfAttention(reduction_ratio=8)
    w = with_random_weights(layer)
    f = FEATURES.reshape(2, 24, 96)
    k, q, v = f @ w["key_kernel"], f @ w["query_kernel"], f @ w["value_kernel"]
    a = softmax(q @ k.transpose(0, 2, 1))
    s = (a @ v) @ w["output_kernel"]
    assert k.shape == (2, 24, 96 // 8)
    np.testing.assert_allclose(layer(FEATURES, training=training), (f + w["alpha"] * s).reshape(2, 4, 6, 96), atol=1e-5)


def test_pooled_attention_with_positions_equals_its_description():
    layer = SpatialSelfAttention(reduction_ratio=8, pool_size=2, positions=True, scaled=True)
    w = with_random_weights(layer)

    def places(rows, columns):
        return np.array([((2 * x + 1) / columns - 1, (2 * y + 1) / rows - 1) for y, x in np.ndindex(rows, columns)])

    f, pooled = FEATURES.reshape(2, 24, 96), FEATURES.reshape(2, 2, 2, 3, 2, 96).mean(axis=(2, 4)).reshape(2, 6, 96)
    q = f @ w["query_kernel"] + places(4, 6) @ w["position_slopes"][0]
    k = pooled @ w["key_kernel"] + places(2, 3) @ w["position_slopes"][1]
    v = pooled @ w["value_kernel"] + places(2, 3) @ w["position_slopes"][2]
    s = softmax(q @ k.transpose(0, 2, 1) / np.sqrt(12)) @ v @ w["output_kernel"]
    np.testing.assert_allclose(layer(FEATURES), (f + w["alpha"] * s).reshape(FEATURES.shape), atol=1e-5)


@pytest.mark.parametrize("options", [{}, {"pool_size": 2, "positions": True, "faint_start": True}])
def test_alpha_starts_at_0_and_then_attention_changes_nothing(options):
    layer = SpatialSelfAttention(**options)
    np.testing.assert_array_equal(layer(FEATURES), FEATURES)
    assert layer.alpha.numpy() == 0


@pytest.mark.parametrize("training", [False, True])
def test_squeeze_excite_gates_each_channel_by_the_means(training):
    layer = SqueezeExcite(hidden_units=24)
    w = with_random_weights(layer)
    features = 20 * FEATURES
    hidden = np.maximum(features.mean(axis=(1, 2)) @ w["reduce_kernel"] + w["reduce_bias"], 0)
    gate = np.clip(hidden @ w["expand_kernel"] + w["expand_bias"] + 3, 0, 6) / 6
    assert (gate.min(), gate.max()) == (0, 1)
    np.testing.assert_allclose(layer(features, training=training), features * gate[:, None, None], atol=1e-4)
