"""The heads and the backbone that only the paper's baselines have, on small networks."""

import numpy as np
import pytest

from tests.small_networks import shrink
from tilt_keras import angles
from tilt_keras.core.formats import stamp
from tilt_keras.core.litert import with_description
from tilt_keras.export.phone_checks import check_for_phones
from tilt_keras.models.int8 import calibrate_ranges
from tilt_keras.models.tilt_network import KerasNetwork, build_tilt_network
from tilt_keras.tilt.estimator import LiteRtNetwork
from tilt_keras.tilt.export import convert
from tilt_keras.tilt.presets import PRESETS


@pytest.mark.parametrize("preset", ["resnet50", "mobilenet-regression"])
def test_a_baseline_converts_to_the_same_contract(tmp_path, monkeypatch, preset):
    shrink(monkeypatch.setattr)
    rng = np.random.default_rng(0)
    squares = np.uint8(rng.uniform(0, 128, (6, 64, 64, 3)) + rng.uniform(0, 127, (6, 1, 1, 3)))
    network, single = (build_tilt_network(PRESETS[preset].architecture, 64, batch) for batch in (None, 1))
    head = network.get_layer("head")
    head.output_kernel.assign(head.output_kernel / np.std(head.output_kernel) / np.sqrt(head.output_kernel.shape[0]))
    calibrate_ranges(network, [squares])
    single.set_weights(network.get_weights())
    expected = KerasNetwork(network, 64)(squares)
    for scheme, tolerance in {"float16": 0.02, "full integer": 0.2}.items():
        content = convert(single, scheme, 1.0)
        assert not check_for_phones(content).faults(needs_gpu=scheme == "float16")
        (tmp_path / "model.tflite").write_bytes(with_description(content, stamp("model")))
        answers = LiteRtNetwork(tmp_path / "model.tflite")(squares)
        assert answers.shape == (6, angles.BINS)
        assert np.abs(answers - expected).sum(axis=1).mean() / 2 < tolerance < np.abs(expected - 1 / 360).sum(1).mean()
