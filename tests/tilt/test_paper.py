import json
from dataclasses import replace

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.small_networks import shrink
from tilt_keras.core.errors import TiltError
from tilt_keras.tilt import paper
from tilt_keras.tilt.paper import ROWS, Cost, Findings, Interval, Plan, markdown, multiply_adds, verdict
from tilt_keras.tilt.presets import PRESETS, Phase
from tilt_keras.training.task import StartingPoint

PLAN = Plan(None, samples=1000, size=64, interval=2, seeds=2, pictures=400, source_weights={})


def findings(**scales):
    """Each preset's errors on each seed are the same draws, times its scale."""
    draws = np.random.default_rng(0).exponential(3, (400, 1))
    errors = {row.preset: [draws * s for s in scales.get(row.preset, (1, 1))[: 1 + row.repeat]] for row in ROWS}
    costs = {row.preset: Cost(4_000_000, 220_000_000, 15.0 if row.baseline else 5.0) for row in ROWS}
    return Findings.of(PLAN, errors, costs, "This computer, not a phone")


def test_intervals_cover_the_truth_and_are_not_narrowed_by_repeating_photos():
    samples = np.random.default_rng(0).random((40, 200, 1)) < 0.3
    intervals = [Interval.of(sample) for sample in samples]
    assert sum(interval.low <= 0.3 <= interval.high for interval in intervals) >= 35
    assert Interval.of(np.repeat(samples[0], 4, axis=1)) == intervals[0]


@pytest.mark.parametrize(
    ("scales", "expected"),
    [
        ({"paper": (0.6, 0.7)}, "Higher accuracy and a lower error, on every seed"),
        ({"paper": (1.5, 1.6)}, "Lower accuracy and a higher error, on every seed"),
        ({"paper": (0.6, 1.5)}, "too small to tell: chance or the seed"),
        ({"mobilenet": (20, 20)}, "too small to tell: the baseline has barely learned"),
    ],
)
def test_a_finding_needs_a_trained_baseline_and_every_seed(scales, expected):
    found = findings(**scales)
    assert expected in verdict(found.gains["paper"], found.scores["mobilenet"])


def test_the_table_puts_the_claims_beside_what_was_measured():
    table = markdown(findings(paper=(0.5, 0.5)))
    assert "| SA-MobileNet | +6.4 to +10.5 points of accuracy, and a lower error | +2" in table
    assert "10.0 ms slower" in table and "not a phone" in table


def test_every_row_gets_the_same_samples():
    requests = [PLAN.request(row, seed) for row, seed in PLAN.runs()]
    assert len(requests) == 11
    assert {(request.budget.steps, request.batch_size, request.size) for request in requests} == {(63, 16, 64)}


TINY_PLAN = Plan(None, samples=32, size=64, interval=1.5, seeds=1, pictures=32, source_weights={})


def test_a_comparison_resumes_and_reports_every_row_and_refuses_another_budget(tmp_path, monkeypatch):
    shrink(monkeypatch.setattr)
    monkeypatch.setattr(StartingPoint, "named", lambda *_: StartingPoint("random weights"))
    for name, preset in PRESETS.items():
        monkeypatch.setitem(PRESETS, name, replace(preset, phases=(Phase(0, 64),)))
    trained, train = [], paper.train

    def train_with_one_interruption(task, request, folder):
        trained.append(request.preset)
        if len(trained) == 2:
            raise KeyboardInterrupt
        return train(task, request, folder)

    monkeypatch.setattr(paper, "train", train_with_one_interruption)
    with pytest.raises(KeyboardInterrupt):
        paper.compare(TINY_PLAN, tmp_path)
    table = paper.compare(TINY_PLAN, tmp_path)
    assert sorted(trained) == sorted([*(name for name in PRESETS if not name.startswith("mini")), "paper"])
    assert table == (tmp_path / "table.md").read_text(encoding="utf-8") and "Within 1.5°" in table
    assert (tmp_path / "curves.png").stat().st_size > 10_000
    costs = json.loads((tmp_path / "results.json").read_text())["costs"]
    assert costs["default"]["multiply_adds"] > costs["default-no-attention"]["multiply_adds"]
    assert costs["mobilenet"]["parameters"] - costs["mobilenet-regression"]["parameters"] == 1281 * 359
    with pytest.raises(TiltError, match="another budget"):
        paper.compare(replace(TINY_PLAN, samples=64), tmp_path)


def test_a_folder_of_other_things_is_left_alone(tmp_path):
    (tmp_path / "table.md").write_text("mine")
    with pytest.raises(TiltError, match="holds other files"):
        paper.compare(TINY_PLAN, tmp_path)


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
