"""The `android-benchmark` command."""

import argparse
import json
import signal
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from android_benchmark.benchmark_model import LITERT_VERSION
from android_benchmark.device import CLUSTERS
from android_benchmark.host import time_on_host
from android_benchmark.phone import time_on_phone
from android_benchmark.report import row_records, save_report, text_table
from android_benchmark.results import Results
from android_benchmark.timing import Plan
from tilt_keras.core.commands import make_parser, number, run_program
from tilt_keras.core.errors import UsageError

PROGRAM = "android-benchmark"
PHONE_OPTIONS = ("serial", "binary", "npu", "cores", "cool_down_s", "flags")


def main(argv: Sequence[str] | None = None) -> NoReturn:
    words = list(sys.argv[1:] if argv is None else argv)
    # argparse would take what follows -- for more models.
    split = words.index("--") if "--" in words else len(words)
    parser = make_parser(PROGRAM, "Times .tflite models on an Android phone over adb, and compares them.")
    parser.usage = f"{PROGRAM} MODEL [MODEL ...] [options] [-- --flag=value ...]"
    parser.epilog = "Flags after -- go to benchmark_model, as in: -- --use_profiler=true"
    add_arguments(parser)
    parser.set_defaults(run=run, flags=words[split + 1 :] or None)
    # A cancelled CI job cleans up as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    run_program(parser, words[:split])


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, count, seconds = parser.add_argument, number(int, 1, 100_000), number(float, 0, 86_400)
    add("models", nargs="+", type=Path, metavar="MODEL", help=".tflite files; the others are compared with the first")
    add("--threads", type=_threads, metavar="N,N", help="CPU thread counts (default: 1,2,4, as far as there are cores)")
    add("--rounds", type=count, default=Plan.rounds, metavar="N", help="interleaved rounds (default: %(default)s)")
    add("--runs", type=count, default=Plan.runs, metavar="N", help="fewest timed runs a round (default: %(default)s)")
    add("--warmup", type=seconds, default=Plan.warmup_s, metavar="S", help="seconds of warm-up (default: %(default)s)")
    add(
        "--timeout",
        type=number(float, 0.1, 86_400),
        default=Plan.timeout_s,
        metavar="S",
        help="seconds after which a model counts as hung (default: %(default)s)",
    )

    add = parser.add_argument_group("on a phone").add_argument
    add("--serial", help="which phone, as `adb devices` lists it (default: ANDROID_SERIAL, or the only one)")
    add("--binary", type=Path, metavar="FILE", help=f"your own benchmark_model (default: LiteRT {LITERT_VERSION}'s)")
    add("--cores", choices=CLUSTERS, help="pin to these cores (default: all)")
    add("--cool-down", dest="cool_down_s", type=seconds, metavar="S", help="longest wait for cooling (default: 120)")
    add("--npu", type=Path, metavar="DIR", help="also time a Snapdragon's NPU, with Qualcomm's libraries from here")
    add("--no-gpu", action="store_true", help="leave out the GPU")
    add("--no-cpu", action="store_true", help="leave out the CPU")

    add = parser.add_argument_group("on this computer").add_argument
    add("--host", action="store_true", help="time this computer's CPU instead of a phone")
    add("--cpu-time", action="store_true", help="count processor time on one thread, for a machine that is busy")

    add = parser.add_argument_group("output").add_argument
    add("--json", action="store_true", help="print a line of JSON for each row instead of the table")
    add("--max-ms", type=number(float, 0, 1e6), metavar="MS", help="exit with 1 if any row's median is above this")
    add("--reports", type=Path, default="reports", metavar="DIR", help="where reports go (default: %(default)s)")
    add("--no-report", action="store_true", help="save nothing")


def run(arguments: argparse.Namespace) -> int:
    if not arguments.no_report:
        _check_writable(arguments.reports)
    results = _measure(arguments)
    # Saved first, so that a closed pipe does not cost the measurements.
    try:
        page = None if arguments.no_report else save_report(results, arguments.reports, arguments.max_ms)
    finally:
        lines = map(json.dumps, row_records(results, arguments.max_ms)) if arguments.json else [text_table(results)]
        print(*lines, sep="\n", flush=True)
    if page:
        print(f"Saved {page}", file=sys.stderr)
    failures = results.failures(arguments.max_ms)
    for line in failures:
        print(f"{PROGRAM}: {line}", file=sys.stderr)
    return 1 if failures else 0


def _measure(arguments: argparse.Namespace) -> Results:
    if arguments.no_cpu and (arguments.threads or (arguments.no_gpu and not arguments.npu)):
        raise UsageError("--no-cpu goes with neither --threads nor, without --npu, --no-gpu.")
    threads = () if arguments.no_cpu else arguments.threads
    plan = Plan(threads, arguments.rounds, arguments.runs, arguments.warmup, arguments.timeout)
    for_phone = {name: value for name in PHONE_OPTIONS if (value := getattr(arguments, name)) is not None}
    if arguments.host:
        if for_phone or arguments.no_cpu:
            raise UsageError(
                "--serial, --binary, --npu, --cores, --cool-down, --no-cpu and flags after -- need a phone."
            )
        return time_on_host(arguments.models, plan, cpu_time=arguments.cpu_time)
    if arguments.cpu_time:
        raise UsageError("--cpu-time needs --host.")
    return time_on_phone(arguments.models, plan, gpu=not arguments.no_gpu, **for_phone)


def _check_writable(folder: Path) -> None:
    """Fails now, and not after minutes of timing."""
    nearest = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise UsageError(f"Cannot save a report in {folder}: {error.strerror}. Name a folder with --reports.") from None


def _threads(text: str) -> tuple[int, ...]:
    return tuple(int(number(int, 1, 256)(part)) for part in text.split(","))
