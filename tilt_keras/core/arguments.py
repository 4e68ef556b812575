"""What the commands that go through photos share: their flags, and one line of output per photo."""

import argparse
import glob
import json
import os
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from tqdm import tqdm

from tilt_keras.core.commands import number
from tilt_keras.core.files import naming

Item = TypeVar("Item")


def add_paths(parser: argparse.ArgumentParser, file: str = "a photo", line_per: str = "photo") -> None:
    parser.add_argument(
        "paths", nargs="+", type=_matching, action=_Flatten, metavar="PATH", help=f"{file}, or a folder to search"
    )
    parser.add_argument("--json", action="store_true", help=f"print one JSON object per {line_per}")
    parser.add_argument("--workers", type=number(int, 1, 60), metavar="N", help="processes (default: one per core)")


def add_estimator_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model", type=user_path, metavar="FILE", help="an exported .tflite (default: the shipped one)"
    )
    parser.add_argument("--fast", action="store_true", help="one pass of the network, as on a phone")
    parser.add_argument("--any-angle", action="store_true", help="do not expect photos to be near level")


def user_path(text: str) -> Path:
    """Expands ~, which Windows shells and `--flag=~/x` leave alone."""
    return Path(text).expanduser() if text[:2] in ("~", "~/", "~\\") else Path(text)


def _matching(text: str) -> list[Path]:
    """Expands *.jpg, which Windows shells leave to the program."""
    path = user_path(text)
    is_pattern = os.name == "nt" and any(wildcard in text for wildcard in "*?")
    return (is_pattern and sorted(map(Path, glob.glob(str(path).replace("[", "[[]"))))) or [path]


class _Flatten(argparse.Action):
    def __call__(self, parser: Any, namespace: argparse.Namespace, values: Any, option_string: Any = None) -> None:
        setattr(namespace, self.dest, [path for paths in values for path in paths])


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
