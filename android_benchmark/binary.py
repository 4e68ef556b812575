"""`benchmark_model`: getting a build that the phone can run, and its command line."""

import http.client
import re
import urllib.request
from collections.abc import Sequence
from pathlib import Path

from absl import logging

from android_benchmark.timing import Plan, Setting
from tilt_keras.core.cache import cache_folder
from tilt_keras.core.errors import TiltError, UsageError
from tilt_keras.core.files import replacing

LITERT_VERSION = "2.2.0"
OFFICIAL_ABI = "arm64-v8a"
OFFICIAL_URL = f"https://storage.googleapis.com/litert/binaries/{LITERT_VERSION}/android_arm64/benchmark_model"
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


def official_binary(abis: Sequence[str], url: str = OFFICIAL_URL) -> Path:
    """The pinned release, downloaded once."""
    if abis[0] != OFFICIAL_ABI:
        raise TiltError(
            f"This device's ABI is {abis[0]}, and the pinned benchmark_model is for {OFFICIAL_ABI}. "
            f"Pass a build for {abis[0]} with --binary."
        )
    cached = cache_folder("benchmark-model") / f"{LITERT_VERSION}-{OFFICIAL_ABI}"
    if not cached.is_file():
        content = _download(url)
        with replacing(cached) as partial:
            partial.write_bytes(content)
    return cached


def check_binary(file: Path, abis: Sequence[str]) -> None:
    """Takes a program for one of these ABIs, or a script that wraps one."""
    if not file.is_file():
        raise TiltError(f"There is no file {file}. --binary takes an Android build of benchmark_model.")
    content = file.read_bytes()
    if content.startswith(b"#!"):
        return
    if (abi := _abi(content)) is None:
        raise TiltError(f"{file} is not an Android program. --binary takes benchmark_model itself, not its APK.")
    if abi not in abis:
        raise TiltError(f"{file} is built for {abi}, and the phone runs {', '.join(abis)}. Pass a build for {abis[0]}.")


def benchmark_flags(graph: str, setting: Setting, plan: Plan) -> list[str]:
    """LiteRT's binary and the classic one both know all of these."""
    return [
        f"--graph={graph}",
        f"--num_threads={setting.threads}",
        f"--use_gpu={str(setting.gpu).lower()}",
        f"--num_runs={plan.runs}",
        f"--warmup_min_secs={plan.warmup_s:g}",
    ]


def check_passed_flags(flags: Sequence[str]) -> None:
    for flag in flags:
        if not (match := re.match(r"--([\w-]+)=", flag)):
            raise UsageError(f"benchmark_model reads only --name=value, such as --use_profiler=true, not {flag!r}.")
        if match[1] in RESERVED_FLAGS:
            raise UsageError(f"--{match[1]} cannot be passed through: {RESERVED_FLAGS[match[1]]}.")


def _download(url: str) -> bytes:
    logging.info("Downloading %s", url)
    advice = "Check the network, or get the file another way and pass it with --binary."
    try:
        with urllib.request.urlopen(url, timeout=60) as response:
            content = response.read()
    except (OSError, http.client.HTTPException) as error:
        raise TiltError(f"Could not download {url}: {error}. {advice}") from error
    if _abi(content) != OFFICIAL_ABI:
        raise TiltError(f"{url} did not answer with an {OFFICIAL_ABI} program. {advice}")
    return content


def _abi(content: bytes) -> str | None:
    return ELF_MACHINES.get(int.from_bytes(content[18:20], "little")) if content.startswith(b"\x7fELF") else None
