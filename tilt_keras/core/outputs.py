"""Puts files into the output folder: whole or not at all, and never over another."""

import errno
import hashlib
import io
import os
import shutil
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

import filelock

from tilt_keras.core.cache import cache_folder
from tilt_keras.core.files import numbered_names, replacing

# One name per folder, so that the next run's first write there clears away what a kill left.
PARTIAL_NAME = ".tilt-keras-partial"


class OutputFolder:
    """Only one process may write to it at a time."""

    def __init__(self, path: Path, wanted_names: Iterable[Path]) -> None:
        self.path = path
        self._wanted = {_folded(path / name) for name in wanted_names}
        self._claimed: set[str] = set()

    def claim(self, file: Path) -> None:
        """Marks a file as one input's own, so that another input with the same content still arrives."""
        self._claimed.add(_folded(file))

    def place(self, name: Path, source: Path, content: bytes | None = None) -> Path:
        """Writes `content`, or else a copy of `source`, with the source's modification time.

        If other content has the name, a number is added. If the same content has it, that file is the answer.
        """
        with source.open("rb") if content is None else io.BytesIO(content) as stream:
            for number, target in enumerate(numbered_names(self.path / name)):
                if _folded(target) in self._claimed or (number and _folded(target) in self._wanted):
                    continue
                if _holds(target, stream) if os.path.lexists(target) else _create(target, stream, source.stat()):
                    break
        self.claim(target)
        return target


def _folded(path: Path) -> str:
    """As macOS, Windows and memory cards compare names."""
    return unicodedata.normalize("NFC", str(path)).casefold()


def _holds(target: Path, stream: BinaryIO) -> bool:
    if not target.is_file() or target.stat().st_size != stream.seek(0, os.SEEK_END):
        return False
    stream.seek(0)
    with target.open("rb") as existing:
        return all(block == stream.read(len(block)) for block in iter(lambda: existing.read(2**20), b""))


def _create(target: Path, stream: BinaryIO, source: os.stat_result) -> bool:
    """False if another program took the name meanwhile."""
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(PARTIAL_NAME)
    partial.unlink(missing_ok=True)
    try:
        # A photo that only its owner may read stays so.
        with open(
            partial, "xb", opener=lambda path, flags: os.open(path, flags, source.st_mode & 0o666 | 0o600)
        ) as file:
            stream.seek(0)
            shutil.copyfileobj(stream, file)
            file.flush()
            os.fsync(file.fileno())
        os.utime(partial, ns=(source.st_atime_ns, source.st_mtime_ns))
        try:
            os.link(partial, target)
        except OSError as error:
            if error.errno == errno.EEXIST or os.path.lexists(target):
                return False
            os.rename(partial, target)  # FAT and some network drives have no hard links
        return True
    finally:
        partial.unlink(missing_ok=True)


LIST_NAME = ".roiattn-outputs"


class OutputFiles:
    def __init__(self) -> None:
        self._lists: dict[Path, dict[str, set[tuple[str, ...]]]] = {}

    def is_ours(self, file: Path) -> bool:
        return bool(self._origins(file))

    def write(self, wanted: Path, content: bytes, source: Path) -> Path:
        """Replaces only what an earlier run made from `source`. If anything else has the name, a number is added."""
        origin = _digest(os.fsencode(os.path.realpath(source.parent)) + b"/" + os.fsencode(source.name))
        wanted.parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(cache_folder("detect-v1") / "writing.lock"):
            names = numbered_names(wanted)
            target = next(name for name in names if not os.path.lexists(name) or origin in self._origins(name))
            # Listed first, so that a kill leaves no file that the next run takes for a stranger's.
            self._add(target, (_digest(content), origin))
            with replacing(target) as partial:
                partial.write_bytes(content)
        return target

    def _origins(self, file: Path) -> set[str]:
        entries = self._entries(file)
        if not entries or not file.is_file() or not os.access(file, os.R_OK):
            return set()
        present = _digest(file.read_bytes())
        return {origin for content, origin in entries if content == present}

    def _entries(self, file: Path) -> set[tuple[str, ...]]:
        if file.parent not in self._lists:
            self._lists[file.parent] = _read_list(file.parent / LIST_NAME)
        return self._lists[file.parent].setdefault(_name_digest(file), set())

    def _add(self, file: Path, entry: tuple[str, str]) -> None:
        if entry not in (entries := self._entries(file)):
            with (file.parent / LIST_NAME).open("a", encoding="ascii") as listing:
                print(_name_digest(file), *entry, file=listing)
            entries.add(entry)


def _read_list(file: Path) -> dict[str, set[tuple[str, ...]]]:
    entries: dict[str, set[tuple[str, ...]]] = {}
    lines = file.read_text("ascii", "replace").splitlines() if os.path.isfile(file) else []
    for fields in map(str.split, lines):
        if len(fields) == 3:
            entries.setdefault(fields[0], set()).add(tuple(fields[1:]))
    return entries


def _name_digest(file: Path) -> str:
    return _digest(os.fsencode(file.name))


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:24]
