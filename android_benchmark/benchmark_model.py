"""`benchmark_model`, both LiteRT's and classic TFLite's: getting a build that the phone can run, its command line,
and what its output says of the times and of what ran the model."""

import hashlib
import http.client
import math
import re
import urllib.request
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from absl import logging

from android_benchmark.timing import INPUT_RANGES, ModelFile, Plan, Setting, Timing
from tilt_keras.core.cache import cache_folder
from tilt_keras.core.errors import TiltError, UsageError
from tilt_keras.core.files import write_whole

LITERT_VERSION = "2.2.0"
OFFICIAL_ABI = "arm64-v8a"
ELF_MACHINES = {3: "x86", 40: "armeabi-v7a", 62: "x86_64", 183: "arm64-v8a", 243: "riscv64"}

# The binary keeps the first of two values silently, so these cannot be passed through.
RESERVED_FLAGS = {
    "graph": "name the model before --",
    "num_threads": "use --threads",
    "use_gpu": "use --no-gpu or --no-cpu",
    "num_runs": "use --runs",
    "warmup_min_secs": "use --warmup",
    "dry_run": "it times nothing",
}

# Both binaries default to 16 bits on the GPU, and docs/android-app.md asks for 32. LiteRT's flag, then the classic one.
IN_32_BITS = {"--gpu-precision": "fp32", "--gpu_precision_loss_allowed": "false"}
# One of the two binaries warns of each of these, and loses nothing by it.
FOR_ONE_BINARY = {*IN_32_BITS, "--input_layer", "--input_layer_shape"}

NUMBER = r"(\d+(?:\.\d+)?(?:e[+-]\d\d)?)"
US, MS = 1e-3, 1.0
# Each figure as (pattern, factor to our unit): the classic wording, then LiteRT's.
MEAN = ((rf"timings in us:.*(?:Inference \(avg\)|no stats): {NUMBER}", US), (rf"Inference \(avg\): +{NUMBER} ms", MS))
STARTUP = ((rf"timings in us:.*Init: {NUMBER}", US), (rf"Model initialization: +{NUMBER} ms", MS))
FIRST_RUN = ((rf"First inference: {NUMBER}", US), (rf"Warmup \(first\): +{NUMBER} ms", MS))
MEMORY = ((rf"footprint.*\(MB\): init=\S+ overall={NUMBER}", 1.0), (rf"Overall footprint: +{NUMBER} MB", 1.0))
# Op profiles print the same statistics after "Timings (microseconds):" and "Memory (bytes):".
STATISTICS = re.compile(r"(?<!\): )\bcount=\d+(?: \w+=\S+| same\))*")
COMPLAINT = re.compile(r"ERROR|[Ff]ailed|Could not|Abort|Segmentation fault|Killed")

REPLACED = re.compile(r"Replacing (\d+) out of ([1-9]\d*) node\(s\) with delegate \((.+?)\) node(?:.*subgraph (\d+))?")
COMPILED = re.compile(r"Partitioned subgraph<(\d+)>, selected \d+ ops, from a total of ([1-9]\d*) ops")
VERDICT = re.compile(r"pplied (\w+) delegate, and the model graph will be (completely|partially) executed")
UNUSED = re.compile(r"Though (\w+) delegate is explicitly applied")
UNDONE = "Restored original execution plan"
DELEGATE_NAMES = {
    "XNNPACK": "xnnpack",
    "GPU": "gpu|mldrift|litert_(cl|opengl|webgpu|vulkan)",
    "NPU": "dispatch",
    "NNAPI": "nnapi",
    "Hexagon": "hexagon",
}


class RunFailed(Exception):
    """This model gave no time in this setting. The others still can."""


@dataclass(frozen=True)
class Download:
    url: str
    size_bytes: int
    sha256_start: str

    def matches(self, content: bytes) -> bool:
        return len(content) == self.size_bytes and hashlib.sha256(content).hexdigest().startswith(self.sha256_start)


# Google publishes no checksum. This much of it is what other users of the file report.
OFFICIAL = Download(
    f"https://storage.googleapis.com/litert/binaries/{LITERT_VERSION}/android_arm64/benchmark_model",
    size_bytes=8_020_656,
    sha256_start="f3729eaf",
)


def official_binary(abis: Sequence[str], download: Download = OFFICIAL) -> Path:
    """The pinned release, downloaded once and checked each time."""
    if abis[0] != OFFICIAL_ABI:
        raise TiltError(
            f"This device's ABI is {abis[0]}, and the pinned benchmark_model is for {OFFICIAL_ABI}. "
            f"Pass a build for {abis[0]} with --binary."
        )
    cached = cache_folder("benchmark-model") / f"{LITERT_VERSION}-{OFFICIAL_ABI}"
    if not (cached.is_file() and download.matches(cached.read_bytes())):
        write_whole(cached, _fetch(download))
    return cached


def check_binary(file: Path, abis: Sequence[str]) -> None:
    """Takes a program for one of these ABIs, or a script that wraps one."""
    if not file.is_file():
        raise TiltError(f"There is no file {file}. --binary takes an Android build of benchmark_model.")
    content = file.read_bytes()
    if content.startswith(b"#!"):
        return
    if (abi := elf_abi(content)) is None:
        raise TiltError(f"{file} is not an Android program. --binary takes benchmark_model itself, not its APK.")
    if abi not in abis:
        raise TiltError(f"{file} is built for {abi}, and the phone runs {', '.join(abis)}. Pass a build for {abis[0]}.")


def benchmark_flags(graph: str, model: ModelFile, setting: Setting, plan: Plan, passed: Sequence[str]) -> list[str]:
    """For LiteRT's binary and the classic one alike. The user's own flags come last, and win."""
    flags = {
        "--graph": graph,
        "--num_threads": str(setting.threads),
        "--use_gpu": str(setting.chip == "GPU").lower(),
        "--num_runs": str(plan.runs),
        "--warmup_min_secs": f"{plan.warmup_s:g}",
    }
    if setting.chip == "GPU" and flag_names(passed).isdisjoint(IN_32_BITS):
        flags |= IN_32_BITS
    if shapes := model.input_shapes:
        flags["--input_layer_value_range"] = ":".join("{},{},{}".format(name, *INPUT_RANGES[name]) for name in shapes)
        # The classic binary takes a range only for an input that these two have named.
        flags["--input_layer"] = ",".join(shapes)
        flags["--input_layer_shape"] = ":".join(",".join(map(str, shape)) for shape in shapes.values())
    return [*(f"{name}={value}" for name, value in flags.items() if name not in flag_names(passed)), *passed]


def flag_names(flags: Sequence[str]) -> set[str]:
    return {flag.partition("=")[0] for flag in flags}


def check_passed_flags(flags: Sequence[str]) -> None:
    for flag in flags:
        if not (match := re.match(r"--([\w-]+)=", flag)):
            raise UsageError(f"benchmark_model reads only --name=value, such as --use_profiler=true, not {flag!r}.")
        if match[1] in RESERVED_FLAGS:
            raise UsageError(f"--{match[1]} cannot be passed through: {RESERVED_FLAGS[match[1]]}.")


def parse_timing(log: str) -> Timing:
    """The timed runs. Raises RunFailed for a log that has none, rather than pass the warm-up off for them."""
    mean_ms, startup_ms = _figure(log, MEAN), _figure(log, STARTUP)
    lines = STATISTICS.findall(log)
    if "Benchmarking failed" in log or mean_ms is None or startup_ms is None or not lines:
        raise RunFailed(complaint(log))
    us = {key: float(value) for key, value in re.findall(rf"(\w+)={NUMBER}", lines[-1])}
    # One run, or runs that all took the same time, are printed as `curr` alone.
    mean_us = us.get("avg", us.get("curr"))
    # LiteRT's summary is rounded to 0.01 ms.
    if mean_us is None or not math.isclose(mean_us * US, mean_ms, rel_tol=1e-4, abs_tol=0.01):
        raise RunFailed("The log's summary does not match its timed runs.")
    only_us = None if "avg" in us else mean_us
    median_us, p95_us = us.get("median", only_us), us.get("p95", only_us)
    return Timing(
        runs=int(us["count"]),
        mean_ms=mean_us * US,
        min_ms=us.get("min", mean_us) * US,
        median_ms=None if median_us is None else median_us * US,
        p95_ms=None if p95_us is None else p95_us * US,
        startup_ms=startup_ms,
        first_run_ms=_figure(log, FIRST_RUN),
        memory_mb=_figure(log, MEMORY),
        delegates=parse_delegates(log),
    )


def parse_delegates(log: str) -> dict[str, float | None]:
    """Each delegate's share of the model's nodes, from 0 to 1. None is a part whose size the log does not give.

    Only the log can tell what ran a model: a run that asks for the GPU or NPU may time the CPU and succeed.
    """
    taken: Counter[str] = Counter()
    subgraph_sizes: dict[str | None, int] = {}
    verdicts: dict[str, float | None] = {}
    before_compiling = dict(COMPILED.findall(log))
    for line in log.splitlines():
        if match := REPLACED.search(line):
            name, size = _short_name(match[3]), int(match[2])
            # The NPU's compiler has by now folded all that it took into a few nodes.
            folded = max(int(before_compiling.pop(match[4], 0)) - size, 0) if name == "NPU" else 0
            taken[name] += int(match[1]) + folded
            # A later delegate counts what an earlier one took as a single node, so only the first total is true.
            subgraph_sizes.setdefault(match[4], size + folded)
        elif match := VERDICT.search(line):
            verdicts[_short_name(match[1])] = 1.0 if match[2] == "completely" else None
        elif match := UNUSED.search(line):
            del taken[_short_name(match[1])]
        elif UNDONE in line:
            taken.clear()
            verdicts.clear()
    nodes = sum(subgraph_sizes.values())
    return verdicts | {name: min(count / nodes, 1.0) for name, count in taken.items() if count}


def hardware(delegates: Mapping[str, float | None]) -> str:
    """Such as "CPU", "GPU" or "GPU + CPU"."""
    accelerators = {name: share for name, share in delegates.items() if name != "XNNPACK"}
    left_to_cpu = 1 - sum(share or 0 for share in accelerators.values())
    return " + ".join([*accelerators, "CPU"] if left_to_cpu > 1e-9 else accelerators)


def complaint(log: str) -> str:
    """The lines of a failed run that are likeliest to say why."""
    lines = [line.strip() for line in log.splitlines() if line.strip() and "Benchmarking failed" not in line]
    complaints = list(dict.fromkeys(filter(COMPLAINT.search, lines)))
    return f'"{" | ".join(complaints[-5:] or lines[-1:])}".' if lines else "It printed nothing."


def ignored_flags(log: str) -> list[str]:
    """The binary only warns about a flag that it does not know."""
    match = re.search(r"Unconsumed cmdline flags: (.*)", log)
    return re.findall(r"(?<!\S)--[\w-]+", match[1]) if match else []


def elf_abi(content: bytes) -> str | None:
    return ELF_MACHINES.get(int.from_bytes(content[18:20], "little")) if content.startswith(b"\x7fELF") else None


def _fetch(download: Download) -> bytes:
    logging.info("Downloading %s", download.url)
    advice = "Check the network, or get the file another way and pass it with --binary."
    try:
        with urllib.request.urlopen(download.url, timeout=60) as response:
            content = response.read(download.size_bytes + 1)
    except (OSError, http.client.HTTPException) as error:
        raise TiltError(f"Could not download {download.url}: {error}. {advice}") from error
    if not download.matches(content):
        raise TiltError(
            f"{download.url} did not answer with the known file, of {download.size_bytes:,} bytes and a SHA-256 that "
            f"starts {download.sha256_start}. It was neither kept nor run. {advice}"
        )
    return content


def _figure(log: str, wordings: tuple[tuple[str, float], ...]) -> float | None:
    for pattern, factor in wordings:
        if match := re.search(pattern, log):
            return float(match[1]) * factor
    return None


def _short_name(delegate: str) -> str:
    return next((name for name, pattern in DELEGATE_NAMES.items() if re.search(pattern, delegate.lower())), delegate)
