import numpy as np
import pytest

from tilt_keras.tilt.paper.findings import ROWS, Cost, Findings, Interval, Plan
from tilt_keras.tilt.paper.report import markdown, verdict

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
