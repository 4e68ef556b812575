"""Times models on this computer's CPU with LiteRT."""

import importlib.metadata
import os
import platform
import re
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from absl import logging

from android_benchmark.host_process import warm_process
from android_benchmark.model_files import ModelFile, read_models
from android_benchmark.plan import Plan, Setting
from android_benchmark.results import Results, Target
from android_benchmark.rounds import run_rounds
from android_benchmark.trial import Trial
from tilt_keras.core.errors import UsageError

RUNS_PER_TURN = 5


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
    settings = plan.settings(os.cpu_count(), gpu=False)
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
            processes = [stack.enter_context(warm_process(model.path, setting.threads, plan)) for model in order]
            for done in range(0, plan.runs, RUNS_PER_TURN):
                for process in processes:
                    process.run(min(RUNS_PER_TURN, plan.runs - done))
            return [process.trial(setting.threads, cpu_time) for process in processes]

    series = run_rounds(models, settings, plan.rounds, time_in_turns)
    notes = []
    if cpu_time:
        notes.append("Runs are timed on the processor's clock, which leaves out waits for a core.")
    if any(trial.disturbed for one in series for trial in one.trials):
        notes.append("Other programs took the processor in the rounds marked busy. Close them, or pass --cpu-time.")
    return Results.of(target, plan, series, notes)


def _processor() -> str:
    # On Linux, `platform` knows only the architecture.
    cpuinfo = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""
    name = re.search(r"^model name\s*: (.+)", cpuinfo, re.MULTILINE)
    return name[1] if name else platform.processor()
