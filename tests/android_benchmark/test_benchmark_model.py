import hashlib
import http.server
import random
import threading

import pytest

from android_benchmark.benchmark_model import (
    Download,
    RunFailed,
    benchmark_flags,
    check_binary,
    hardware,
    ignored_flags,
    official_binary,
    parse_delegates,
    parse_timing,
)
from android_benchmark.timing import Plan, Setting, read_models
from tilt_keras.core.errors import TiltError

# runs, mean, median, p95, start-up, memory, delegates, hardware
TIMED = {
    "classic-2019-cpu-op-profiling": (50, 115.062, None, None, 1.892, None, {}, "CPU"),
    "classic-old-cpu-tail": (50, 249.684, None, None, 16.242, 138.809, {}, "CPU"),
    "classic-old-gpu-full-op-profiling": (110, 8.68033, None, None, 1451.507, 63.4883, {"GPU": 1}, "GPU"),
    "classic-xnnpack": (50, 699.438, 576.856, 1373.207, 102.32, 99.2031, {"XNNPACK": 1}, "CPU"),
    "classic-gpu-full-nnapi-unused": (50, 309.35, 307.968, 315.711, 5664.363, 375.48, {"GPU": 1}, "GPU"),
    "classic-gpu-full-logcat": (25, 285.406, 282.402, 285.293, 5427.664, 132.188, {"GPU": 1}, "GPU"),
    "classic-gpu-partial-logcat": (
        *(25, 277.358, 276.62, 282.182, 2038.703, 155.484),
        *({"GPU": 54 / 559, "XNNPACK": 456 / 559}, "GPU + CPU"),
    ),
    "classic-nnapi-not-applied": (25, 281.831, 270.283, 340.777, 123.396, 122.793, {"XNNPACK": 510 / 559}, "CPU"),
    "litert-cpu-profiler": (2112, 0.464545, 0.462, 0.478, 4.48, 11.51, {"XNNPACK": 1}, "CPU"),
    # Published without its start, where the delegate is named. No accelerator is claimed without evidence.
    "litert-npu-results-block": (65, 15.1252, 16.621, 17.564, 502.36, 80.99, {}, "CPU"),
}
FAILED = {"classic-gpu-failed": "Failed to apply GPU delegate", "classic-old-nnapi-failed": "ANEURALNETWORKS_OP_FAILED"}


def log_of(timed, mean):
    return f"count=1 curr=7\n{timed}\nInference timings in us: Init: 900, First inference: 7, Inference (avg): {mean}\n"


def replacing(taken, total, delegate, subgraph=0):
    return (
        f"VERBOSE: Replacing {taken} out of {total} node(s) with delegate ({delegate}) node, "
        f"yielding 1 partitions for subgraph {subgraph} (main).\n"
    )


def test_every_published_log_has_an_expectation(test_data):
    files = (test_data / "android-output").glob("*.txt")
    assert {file.stem for file in files if file.stem.startswith(("classic", "litert"))} == {*TIMED, *FAILED}


@pytest.mark.parametrize("stem", TIMED)
def test_published_logs_give_their_timed_runs(published, stem):
    timing = parse_timing(published(stem))
    figures = timing.runs, timing.mean_ms, timing.median_ms, timing.p95_ms, timing.startup_ms, timing.memory_mb
    assert figures == pytest.approx(TIMED[stem][:6])
    assert (timing.delegates, hardware(timing.delegates)) == TIMED[stem][6:]


@pytest.mark.parametrize("stem", FAILED)
def test_published_failures_give_their_reason_and_no_delegate(published, stem):
    with pytest.raises(RunFailed, match=FAILED[stem]):
        parse_timing(published(stem))
    assert parse_delegates(published(stem)) == {}


@pytest.mark.parametrize(
    ("timed", "mean", "median_ms"),
    [
        ("count=1 curr=1500", "1500", 1.5),
        ("count=9 curr=1500(all same)", "1500", 1.5),
        ("count=9 curr=1500(all same) p5=1500 median=1500 p95=1500", "1500", 1.5),
        ("count=2 first=2950000 min=2950000 avg=2.95034e+06 std=340 median=2950680", "2.95034e+06", 2950.68),
    ],
)
def test_short_and_scientific_forms_are_read(timed, mean, median_ms):
    assert parse_timing(log_of(timed, mean)).median_ms == pytest.approx(median_ms)


@pytest.mark.parametrize("timed", ["", "count=0"])
def test_the_warm_up_never_passes_for_the_timed_runs(timed):
    with pytest.raises(RunFailed):
        parse_timing(log_of(timed, 1500))


def test_any_printed_time_is_read_back():
    chance = random.Random(0)
    for _ in range(300):
        mean, median = 10 ** chance.uniform(0, 8), chance.randrange(1, 10**8)
        timing = parse_timing(log_of(f"count=50 min=1 avg={mean:g} std=3 p5=1 median={median} p95=9", f"{mean:g}"))
        assert (timing.mean_ms, timing.median_ms) == pytest.approx((mean / 1000, median / 1000), rel=1e-5)


def test_a_damaged_log_gives_the_true_mean_or_no_number(damaged):
    log = replacing(5, 9, "LITERT_CL") + log_of("count=50 min=1400 avg=1512.5 std=3 median=1490 p95=1800", 1512.5)
    means = set()
    for variant in damaged(log, 1000):
        try:
            means.add(round(parse_timing(variant).mean_ms, 1))
        except RunFailed:
            means.add(None)
    assert means == {1.5, None}


@pytest.mark.parametrize(
    ("log", "ran_on"),
    [
        ("INFO: Use gpu: [1]\nINFO: GPU delegate created.\n" + replacing(9, 9, "TfLiteXNNPackDelegate"), "CPU"),
        (replacing(9, 9, "LITERT_CL"), "GPU"),
        (replacing(999, 1000, "LITERT_OPENGL"), "GPU + CPU"),
        (replacing(9, 9, "LITERT_CL") + replacing(4, 4, "TfLiteXNNPackDelegate", subgraph=1), "GPU + CPU"),
        (replacing(9, 9, "LITERT_CL") + "ERROR: Restored original execution plan after delegate failure.", "CPU"),
        ("Applied GPU delegate, and the model graph will be partially executed by the delegate.", "GPU + CPU"),
        (replacing(1, 1, "DispatchDelegate"), "NPU"),
    ],
)
def test_the_hardware_is_what_took_the_nodes(log, ran_on):
    assert hardware(parse_delegates(log)) == ran_on


@pytest.mark.parametrize(
    ("after_compiling", "shares"),
    [
        (replacing(1, 1, "DispatchDelegate"), {"NPU": 1}),
        (replacing(2, 12, "DispatchDelegate") + replacing(4, 12, "XNNPack"), {"NPU": 0.95, "XNNPACK": 0.02}),
        ("ERROR: Failed to apply compiler plugins\n" + replacing(200, 200, "XNNPack"), {"XNNPACK": 1}),
    ],
)
def test_the_npus_share_counts_the_models_own_nodes_and_needs_the_delegate(after_compiling, shares):
    compiled = "INFO: Partitioned subgraph<0>, selected 190 ops, from a total of 200 ops. resulted in 2 partitions.\n"
    assert parse_delegates(compiled + after_compiling) == shares


@pytest.mark.parametrize(
    ("chip", "passed", "precision"),
    [
        ("GPU", [], ["--gpu-precision=fp32", "--gpu_precision_loss_allowed=false"]),
        ("GPU", ["--gpu-precision=fp16"], ["--gpu-precision=fp16"]),
        ("CPU", [], []),
    ],
)
def test_the_gpu_is_asked_for_32_bits_unless_the_user_says_otherwise(make_model, chip, passed, precision):
    flags = benchmark_flags("graph", *read_models([make_model()]), Setting(1, chip), Plan(), passed)
    assert [flag for flag in flags if "precision" in flag] == precision


def test_flags_that_the_binary_ignored_are_named():
    assert ignored_flags("WARN: Unconsumed cmdline flags: --use_npu=true --a-b=c--d\r\n") == ["--use_npu", "--a-b"]


ARM64 = b"\x7fELF" + bytes(14) + b"\xb7\x00" + bytes(100)
PHONE = ("arm64-v8a", "armeabi-v7a")
# status, body, length announced
ANSWERS = {
    "/good": (200, ARM64, len(ARM64)),
    "/missing": (404, b"", 0),
    "/cut-short": (200, ARM64[:60], len(ARM64)),
    "/login-page": (200, b"<html>", 6),
    "/changed": (200, ARM64[:-1] + b"x", len(ARM64)),
    "/longer": (200, ARM64 + b"x", len(ARM64) + 1),
}


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("TILT_CACHE", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            status, body, length = ANSWERS[self.path]
            self.send_response(status)
            self.send_header("Content-Length", str(length))
            self.end_headers()
            self.wfile.write(body)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, args=(0.01,)).start()
        known = len(ARM64), hashlib.sha256(ARM64).hexdigest()[:8]
        yield lambda path: Download(f"http://127.0.0.1:{running.server_port}{path}", *known)
        running.shutdown()


def test_the_binary_is_downloaded_once(server):
    assert official_binary(PHONE, server("/good")).read_bytes() == ARM64
    assert official_binary(PHONE, server("/missing")).read_bytes() == ARM64


def test_a_cached_file_that_does_not_match_is_never_used(server):
    official_binary(PHONE, server("/good")).write_bytes(ANSWERS["/changed"][1])
    with pytest.raises(TiltError, match="did not answer with the known file"):
        official_binary(PHONE, server("/changed"))
    assert official_binary(PHONE, server("/good")).read_bytes() == ARM64


@pytest.mark.parametrize("path", sorted(ANSWERS.keys() - {"/good"}))
def test_a_failed_or_wrong_download_gives_advice_and_caches_nothing(server, tmp_path, path):
    with pytest.raises(TiltError, match="--binary"):
        official_binary(PHONE, server(path))
    assert not [file for file in tmp_path.rglob("*") if file.is_file()]


def test_a_phone_with_another_abi_is_told_to_bring_its_own_binary(server):
    with pytest.raises(TiltError, match="build for armeabi-v7a with --binary"):
        official_binary(["armeabi-v7a"], server("/good"))


@pytest.mark.parametrize(("content", "reason"), [(ARM64, "built for arm64-v8a"), (b"PK\x03\x04", "not its APK")])
def test_a_binary_that_the_phone_cannot_run_is_refused(tmp_path, content, reason):
    (tmp_path / "binary").write_bytes(content)
    with pytest.raises(TiltError, match=reason):
        check_binary(tmp_path / "binary", ["x86_64"])
