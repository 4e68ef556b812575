from dataclasses import replace

import numpy as np
import pytest

from android_benchmark.report import cells, row_records, text_table
from android_benchmark.results import Estimate, compare, student_t
from android_benchmark.timing import Trial


def test_throttled_rounds_are_marked_and_left_out(make_results, make_trial):
    calm = [make_trial(10), make_trial(10), make_trial(12)]
    row = make_results({"a": calm, "b": [make_trial(20), make_trial(90, "throttled"), make_trial(24)]}).rows[1]
    assert (row.figures.median_ms, row.figures.spread_ms) == (22, (20, 24))
    assert (row.figures.versus.ratio.value, row.figures.versus.rounds) == (pytest.approx(2), 2)
    assert cells(row)[-1] == "2 of 3, 1 throttled"


def test_figures_that_had_to_use_throttled_rounds_are_starred(make_results, make_trial):
    results = make_results({"a": [make_trial(10), make_trial(30, "throttled"), make_trial(40, "throttled")]})
    assert cells(results.rows[0])[2] == "30.0*"
    assert "Rows marked *" in text_table(results)


@pytest.mark.parametrize(
    ("delegates", "label", "nodes"),
    [
        ({"GPU": 1.0}, "GPU", "GPU 100%"),
        ({"GPU": 0.999}, "GPU + CPU, 1 thread", "GPU 99%"),
        ({"XNNPACK": 1.0}, "CPU, 1 thread (fallback)", "XNNPACK 100%"),
    ],
)
def test_a_run_that_asked_for_the_gpu_is_labelled_by_what_ran(make_results, make_trial, delegates, label, nodes):
    line = cells(make_results({"a": [make_trial(5, delegates=delegates)]}, chip="GPU").rows[0])
    assert (line[1], line[-2]) == (label, nodes)


@pytest.mark.parametrize("chip", ["GPU", "NPU"])
def test_a_fallback_is_named_and_not_compared_with_a_run_on_the_accelerator(make_results, make_trial, chip):
    whole, part = ([make_trial(5, delegates={chip: share})] for share in (1.0, 0.5))
    results = make_results({"a": whole, "b": [make_trial(50)], "c": part}, chip=chip)
    assert [bool(row.figures.versus) for row in results.rows] == [False, False, True]
    assert results.notes == [f"b asked for the {chip} and ran on the CPU. See its log."]


def test_rounds_on_different_hardware_are_not_pooled(make_results, make_trial):
    results = make_results({"a": [make_trial(5, delegates={"GPU": 1.0}), make_trial(50)]}, chip="GPU")
    assert "ran on CPU and on GPU" in results.failures()[0]


def test_a_model_that_fails_late_gives_no_number_and_is_no_baseline(make_results, make_trial):
    failed, other = row_records(make_results({"a": [make_trial(5), Trial("", error="no")], "b": [make_trial(6)] * 2}))
    assert failed["error"] == "no"
    assert not [key for key in failed if key.endswith("_ms")]
    assert other["versus"] is None


def test_a_mean_is_never_called_a_median(make_results, make_trial):
    trial = make_trial(5)
    results = make_results({"a": [replace(trial, timing=replace(trial.timing, median_ms=None, p95_ms=None))]})
    assert cells(results.rows[0])[2:4] == ["5.00 (mean)", "-"]
    assert row_records(results)[0]["median_ms"] is None


def test_only_rows_above_the_limit_fail(make_results, make_trial):
    results = make_results({"a": [make_trial(10)], "b": [make_trial(10.5)]})
    assert results.failures(max_ms=10) == ["b on CPU, 1 thread: 10.5 ms is over the limit of 10 ms."]
    assert [row["over_limit"] for row in row_records(results, max_ms=10)] == [False, True]


@pytest.mark.parametrize(("degrees", "tabulated"), [(1, 12.706), (2, 4.303), (4, 2.776), (30, 2.042), (1000, 1.962)])
def test_student_t_matches_the_tables(degrees, tabulated):
    assert student_t(degrees) == pytest.approx(tabulated, abs=1e-3)


def test_drift_that_both_models_share_cancels_in_the_ratio():
    ratio = compare("a", [(10, 15), (20, 30), (14, 21)]).ratio
    assert (ratio.low, ratio.value, ratio.high) == pytest.approx((1.5, 1.5, 1.5))


def test_the_interval_holds_the_true_ratio_19_times_in_20():
    rounds = np.random.default_rng(0).lognormal(0, 0.05, (600, 5, 2)) * [10, 12]
    ratios = [compare("a", pairs.tolist()).ratio for pairs in rounds]
    assert np.mean([ratio.low < 1.2 < ratio.high for ratio in ratios]) == pytest.approx(0.95, abs=0.025)


def test_one_round_claims_no_interval():
    assert compare("a", [(10, 12)]).difference_ms == Estimate(2, None, None)
