"""Straightens files into an output folder. A journal lets a second run skip what the first has finished."""

import hashlib
import json
import os
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

from tilt_keras.core.cache import cache_folder, file_version, open_database
from tilt_keras.core.outputs import NotWritten, OutputFolder, Source, alone_in
from tilt_keras.core.shipped import shipped_file
from tilt_keras.core.workers import map_in_order
from tilt_keras.tilt.decision import Decision
from tilt_keras.tilt.estimator import PHOTO_MODEL
from tilt_keras.tilt.straightening.job import Options, Outcome, PhotoJob


def straighten_files(
    sources: Sequence[Source],
    folder: Path | None,
    options: Options,
    decisions: Mapping[Path, Decision] | None = None,
    workers: int | None = None,
) -> Iterator[Outcome]:
    """One outcome per source, in order. `decisions` overrule the model's, by file."""
    orders = [(source.file, (decisions or {}).get(source.file)) for source in sources]
    make_job = partial(PhotoJob, options)
    if folder is None or options.dry_run:
        yield from (outcome for outcome, _ in map_in_order(make_job, orders, workers))
        return
    output = OutputFolder(folder, reserved=(source.name for source in sources), keeps_times=True)
    model_version = file_version(options.model or shipped_file(PHOTO_MODEL))
    keys = [
        _digest(os.path.abspath(source.file), file_version(source.file), source.name, decision, options, model_version)
        for source, (_, decision) in zip(sources, orders, strict=True)
    ]
    journal_file = cache_folder("straighten-v1") / _digest(folder.resolve())
    with alone_in(folder), open_database(journal_file, "finished photos") as database:
        journal = Journal(database, folder)
        recalled = [journal.recall(key, source.file) for key, source in zip(keys, sources, strict=True)]
        for written in (file for done in recalled if done for file in (done.output, done.original) if file):
            output.claim(Path(written))
        remaining = [order for order, done in zip(orders, recalled, strict=True) if not done]
        with closing(map_in_order(make_job, remaining, workers)) as results:
            for source, key, outcome in zip(sources, keys, recalled, strict=True):
                if outcome is None:
                    outcome = _write(source, *next(results), output, options.changed_only)
                    if not outcome.error:
                        journal.record(key, outcome)
                yield outcome


def _write(
    source: Source, outcome: Outcome, content: bytes | None, output: OutputFolder, changed_only: bool
) -> Outcome:
    if outcome.error or (content is None and changed_only):
        return outcome
    try:
        target = output.place(source.name, source.file, content)
        if not outcome.left_behind:
            return replace(outcome, output=str(target))
        original = output.place(source.name.with_stem(f"{target.stem}.original"), source.file)
    except NotWritten as error:
        return Outcome(outcome.file, error=str(error))
    return replace(outcome, output=str(target), original=str(original))


class Journal:
    """Only a cache. Without it, a second run makes the same bytes, finds them in place, and adds no file."""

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


def _digest(*facts: object) -> str:
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:32]


def _versions(outcome: Outcome) -> str:
    return repr([file_version(Path(file)) for file in (outcome.output, outcome.original) if file])
