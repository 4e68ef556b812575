"""Writes drawn copies and tables, and knows them again.

Each folder has a hidden list of what was written there: hashes of the name, the bytes and the input's path. So a file
that someone has edited or replaced is no longer ours.
"""

import hashlib
import os
from pathlib import Path

import filelock

from tilt_keras.atomic import numbered_names, replacing
from tilt_keras.cache import cache_folder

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
