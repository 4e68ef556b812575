"""Straightens files into an output folder. A second run skips what is finished, and replaces what has to change."""

import hashlib
import json
import os
import sqlite3
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import msgspec

from tilt_keras.core.cache import cache_folder, file_digest, file_version, open_database
from tilt_keras.core.outputs import Ledger, NotWritten, Origin, OutputFolder, Source, alone_in
from tilt_keras.core.workers import map_in_order, progress_bar
from tilt_keras.photos.reading import PhotoError
from tilt_keras.tilt.decision import Decision, Rules
from tilt_keras.tilt.estimator import model_file
from tilt_keras.tilt.straightening.companions import Companions, renamed
from tilt_keras.tilt.straightening.edits import CROPPED, following_turn, has_crop
from tilt_keras.tilt.straightening.first_release import still_fits, turned_copies
from tilt_keras.tilt.straightening.job import Options, Outcome, PhotoJob
from tilt_keras.tilt.straightening.likeness import is_same_photo

LEDGER = ".tilt-keras-outputs"


@dataclass(frozen=True)
class _Order:
    source: Source
    companions: list[Path]
    decision: Decision | None

    @cached_property
    def digest(self) -> str:
        return _content_digest(self.source.file)

    def beside(self, output: Path) -> Iterator[tuple[Path, Path, Origin]]:
        """For each companion of a photo that is saved as `output`: its name there, its file and its origin."""
        for file in self.companions:
            # A copy of the photo in another folder may have other sidecars, which must not replace these.
            origin = Origin(self.source.file, _digest(self.digest, _content_digest(file)))
            yield self.source.name.with_name(renamed(file, self.source.file, output)), file, origin


def straighten_files(
    sources: Sequence[Source],
    folder: Path | None,
    options: Options,
    decisions: Mapping[Path, Decision] | None = None,
    workers: int | None = None,
    companions: Mapping[Path, list[Path]] | None = None,
) -> Iterator[Outcome]:
    """One outcome per source, in order. `decisions` overrule the model's, by file."""
    companions = companions or Companions().shared_out(source.file for source in sources)
    orders = [
        _Order(one, companions[one.file], (decisions or {}).get(one.file) or _cropped_before(companions[one.file]))
        for one in sources
    ]

    def measured(orders: list[_Order]) -> closing:
        items = [(order.source.file, order.decision) for order in orders]
        return closing(map_in_order(partial(PhotoJob, options), items, workers))

    if folder is None or options.dry_run:
        with measured(orders) as results:
            yield from (outcome for outcome, _ in results)
        return
    beside = [Source(file, order.source.name.with_name(file.name)) for order in orders for file in order.companions]
    output = OutputFolder(folder, Ledger(LEDGER), [*sources, *beside], keeps_times=True)
    journal_file = cache_folder("straighten-v2") / _digest(folder.resolve())
    first_journal = journal_file.parent.with_name("straighten-v1") / journal_file.name
    released = turned_copies(first_journal, folder, {source.name for source in sources})

    def kept_from_release(order: _Order) -> Outcome | None:
        if not (done := released.get(order.source.name)):
            return None
        is_wanted = order.decision.turn_deg == done.turned_deg if order.decision else options.rules == Rules()
        if not (is_wanted and still_fits(done, order.source, folder, options.keep_frame)):
            return None
        done = replace(_moved(done, lambda file: str(folder / file)), file=str(order.source.file), done_before=True)
        journal.record(order, done := _with_companions(order, done, output, options))
        return done

    with alone_in(folder), open_database(journal_file, "finished photos") as database:
        journal = Journal(database, folder, options)
        recalled = [
            journal.recall(one) or kept_from_release(one) for one in progress_bar("Checking earlier outputs", orders)
        ]
        for written in (file for done in recalled if done for file in _written(done)):
            output.claim(Path(written))
        with measured([order for order, done in zip(orders, recalled, strict=True) if not done]) as results:
            for order, outcome in zip(orders, recalled, strict=True):
                if outcome is None:
                    measurement, content = next(results)
                    outcome = _write(order, measurement, content, output, options)
                    journal.record(order, outcome)
                yield outcome


def _cropped_before(companions: list[Path]) -> Decision | None:
    """An editor would apply its own turn on top of ours."""
    return next((Decision(0.0, f"{CROPPED} in {file.name}") for file in companions if has_crop(file)), None)


def _write(order: _Order, outcome: Outcome, content: bytes | None, output: OutputFolder, options: Options) -> Outcome:
    if outcome.error:
        return outcome
    photo, name = order.source.file, order.source.name
    origin = Origin(photo, order.digest, partial(is_same_photo, photo))
    # Once the photo has changed, its twin may be all that is left of the original.
    unchanged = Origin(photo, order.digest, lambda _twin: False)

    def has_room_for_all(target: Path) -> bool:
        return all(output.has_room(there, file, None, its) for there, file, its in order.beside(target))

    try:
        if content is None and options.changed_only:
            if (earlier := output.earlier(name, origin)) and _content_digest(earlier) != order.digest:
                output.withdraw(name.with_name(earlier.name), origin)
                output.withdraw(_twin(name.with_name(earlier.name)), unchanged)
                for there, _, its in order.beside(earlier):
                    output.withdraw(there, its)
            return outcome
        target = output.place(name, photo, content, origin, suits=has_room_for_all)
        outcome, twin = replace(outcome, output=str(target)), _twin(name.with_name(target.name))
        if outcome.left_behind:
            outcome = replace(outcome, original=str(output.place(twin, photo, origin=origin)))
        else:
            output.withdraw(twin, unchanged)
    except NotWritten as error:
        return Outcome(outcome.file, error=str(error))
    return _with_companions(order, outcome, output, options)


def _with_companions(order: _Order, outcome: Outcome, output: OutputFolder, options: Options) -> Outcome:
    target, placed = Path(str(outcome.output)), []
    try:
        for name, file, origin in order.beside(target):
            fitted = _fitted_xmp(file, outcome, options.keep_frame)
            if output.has_room(name, file, fitted, origin):
                placed.append(output.place(name, file, fitted, origin, exact=True))
            else:  # with only a number added, it could pass for another photo's
                spare = name.with_name(renamed(file, order.source.file, _twin(target)))
                placed.append(output.place(spare, file, None, origin))
    except NotWritten as error:
        return Outcome(outcome.file, error=str(error))
    return replace(outcome, companions=tuple(map(str, placed)))


def _twin(output: Path) -> Path:
    return output.with_stem(f"{output.stem}.original")


def _fitted_xmp(sidecar: Path, outcome: Outcome, keep_frame: bool) -> bytes | None:
    """None is a copy."""
    if sidecar.suffix.lower() == ".xmp" and outcome.turned_deg and outcome.output:
        with suppress(OSError, PhotoError):  # copying it names the trouble
            packet = sidecar.read_bytes()
            fitted = following_turn(packet, Path(outcome.file), Path(outcome.output), outcome.turned_deg, keep_frame)
            return fitted if fitted != packet else None
    return None


class Journal:
    """Only a cache. Without it, a second run makes the same bytes again, and adds no file.

    Files are compared by their content, because tools such as `exiftool -P` keep the size and the time.
    """

    def __init__(self, database: sqlite3.Connection, folder: Path, options: Options) -> None:
        self._database, self._folder, self._rules = database, folder, options.rules
        self._settings = (replace(options, rules=Rules()), file_version(model_file(options.model)))
        self._states: dict[Source, str] = {}
        database.execute("PRAGMA journal_mode = WAL")
        database.execute("PRAGMA synchronous = NORMAL")
        database.execute("CREATE TABLE IF NOT EXISTS done (key TEXT PRIMARY KEY, state, decider, outcome, contents)")

    def recall(self, order: _Order) -> Outcome | None:
        """The recorded outcome, if it is what the order asks for and all its files are still as they were."""
        inputs = [(file.name, file_version(file)) for file in (order.source.file, *order.companions)]
        self._states[order.source] = state = _digest(inputs, self._settings)
        query = "SELECT decider, outcome, contents FROM done WHERE key = ? AND state = ?"
        if not (row := self._database.execute(query, (_key(order), state)).fetchone()):
            return None
        outcome = _moved(msgspec.convert(json.loads(row[1]), Outcome), lambda file: str(self._folder / file))
        if order.decision and order.decision.turn_deg == outcome.turned_deg:
            outcome = replace(outcome, reason=order.decision.reason)
        elif row[0] != _digest(order.decision or self._rules):
            return None
        outcome = replace(outcome, file=str(order.source.file), done_before=True)
        return outcome if _contents(order, outcome) == row[2] else None

    def record(self, order: _Order, outcome: Outcome) -> None:
        """A failure is recorded under no state, so that it is tried again."""
        record = json.dumps(asdict(_moved(outcome, lambda file: os.path.relpath(file, self._folder))))
        state = None if outcome.error else self._states[order.source]
        row = (_key(order), state, _digest(order.decision or self._rules), record, state and _contents(order, outcome))
        with self._database:
            self._database.execute("INSERT OR REPLACE INTO done VALUES (?, ?, ?, ?, ?)", row)


def _key(order: _Order) -> str:
    return _digest(os.path.abspath(order.source.file), order.source.name)


def _written(outcome: Outcome) -> list[str]:
    return [file for file in (outcome.output, outcome.original, *outcome.companions) if file]


def _moved(outcome: Outcome, move: Callable[[str], str]) -> Outcome:
    output, original = (file and move(file) for file in (outcome.output, outcome.original))
    return replace(outcome, output=output, original=original, companions=tuple(map(move, outcome.companions)))


def _contents(order: _Order, outcome: Outcome) -> str:
    return _digest(*map(_content_digest, (order.source.file, *order.companions, *map(Path, _written(outcome)))))


def _content_digest(file: Path) -> str:
    try:
        return file_digest(file)
    except OSError:
        return ""


def _digest(*facts: object) -> str:
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:32]
