"""Times models on this computer's CPU with LiteRT."""

import importlib.metadata
import json
import os
import platform
import re
import sys
import tempfile
import threading
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from subprocess import PIPE, Popen
from typing import Any

import numpy as np
from absl import logging

from android_benchmark.benchmark_model import complaint
from android_benchmark.results import Results, Target
from android_benchmark.timing import INPUT_RANGES, ModelFile, Plan, Setting, Timing, Trial, read_models, run_rounds
from tilt_keras.core.errors import UsageError

WORKER = Path(__file__).with_name("host_worker.py")
RUNS_PER_TURN = 5
BUSY_SHARE = 0.1
# Windows counts processor time in ticks of 16 ms, so a short trial can seem to have waited when it did not.
BUSY_FLOOR_MS = 50.0


def time_on_host(
    files: Sequence[str | os.PathLike[str]], plan: Plan | None = None, *, cpu_time: bool = False
) -> Results:
    """`cpu_time` counts only the time on a processor, on one thread, which steadies ratios on a shared machine."""
    plan = plan or Plan()
    if cpu_time:
        if plan.threads not in (None, (1,)) or sys.platform == "win32":
            raise UsageError("--cpu-time needs --threads 1, and a finer clock than Windows has.")
        plan = replace(plan, threads=(1,))
    models = read_models(files)
    settings = plan.settings(os.cpu_count())
    target = Target(
        kind="host",
        name="",
        processor=_processor(),
        system=platform.system(),
        abi=platform.machine(),
        runtime=f"LiteRT {importlib.metadata.version('ai-edge-litert')}",
        details={"clock": "processor" if cpu_time else "wall", "core_count": os.cpu_count()},
    )
    logging.info("%s", target)

    def time_in_turns(order: Sequence[ModelFile], setting: Setting) -> list[Trial]:
        # Fresh processes each round, so that a lucky memory layout counts as noise and not as a difference.
        with ExitStack() as stack:
            processes = [HostProcess(stack, model, setting.threads, plan) for model in order]
            for done in range(0, plan.runs, RUNS_PER_TURN):
                for process in processes:
                    process.run(min(RUNS_PER_TURN, plan.runs - done))
            return [process.trial(setting.threads, cpu_time) for process in processes]

    trials = run_rounds(models, settings, plan.rounds, time_in_turns)
    notes = []
    if cpu_time:
        notes.append("Runs are timed on the processor's clock, which leaves out waits for a core.")
    if any(trial.disturbed for series in trials.values() for trial in series):
        notes.append("Other programs took the processor in the rounds marked busy. Close them, or pass --cpu-time.")
    return Results.of(target, plan, trials, notes)


class HostProcess:
    """One warm `host_worker`, which ends with `stack`. After a failure it does no more, and its trial says why."""

    def __init__(self, stack: ExitStack, model: ModelFile, threads: int, plan: Plan) -> None:
        ranges = json.dumps({name: INPUT_RANGES[name] for name in model.input_shapes})
        command = [sys.executable, "-P", str(WORKER), str(model.path), str(threads), str(plan.warmup_s), ranges]
        self._log = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self._process = stack.enter_context(Popen(command, bufsize=0, stdin=PIPE, stdout=PIPE, stderr=self._log))
        stack.callback(self._process.kill)
        self._timeout_s = plan.timeout_s
        self._failed = self._hung = False
        self._runs_ms: list[tuple[float, float]] = []
        self._loading = self._answer()

    def run(self, count: int) -> None:
        assert self._process.stdin
        # A process that has died shows as a missing answer.
        with suppress(OSError):
            self._process.stdin.write(b"%d\n" % count)
        self._runs_ms += self._answer() or []

    def trial(self, threads: int, cpu_time: bool) -> Trial:
        self._log.seek(0)
        log = self._log.read().decode(errors="replace")
        if self._hung:
            return Trial(log, error=f"It gave no answer in {self._timeout_s:g} s. Raise --timeout if it is only slow.")
        if self._failed:
            return Trial(log, error=f"LiteRT cannot run it: {complaint(log)} Export it again, with built-in ops only.")
        wall_ms, processor_ms = np.transpose(self._runs_ms)
        times_ms = processor_ms if cpu_time else wall_ms
        timing = Timing(
            runs=len(times_ms),
            mean_ms=float(times_ms.mean()),
            min_ms=float(times_ms.min()),
            median_ms=float(np.median(times_ms)),
            p95_ms=float(np.percentile(times_ms, 95)),
            **self._loading,
        )
        busy = threads == 1 and not cpu_time and waited_for_a_core(wall_ms.sum(), processor_ms.sum())
        log += "wall_ms processor_ms\n" + "".join(f"{wall:.4f} {cpu:.4f}\n" for wall, cpu in self._runs_ms)
        return Trial(log, timing, disturbed="busy" if busy else None)

    def _answer(self) -> Any:
        assert self._process.stdout
        watchdog = threading.Timer(self._timeout_s, self._give_up)
        watchdog.daemon = True
        watchdog.start()
        try:
            line = self._process.stdout.readline()
        finally:
            watchdog.cancel()
        self._failed |= not line.endswith(b"\n")
        return None if self._failed else json.loads(line)

    def _give_up(self) -> None:
        self._hung = True
        self._process.kill()


def waited_for_a_core(wall_ms: float, processor_ms: float) -> bool:
    """Holds for one thread only: several spin while they wait for each other."""
    return wall_ms - processor_ms > max(BUSY_SHARE * wall_ms, BUSY_FLOOR_MS)


def _processor() -> str:
    # On Linux, `platform` knows only the architecture.
    cpuinfo = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""
    name = re.search(r"^model name\s*: (.+)", cpuinfo, re.MULTILINE)
    return name[1] if name else platform.processor()
