"""The command line of `benchmark_model`. LiteRT's binary and the classic one both know every flag set here."""

import re
from collections.abc import Sequence

from android_benchmark.plan import Plan, Setting
from tilt_keras.core.errors import UsageError

# The binary keeps the first of two values silently, so these cannot be passed through.
OURS = {
    "graph": "name the model before --",
    "num_threads": "use --threads",
    "use_gpu": "use --no-gpu or --no-cpu",
    "num_runs": "use --runs",
    "warmup_min_secs": "use --warmup",
    "dry_run": "it times nothing",
}


def check_passed_flags(flags: Sequence[str]) -> None:
    for flag in flags:
        if not (match := re.match(r"--([\w-]+)=", flag)):
            raise UsageError(f"benchmark_model reads only --name=value, such as --use_profiler=true, not {flag!r}.")
        if match[1] in OURS:
            raise UsageError(f"--{match[1]} cannot be passed through: {OURS[match[1]]}.")


def benchmark_flags(graph: str, setting: Setting, plan: Plan) -> list[str]:
    return [
        f"--graph={graph}",
        f"--num_threads={setting.threads}",
        f"--use_gpu={str(setting.gpu).lower()}",
        f"--num_runs={plan.runs}",
        f"--warmup_min_secs={plan.warmup_s:g}",
    ]
