"""Remembers which photos an output folder has, so that a second run skips them without measuring them again.

It is only a cache. Without it, a second run makes the same bytes, finds them in place, and writes nothing.
"""

import hashlib
import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, replace
from pathlib import Path

import filelock
from absl import logging

from tilt_keras.core.cache import cache_folder, file_version
from tilt_keras.core.errors import TiltError
from tilt_keras.tilt.straightening.options import Outcome

PATIENCE_SECONDS = 10


class Journal:
    def __init__(self, database: sqlite3.Connection, folder: Path) -> None:
        self._database, self._folder = database, folder
        database.execute("PRAGMA journal_mode = WAL")
        database.execute("PRAGMA synchronous = NORMAL")
        database.execute("CREATE TABLE IF NOT EXISTS done (key TEXT PRIMARY KEY, outcome TEXT, versions TEXT)")

    def recall(self, key: str, file: Path) -> Outcome | None:
        """The recorded outcome, if the files that it wrote are still as they were."""
        row = self._database.execute("SELECT outcome, versions FROM done WHERE key = ?", (key,)).fetchone()
        if row is None:
            return None
        record = json.loads(row[0])
        written = {name: record[name] and str(self._folder / record[name]) for name in ("output", "original")}
        outcome = Outcome(**record | written | {"file": str(file), "left_behind": tuple(record["left_behind"])})
        return replace(outcome, done_before=True) if _versions(outcome) == row[1] else None

    def record(self, key: str, outcome: Outcome) -> None:
        record = asdict(outcome) | {"file": ""}
        record |= {
            name: record[name] and os.path.relpath(record[name], self._folder) for name in ("output", "original")
        }
        with self._database:
            row = (key, json.dumps(record), _versions(outcome))
            self._database.execute("INSERT OR REPLACE INTO done VALUES (?, ?, ?)", row)


@contextmanager
def open_journal(folder: Path) -> Iterator[Journal]:
    """Waits until no other run writes to the output folder, and keeps others waiting in turn."""
    file = cache_folder("straighten-v1") / digest(folder.resolve())
    lock = filelock.FileLock(file.with_suffix(".lock"))
    try:
        claim = lock.acquire(timeout=PATIENCE_SECONDS)
    except filelock.Timeout:
        logging.warning("Waiting for another run that writes to %s.", folder)
        claim = lock.acquire()
    try:
        with claim, closing(sqlite3.connect(file)) as database:
            yield Journal(database, folder)
    except sqlite3.Error as error:
        raise TiltError(
            f"Stopped: the record of finished photos failed ({error}). {file} is safe to delete."
        ) from error


def digest(*facts: object) -> str:
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:32]


def _versions(outcome: Outcome) -> str:
    return repr([file_version(Path(file)) for file in (outcome.output, outcome.original) if file])
