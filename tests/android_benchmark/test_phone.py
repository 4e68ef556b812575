"""The whole path, through the real adb client, adb server and adbd."""

import hashlib
import json
import os
import sys

import pytest

QUICK = ("--binary", "stand_in", "--threads", "1", "--rounds", "1", "--runs", "3", "--no-gpu")


def rows(outcome):
    return [json.loads(line) for line in outcome["stdout"].splitlines()]


def test_models_are_pushed_interleaved_reported_and_removed(on_device, make_model, tmp_path):
    first = make_model('it\'s a "model" $(touch made); &.tflite')
    second = make_model("longer.tflite", ["LOGISTIC"] * 4)
    options = ("--binary", "stand_in", "--threads", "2", "--rounds", "2", "--runs", "7", "--cool-down", "0", "--json")
    note = "a b 'c' \"d\" $(touch $WORK/made); `touch $WORK/made`"
    outcome = on_device(first, second, *options, "--", f"--note={note}", env={"THROTTLE_AFTER": "8"})

    assert outcome["status"] == 0, outcome["stderr"]
    a, b = (hashlib.sha256(file.read_bytes()).hexdigest() for file in (first, second))
    assert [call["sha256"] for call in outcome["calls"]] == [a, b, a, b, b, a, b, a]
    assert [call["flags"]["--use_gpu"] for call in outcome["calls"]] == ["false", "false", "true", "true"] * 2
    assert [call["flags"].get("--gpu-precision") for call in outcome["calls"]] == [None, None, "fp32", "fp32"] * 2
    assert outcome["calls"][0]["flags"]["--num_threads"] == "2"
    assert {call["flags"]["--note"] for call in outcome["calls"]} == {note}
    assert not (tmp_path / "made").exists()
    assert outcome["left_files"] == []

    found = rows(outcome)
    assert [row["file"] for row in found] == [str(first), str(second)] * 2
    assert [(row["asked_for"], row["ran_on"]) for row in found] == [("CPU", "CPU")] * 2 + [("GPU", "CPU")] * 2
    assert [row["rounds_disturbed"] for row in found] == [[], [], [2], []]
    assert found[1]["versus"]["baseline"] == first.name
    assert found[0]["target"]["kind"] == "emulator"
    assert "This benchmark_model does not know --note, and ran without." in found[0]["notes"]
    (report,) = (tmp_path / "reports").iterdir()
    logs = [log.read_text() for log in (report / "logs").iterdir()]
    assert len(logs) == 8
    assert all("count=7 " in log for log in logs)


def test_the_binary_runs_pinned_to_the_big_cores_of_the_chosen_device(on_device, make_model):
    cores = os.sched_getaffinity(0)
    if len(cores) < 2:
        pytest.skip("one core cannot be both big and little")
    outcome = on_device(
        make_model(),
        *("--binary", "stand_in", "--rounds", "1", "--no-gpu", "--cores", "big"),
        addresses=["127.0.0.1", "localhost"],
        env={"ANDROID_SERIAL": "localhost:6520"},
    )
    assert outcome["status"] == 0, outcome["stderr"]
    assert [call["cores"] for call in outcome["calls"]] == [[max(cores)]]
    assert f"big cores ({max(cores)})" in outcome["stdout"]


@pytest.mark.parametrize(("generation", "ran_on"), [("75", "NPU"), ("79", "CPU")])
def test_the_npu_row_says_whether_the_npu_took_the_graph(on_device, make_model, qualcomm_sdk, generation, ran_on):
    outcome = on_device(make_model(), *QUICK, "--npu", qualcomm_sdk, "--json", env={"HEXAGON": generation})
    assert (outcome["status"], outcome["left_files"]) == (0, []), outcome["stderr"]
    assert [(row["asked_for"], row["ran_on"]) for row in rows(outcome)] == [("CPU", "CPU"), ("NPU", ran_on)]
    assert ["--use_npu" in call["flags"] for call in outcome["calls"]] == [False, True]


def test_make_benchmark_times_the_shipped_files_and_gives_the_photo_file_a_real_shape(on_device, make_model, tmp_path):
    # Converting the real baselines would take a minute.
    (tmp_path / "exports").mkdir()
    for name in ("mobilenet_v3_224_fp32", "mobilenet_v3_224_int8", "sa_mobilenet_paper_fp32"):
        make_model(f"exports/baselines/{name}.tflite")
    outcome = on_device(*QUICK, "--json", program=[sys.executable, "-m", "benchmarks.phone"])
    assert outcome["status"] == 0, outcome["stderr"]
    ranges = [call["flags"].get("--input_layer_value_range") for call in outcome["calls"]]
    by_name = {row["name"]: given for row, given in zip(rows(outcome), ranges, strict=True)}
    assert by_name["tilt_photo.tflite"] == "pixels,0,255:aspect,1,2"
    assert [given for name, given in by_name.items() if "tilt_int8" in name] == [None, None]  # default and mini
    assert rows(outcome)[0]["notes"] == []


def test_a_model_that_will_not_load_fails_alone(on_device, make_model):
    outcome = on_device(make_model("broken.tflite", ["Unheard"]), make_model(), *QUICK, "--json")
    broken, good = rows(outcome)
    assert outcome["status"] == 1
    assert "Unheard" in broken["error"]
    assert "median_ms" not in broken
    assert good["median_ms"] > 0


def test_each_model_that_hangs_is_killed_and_gives_no_number(on_device, make_model):
    outcome = on_device(make_model(), make_model(), *QUICK, "--timeout", "1", "--json", env={"HANG_FROM": "1"})
    assert outcome["status"] == 1
    assert [("--timeout" in row["error"], "median_ms" in row) for row in rows(outcome)] == [(True, False)] * 2
    assert (outcome["left_running"], outcome["left_files"]) == (0, [])


@pytest.mark.parametrize("event", ["interrupt", "terminate"])
def test_stopping_the_command_leaves_nothing_on_the_device(on_device, make_model, event):
    outcome = on_device(make_model(), *QUICK, env={"HANG_FROM": "1"}, once_hung=event)
    assert (outcome["status"], outcome["stdout"], len(outcome["calls"])) == (130, "", 1)
    assert (outcome["left_running"], outcome["left_files"]) == (0, [])


def test_a_pulled_cable_gives_advice_and_no_number(on_device, make_model):
    outcome = on_device(make_model(), *QUICK, "--rounds", "2", env={"HANG_FROM": "2"}, once_hung="unplug")
    assert (outcome["status"], outcome["stdout"]) == (1, "")
    assert "Check the cable" in outcome["stderr"]
    assert f"adb shell rm -r /data/local/tmp/{outcome['left_files'][0]}" in outcome["stderr"]


@pytest.mark.parametrize(
    ("addresses", "advice"), [([], "No phone is connected"), (["127.0.0.1", "localhost"], "Choose one with --serial")]
)
def test_no_phone_or_several_give_advice(on_device, make_model, addresses, advice):
    outcome = on_device(make_model(), *QUICK, addresses=addresses)
    assert (outcome["status"], outcome["stdout"]) == (1, "")
    assert advice in outcome["stderr"]


def test_a_binary_that_cannot_start_gives_advice_and_is_removed(on_device, make_model, tmp_path):
    (tmp_path / "foreign").write_text("#!/system/bin/missing-linker\n")
    outcome = on_device(make_model(), *QUICK, "--binary", "foreign")
    assert (outcome["status"], outcome["stdout"], outcome["left_files"]) == (1, "", [])
    assert "cannot start benchmark_model" in outcome["stderr"]
