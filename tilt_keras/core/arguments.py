"""The flags that commands share, which name photos, runs, weights and data, and one line of output per photo."""

import argparse
import glob
import json
import os
import sys
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from tqdm import tqdm

from tilt_keras.core.commands import number
from tilt_keras.core.errors import TiltError, UsageError
from tilt_keras.core.files import naming
from tilt_keras.core.formats import WEIGHTS
from tilt_keras.core.shipped import SHIPPED_TILT_MODELS, shipped_file

Item = TypeVar("Item")
STARTS = ("imagenet", "shipped", "none")


def add_paths(parser: argparse.ArgumentParser, file: str = "a photo", line_per: str = "photo") -> None:
    parser.add_argument(
        "paths", nargs="+", type=_matching, action=_Flatten, metavar="PATH", help=f"{file}, or a folder to search"
    )
    parser.add_argument("--json", action="store_true", help=f"print one JSON object per {line_per}")
    parser.add_argument("--workers", type=number(int, 1, 60), metavar="N", help="processes (default: one per core)")


def add_estimator_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model", type=user_path, metavar="FILE", help="an exported .tflite, or mini (default: the shipped one)"
    )
    parser.add_argument("--fast", action="store_true", help="one pass of the network, as for a camera preview")
    parser.add_argument("--any-angle", action="store_true", help="do not expect photos to be near level")


def add_training_flags(parser: argparse.ArgumentParser, runs: str, minutes: str, batches: tuple[int, int]) -> Any:
    """Returns the group of the budget's flags, for a task to add to. `minutes` describes their default."""
    add, budget = parser.add_argument, parser.add_mutually_exclusive_group()
    training_time = f"minutes of training steps (default: {minutes})"
    budget.add_argument("--minutes", type=number(float, 0.001, 1e6), metavar="N", help=training_time)
    budget.add_argument("--steps", type=number(int, 1, 1e9), metavar="N", help="number of training steps")
    add("--run", dest="folder", type=user_path, metavar="DIR", help=f"default: a new folder under {runs}")
    starts = f"imagenet (default), shipped, none, a run, a {WEIGHTS}, or timm's .safetensors file"
    add("--init", default="imagenet", type=_start, metavar="FROM", help=starts)
    add("--batch-size", type=number(int, *batches), metavar="N", help="samples per step (default: the preset's)")
    add("--learning-rate", type=number(float, 1e-9, 10), metavar="R", help="the highest rate (default: the preset's)")
    add("--seed", type=number(int, 0, 1e6), default=0, metavar="N", help="for the first weights and the samples")
    return budget


def add_export_flags(parser: argparse.ArgumentParser, runs: str, exports: str) -> None:
    add = parser.add_argument
    add("--run", dest="folder", type=user_path, metavar="DIR", help=f"default: the run trained last under {runs}")
    add("-o", "--output", type=user_path, metavar="DIR", help=f"default: {exports} and the run's name")
    add("--overwrite", action="store_true", help="replace another model's files in the output folder")


def user_path(text: str) -> Path:
    """Expands ~, which Windows shells and `--flag=~/x` leave alone."""
    return Path(text).expanduser() if text[:2] in ("~", "~/", "~\\") else Path(text)


def path_or_name(names: Collection[str], text: str) -> str:
    """An absolute path, or a public set's name. A folder of that name wins: it needs no download."""
    path = user_path(text)
    return text.lower() if text.lower() in names and not path.exists() else str(path.resolve())


def weights_file_of(path: Path | None) -> Path:
    """For a --run that names a run, an export folder or the file itself. None is the shipped model."""
    if path is None:
        return shipped_file(WEIGHTS)
    if str(path).lower() in SHIPPED_TILT_MODELS and not path.exists():
        return shipped_file(WEIGHTS, str(path).lower())
    if not path.exists():
        raise TiltError(f"{path} does not exist.")
    if not path.is_dir() and path.suffix.lower() != ".npz":
        raise UsageError(f"--run takes a run, an export folder or a {WEIGHTS}, not {path}.")
    if path.is_dir() and not (path / WEIGHTS).is_file():
        raise TiltError(f"{path} has no {WEIGHTS}. A run gets one with its first validation.")
    return path / WEIGHTS if path.is_dir() else path


def with_progress(items: Iterable[Item], total: int) -> Iterable[Item]:
    return tqdm(items, total=total, unit="photo", leave=False, disable=None if total > 1 else True)


def print_line(record: Mapping[str, Any], sentence: str, as_json: bool) -> None:
    """`record` as JSON, or the file's name and the sentence. Without JSON, a failure goes to stderr."""
    stream = sys.stderr if "error" in record and not as_json else sys.stdout
    with naming("stdout"):
        tqdm.write(json.dumps(record) if as_json else printable(f"{record['file']}: {sentence}"), file=stream)
        stream.flush()


def printable(text: str) -> str:
    """Spells out control characters, so that a file's name cannot steer the terminal."""
    return "".join(c if c.isprintable() or c > "\x9f" else repr(c)[1:-1] for c in text)


def _start(text: str) -> str:
    return text if text in STARTS else str(user_path(text).resolve())


def _matching(text: str) -> list[Path]:
    """Expands *.jpg, which Windows shells leave to the program."""
    path = user_path(text)
    is_pattern = os.name == "nt" and any(wildcard in text for wildcard in "*?")
    return (is_pattern and sorted(map(Path, glob.glob(str(path).replace("[", "[[]"))))) or [path]


class _Flatten(argparse.Action):
    def __call__(self, parser: Any, namespace: argparse.Namespace, values: Any, option_string: Any = None) -> None:
        setattr(namespace, self.dest, [path for paths in values for path in paths])
