"""Writes that leave the old file or the whole new one, whenever the process is killed."""

import itertools
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4


@contextmanager
def replacing(target: Path, made_from: Iterable[Path] = ()) -> Iterator[Path]:
    """Yields a hidden path with the same suffix beside `target`, and moves it there if the block succeeds.

    The file is never more open to others than any of the photos that it is `made_from`.
    """
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".part-{uuid4().hex[:12]}{target.suffix}")
    try:
        partial.touch(mode_for(made_from))
        yield partial
        os.replace(partial, target)
    finally:
        partial.unlink(missing_ok=True)


def mode_for(sources: Iterable[Path]) -> int:
    """The permissions that all of these files grant to others, and the owner's own."""
    mode = 0o666
    for source in sources:
        with suppress(OSError):
            mode &= source.stat().st_mode
    return mode | 0o600


def numbered_names(wanted: Path) -> Iterator[Path]:
    """name.jpg, name-2.jpg, name-3.jpg and so on."""
    yield wanted
    for number in itertools.count(2):
        yield wanted.with_name(f"{wanted.stem}-{number}{wanted.suffix}")


def free_name(wanted: Path) -> Path:
    """The first of `numbered_names` that nothing has."""
    return next(path for path in numbered_names(wanted) if not os.path.lexists(path))
