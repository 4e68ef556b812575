"""The flags that say which photos and weights to use, which the commands of the `train` extra share."""

import argparse
from pathlib import Path

from tilt_keras.core.arguments import user_path
from tilt_keras.core.commands import number
from tilt_keras.core.errors import TiltError, UsageError
from tilt_keras.core.shipped import shipped_file
from tilt_keras.tilt.data import public_sets

WEIGHTS = "weights.npz"


def add_data_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    photos = f"upright photos, tilted ones with a labels.csv, {' or '.join(public_sets.NAMES)}"
    add("--data", type=data_source, metavar="DIR", help=f"{photos} (default: built-in scenes)")
    weights = "how often a subfolder's photos are drawn, such as pets=0.3,streets=2 (default: 1)"
    add("--source-weights", type=_source_weights, default={}, metavar="NAME=W,…", help=weights)
    add("--size", type=_input_size, metavar="N", help="the final input size in pixels, a multiple of 32")
    interval = "the paper's I: the width of the multi-label target, and a limit to score at (default: 2)"
    add("--interval", type=number(float, 0, 45), metavar="DEG", help=interval)


def data_source(text: str) -> str:
    """An absolute path, or a public set's name. A folder of that name wins: it needs no download."""
    path = user_path(text)
    return text.lower() if text.lower() in public_sets.NAMES and not path.exists() else str(path.resolve())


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


def _source_weights(text: str) -> dict[str, float]:
    pairs = [pair.rpartition("=") for pair in text.split(",") if pair.strip()]
    if not all(name for name, _, _ in pairs):
        raise argparse.ArgumentTypeError(f"{text!r} is not a list such as pets=0.3,streets=2")
    return {name.strip(): number(float, 0, 1000)(weight) for name, _, weight in pairs}


def _input_size(text: str) -> int:
    if (size := int(number(int, 64, 512)(text))) % 32:
        raise argparse.ArgumentTypeError(f"{size} is not a multiple of 32")
    return size
