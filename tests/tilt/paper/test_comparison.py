import json
from dataclasses import replace

import keras
import pytest
import tensorflow as tf

from tests.small_networks import shrink
from tilt_keras.core.errors import TiltError
from tilt_keras.tilt.paper import comparison
from tilt_keras.tilt.paper.comparison import multiply_adds
from tilt_keras.tilt.paper.findings import Plan
from tilt_keras.tilt.presets import PRESETS, Phase
from tilt_keras.training.starting_weights import StartingPoint

PLAN = Plan(None, samples=32, size=64, interval=1.5, seeds=1, pictures=32, source_weights={})


def test_a_comparison_resumes_and_reports_every_row_and_refuses_another_budget(tmp_path, monkeypatch):
    shrink(monkeypatch.setattr)
    monkeypatch.setattr(StartingPoint, "named", lambda *_: StartingPoint("random weights"))
    for name, preset in PRESETS.items():
        monkeypatch.setitem(PRESETS, name, replace(preset, phases=(Phase(0, 64),)))
    trained, train = [], comparison.train

    def train_with_one_interruption(task, request, folder):
        trained.append(request.preset)
        if len(trained) == 2:
            raise KeyboardInterrupt
        return train(task, request, folder)

    monkeypatch.setattr(comparison, "train", train_with_one_interruption)
    with pytest.raises(KeyboardInterrupt):
        comparison.compare(PLAN, tmp_path)
    table = comparison.compare(PLAN, tmp_path)
    assert sorted(trained) == sorted([*PRESETS, "paper"])
    assert table == (tmp_path / "table.md").read_text(encoding="utf-8") and "Within 1.5°" in table
    assert (tmp_path / "curves.png").stat().st_size > 10_000
    costs = json.loads((tmp_path / "results.json").read_text())["costs"]
    assert costs["default"]["multiply_adds"] > costs["default-no-attention"]["multiply_adds"]
    assert costs["mobilenet"]["parameters"] - costs["mobilenet-regression"]["parameters"] == 1281 * 359
    with pytest.raises(TiltError, match="another budget"):
        comparison.compare(replace(PLAN, samples=64), tmp_path)


def test_a_folder_of_other_things_is_left_alone(tmp_path):
    (tmp_path / "table.md").write_text("mine")
    with pytest.raises(TiltError, match="holds other files"):
        comparison.compare(PLAN, tmp_path)


def test_multiply_adds_are_counted_as_by_hand():
    kernel, depthwise = keras.random.normal((3, 3, 2, 4)), keras.random.normal((5, 5, 4, 1))

    def network(x):
        rows = tf.reshape(
            keras.ops.depthwise_conv(keras.ops.conv(x, kernel, 2, "same"), depthwise, 1, "same"), (1, 9, 4)
        )
        return tf.matmul(rows, rows, transpose_b=True)

    function = tf.function(network, autograph=False).get_concrete_function(tf.TensorSpec((1, 6, 6, 2)))
    content = tf.lite.TFLiteConverter.from_concrete_functions([function], tf.Module()).convert()
    assert multiply_adds(content) == 9 * 4 * 18 + 9 * 4 * 25 + 9 * 9 * 4
