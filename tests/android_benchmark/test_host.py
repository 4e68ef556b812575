import sys

import pytest

from android_benchmark import Plan, time_on_host
from android_benchmark.host import waited_for_a_core
from tilt_keras.core.shipped import shipped_file

QUICK = {"threads": (1,), "runs": 7, "warmup_s": 0}


def test_models_are_timed_each_round_and_compared_with_the_first(make_model):
    # XNNPACK has no ZEROS_LIKE.
    files = make_model("a/model.tflite"), make_model("b/model.tflite", ["TANH", "ZEROS_LIKE", "TANH", "LOGISTIC"])
    results = time_on_host(files, Plan(rounds=2, **QUICK))
    first, second = results.rows
    assert str(results.target).startswith("This computer, not a phone")
    assert [trial.timing.runs for trial in second.trials] == [7, 7]
    assert (first.figures.delegates, second.figures.delegates) == ({"XNNPACK": 1}, {"XNNPACK": 0.75})
    assert first.figures.versus is None
    assert second.figures.versus.baseline == str(files[0])
    assert second.figures.versus.ratio.low < second.figures.versus.ratio.value < second.figures.versus.ratio.high


@pytest.mark.skipif(sys.platform == "win32", reason="its processor clock is too coarse")
def test_processor_time_uses_one_thread_and_says_so(make_model):
    results = time_on_host([make_model()], Plan(rounds=1, runs=3, warmup_s=0), cpu_time=True)
    (row,) = results.rows
    logged = sorted(float(line.split()[1]) for line in row.trials[0].log.splitlines()[-3:])
    assert row.figures.median_ms == pytest.approx(logged[1], abs=1e-4)
    assert (row.label, results.target.details["clock"]) == ("CPU, 1 thread", "processor")


def test_the_two_input_photo_file_is_timed_and_a_file_cut_short_fails_alone(tmp_path):
    photo = shipped_file("tilt_photo.tflite")
    (damaged := tmp_path / "cut.tflite").write_bytes(photo.read_bytes()[:40])
    timed, failed = time_on_host([photo, damaged], Plan(threads=(1,), rounds=1, runs=2, warmup_s=0)).rows
    assert (list(timed.model.input_shapes), timed.trials[0].timing.runs) == (["pixels", "aspect"], 2)
    assert "cannot run it" in failed.error


def test_a_model_that_will_not_load_is_tried_once_and_gives_no_number(make_model):
    (row,) = time_on_host([make_model(ops=["Unheard"])], Plan(rounds=3, **QUICK)).rows
    assert (row.figures, len(row.trials)) == (None, 1)
    assert "Unheard" in row.error


def test_a_model_that_does_not_finish_is_stopped(make_model):
    (row,) = time_on_host([make_model()], Plan(threads=(1,), warmup_s=3600, timeout_s=0.1)).rows
    assert "Raise --timeout" in row.error


def test_only_a_long_wait_for_a_core_marks_a_round_busy():
    assert waited_for_a_core(wall_ms=1000, processor_ms=600)
    assert not waited_for_a_core(wall_ms=1000, processor_ms=940)
    assert not waited_for_a_core(wall_ms=20, processor_ms=0)
