from dataclasses import replace

import keras
import numpy as np
import pytest
import skimage.data

from tilt_keras.core.errors import TiltError
from tilt_keras.core.shipped import shipped_file
from tilt_keras.models import imagenet
from tilt_keras.models.attention import SpatialSelfAttention
from tilt_keras.models.backbones import mobilenet_v3, resnet50
from tilt_keras.models.balancing import PEAK, amplify_faint_channels, balance
from tilt_keras.models.conv_norm import hard_swish
from tilt_keras.models.int8 import observe_ranges
from tilt_keras.models.tilt_network import Architecture, build_tilt_network
from tilt_keras.models.weights import TiltWeights, assign_arrays, load_arrays, save_arrays
from tilt_keras.tilt.presets import PRESETS
from tilt_keras.tilt.task import NEW_TO_IMAGENET

CAT = skimage.data.chelsea()[None, 40:264, 110:334].astype(np.float32)
# What timm 1.0.32 on PyTorch answers for CAT with mobilenetv3_large_100.ra_in1k: its top five, and five others.
TIMM_LOGITS = {282: 9.6674, 281: 9.0432, 285: 8.9552, 287: 6.7628, 31: 3.8482}
TIMM_LOGITS |= {0: -0.2906, 250: -0.1926, 500: -1.2423, 750: 1.1828, 999: 0.4261}
# The same with resnet50.a1_in1k: its top three, and three others.
TIMM_RESNET_LOGITS = {281: 0.2425, 282: 0.1066, 285: -0.2249, 0: -9.8833, 500: -12.1617, 999: -9.3541}


@pytest.fixture(scope="module")
def imagenet_arrays():
    return imagenet.from_timm(imagenet.download("mobilenet_v3_large"), "mobilenet_v3_large")


@pytest.fixture(scope="module")
def shipped():
    return TiltWeights.load(shipped_file("weights.npz")).network()


def test_imported_weights_give_timms_answer_with_attention_in_place(imagenet_arrays):
    pixels = keras.Input((224, 224, 3))
    backbone = keras.Model(pixels, mobilenet_v3(pixels, Architecture())[32])
    assign_arrays(backbone, imagenet_arrays, "timm", optional=("_attention/", "/bounds"))
    pooled = backbone((CAT - imagenet.PIXEL_MEAN) / imagenet.PIXEL_DEVIATION).numpy().mean(axis=(1, 2))
    hidden = hard_swish(pooled @ imagenet_arrays["head/hidden_kernel"] + imagenet_arrays["head/hidden_bias"]).numpy()
    logits = (hidden @ imagenet_arrays["classifier/output_kernel"] + imagenet_arrays["classifier/output_bias"])[0]
    np.testing.assert_allclose(logits[list(TIMM_LOGITS)], list(TIMM_LOGITS.values()), atol=2e-3)


def test_resnet_50_gives_timms_answer():
    arrays, pixels = imagenet.from_timm(imagenet.download("resnet50"), "resnet50"), keras.Input((224, 224, 3))
    backbone = keras.Model(pixels, resnet50(pixels, PRESETS["resnet50"].architecture)[32])
    assign_arrays(backbone, arrays, "timm", optional=("/bounds",))
    pooled = backbone((CAT - imagenet.PIXEL_MEAN) / imagenet.PIXEL_DEVIATION).numpy().mean(axis=(1, 2))
    logits = (pooled @ arrays["classifier/output_kernel"] + arrays["classifier/output_bias"])[0]
    np.testing.assert_allclose(logits[list(TIMM_RESNET_LOGITS)], list(TIMM_RESNET_LOGITS.values()), atol=2e-3)


@pytest.fixture
def network(imagenet_arrays):
    network = build_tilt_network(replace(PRESETS["default"].architecture, bounded=False))
    assign_arrays(network, imagenet.narrow_head(imagenet_arrays, 720), "timm", NEW_TO_IMAGENET)
    return network


def test_balancing_evens_out_the_channels_and_keeps_the_answer(network):
    before = network(CAT).numpy()
    balance(network, [CAT])
    np.testing.assert_allclose(network(CAT), before, atol=1e-3 * np.abs(before).max())
    maps = dict(observe_ranges(network, [CAT]))
    for name in ("stem/output", "block1_0_depthwise/output"):
        peaks = maps[name].max(axis=(0, 1, 2))
        assert (peaks.max(), np.quantile(peaks, 0.4)) == pytest.approx((PEAK, PEAK), rel=1e-3)


def test_faint_hard_swish_channels_are_amplified_and_the_answer_barely_moves(network):
    def faint_channels():
        return np.sum(dict(observe_ranges(network, [CAT]))["block3_1_expand/output"].std(axis=(0, 1, 2)) < 0.05)

    before, faint = network(CAT).numpy(), faint_channels()
    amplify_faint_channels(network)
    assert faint > 20 and faint_channels() < faint / 4
    assert np.linalg.norm(network(CAT) - before) < 0.15 * np.linalg.norm(before)


def test_the_papers_network_has_attention_on_four_sizes_and_4_million_parameters():
    network = build_tilt_network(Architecture(), size=224)
    sizes = [layer.output.shape[1] for layer in network.layers if isinstance(layer, SpatialSelfAttention)]
    assert sizes == [56, 28, 14, 7]
    assert network.get_layer("head").hidden_kernel.shape == (960, 720)
    assert 3.9e6 < network.count_params() < 4.0e6


def test_a_saved_keras_model_loads_and_answers_the_same(tmp_path, shipped):
    picture = CAT[:, : shipped.input_shape[1], : shipped.input_shape[1]]
    shipped.save(tmp_path / "model.keras")
    np.testing.assert_array_equal(keras.saving.load_model(tmp_path / "model.keras")(picture), shipped(picture))


def test_a_saved_attention_layer_keeps_the_name_that_released_versions_stored():
    config = SpatialSelfAttention(faint_start=True).get_config()
    assert config["wakeful"] and SpatialSelfAttention.from_config(config).faint_start


def test_the_corners_cannot_change_the_answer(shipped):
    size = shipped.input_shape[1]
    picture = CAT[:, :size, :size]
    outside = np.hypot(*(np.mgrid[:size, :size] - (size - 1) / 2)) > size / 2 - 0.5
    np.testing.assert_array_equal(shipped(np.where(outside[..., None], 0, picture)), shipped(picture))


def test_missing_damaged_or_later_weights_are_errors(tmp_path):
    arrays, record = load_arrays(shipped_file("weights.npz"))
    save_arrays(tmp_path / "later.npz", {}, record | {"format_version": 99})
    save_arrays(tmp_path / "partial.npz", {name: a for name, a in arrays.items() if name != "stem/gamma"}, record)
    (tmp_path / "cut.npz").write_bytes(shipped_file("weights.npz").read_bytes()[:5000])
    for name, message in {"later": "Upgrade", "partial": "stem/gamma", "cut": "damaged", "no": "not exist"}.items():
        with pytest.raises(TiltError, match=message):
            TiltWeights.load(tmp_path / f"{name}.npz").network()


def test_alpha_0_switches_off_attention_and_nothing_else():
    weights = TiltWeights.load(shipped_file("weights.npz"))
    changed = {name: a for name, a in weights.with_alpha_0().arrays.items() if np.any(a != weights.arrays[name])}
    assert changed and all(name.endswith("_attention/alpha") and a == 0 for name, a in changed.items())
