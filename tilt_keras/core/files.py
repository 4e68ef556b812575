"""Writes that leave the old file or the whole new one, and that keep what is made from a photo as private as it is."""

import errno
import itertools
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

FULL_DISK = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def replacing(target: Path, made_from: Iterable[Path] = ()) -> Iterator[Path]:
    """Yields a hidden path with the same suffix beside `target`, and moves it there if the block succeeds.

    The file is never more open to others than any of the photos that it is `made_from`.
    """
    with partial_file(target, made_from) as partial:
        yield partial
        os.replace(partial, target)


def write_whole(target: Path, content: bytes) -> None:
    with replacing(target) as partial:
        partial.write_bytes(content)


def write_json(target: Path, record: object) -> None:
    write_whole(target, f"{json.dumps(record, indent=2)}\n".encode())


@contextmanager
def partial_file(target: Path, made_from: Iterable[Path], name: str | None = None) -> Iterator[Path]:
    """An empty file beside `target`, which is gone after the block. A failure to write it names `target`."""
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(name or f".part-{uuid4().hex[:12]}{target.suffix}")
    try:
        with naming(target, partial):
            partial.unlink(missing_ok=True)
            # Only a new file shows which group this folder gives it. It is made again, because whoever has opened
            # it could still read it after a chmod.
            partial.touch(exist_ok=False)
            status = partial.stat()
            if status.st_mode & 0o666 & ~(mode := mode_for(made_from, target.parent, status.st_gid)):
                partial.unlink()
                partial.touch(mode, exist_ok=False)
            yield partial
    finally:
        with suppress(OSError):
            partial.unlink()


@contextmanager
def naming(target: Path | str, partial: Path | None = None) -> Iterator[None]:
    """Puts `target` into a write's error, which has no name if the disk is full, or that of a hidden file."""
    try:
        yield
    except OSError as error:
        if error.errno in FULL_DISK if error.filename is None else str(error.filename) == str(partial):
            raise OSError(error.errno, error.strerror, str(target)) from error
        raise


def mode_for(sources: Iterable[Path], folder: Path, group: int) -> int:
    """The permissions under which a file of this folder and group is closed to all who cannot read every source."""

    def granted(status: os.stat_result) -> int:
        both = status.st_mode & status.st_mode >> 3 & 0o7
        # The members of another group may be anyone.
        return status.st_mode if status.st_gid == group else both * 0o11

    files = [Path(os.path.realpath(source)) for source in sources]
    # A folder that holds the new file too guards it just as well.
    gates = {gate for file in files for gate in file.parents} - set((folder.resolve() / "file").parents)
    mode = 0o066
    try:
        for file in files:
            mode &= granted(file.stat())
        for gate in gates:
            mode &= (granted(gate.stat()) & 0o011) * 0o6  # who may enter it keeps reading and writing
    except OSError:
        mode = 0
    return mode | 0o600


def numbered_names(wanted: Path) -> Iterator[Path]:
    """name.jpg, name-2.jpg, name-3.jpg and so on."""
    yield wanted
    for number in itertools.count(2):
        yield wanted.with_name(f"{wanted.stem}-{number}{wanted.suffix}")


def free_name(wanted: Path) -> Path:
    """The first of `numbered_names` that nothing has."""
    return next(path for path in numbered_names(wanted) if not os.path.lexists(path))
