"""The flags that name runs, weights and data, which both tasks' commands share."""

import argparse
from collections.abc import Collection
from pathlib import Path
from typing import Any

from tilt_keras.core.arguments import user_path
from tilt_keras.core.commands import number
from tilt_keras.core.errors import TiltError, UsageError
from tilt_keras.core.shipped import shipped_file

WEIGHTS = "weights.npz"
STARTS = ("imagenet", "shipped", "none")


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


def path_or_name(names: Collection[str], text: str) -> str:
    """An absolute path, or a public set's name. A folder of that name wins: it needs no download."""
    path = user_path(text)
    return text.lower() if text.lower() in names and not path.exists() else str(path.resolve())


def weights_file_of(path: Path | None) -> Path:
    """For a --run that names a run, an export folder or the file itself. None is the shipped model."""
    if path is None:
        try:
            return shipped_file(WEIGHTS)
        except TiltError:
            raise TiltError(
                f"This install lacks the shipped {WEIGHTS}. Add --run with exports/default of a checkout."
            ) from None
    if not path.exists():
        raise TiltError(f"{path} does not exist.")
    if not path.is_dir() and path.suffix.lower() != ".npz":
        raise UsageError(f"--run takes a run, an export folder or a {WEIGHTS}, not {path}.")
    if path.is_dir() and not (path / WEIGHTS).is_file():
        raise TiltError(f"{path} has no {WEIGHTS}. A run gets one with its first validation.")
    return path / WEIGHTS if path.is_dir() else path


def _start(text: str) -> str:
    return text if text in STARTS else str(user_path(text).resolve())
