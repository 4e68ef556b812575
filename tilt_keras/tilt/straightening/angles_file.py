"""The CSV that a dry run or the review writes, and that `--angles` reads back."""

import csv
import hashlib
import io
import os
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from absl import logging

from tilt_keras.core.arguments import printable
from tilt_keras.core.errors import TiltError
from tilt_keras.core.outputs import Ledger, Source, folded, write_new
from tilt_keras.photos.finding import is_raw
from tilt_keras.photos.reading import PhotoError
from tilt_keras.tilt.angle_table import TILT_COLUMNS, AngleRow, read_angle_table
from tilt_keras.tilt.decision import Decision
from tilt_keras.tilt.straightening.edits import Frame
from tilt_keras.tilt.straightening.job import Outcome
from tilt_keras.tilt.straightening.library import LEDGER

TURN_COLUMNS = ("turned_deg", "turn_deg")
COLUMNS = ("file", TURN_COLUMNS[0], "tilt_deg", "confidence", "reason", "photo_id")
SAMPLE_BYTES, END_BYTES = 16_384, 256
# What would not come back from a table: control characters, bytes that are no text, a backslash, a space at the end,
# a semicolon that would start a formula where spreadsheets split at those, and the start of an escape itself.
UNSAFE = re.compile(r'[\x00-\x1f\ud800-\udfff\\]|\s\Z|;(?=[\s"]*[-=+@])|<(?=U\+)')
ESCAPE = re.compile(r"<U\+([0-9A-F]{4})>")


def write_angles(wanted: Path, outcomes: Sequence[Outcome]) -> Path:
    measured = [outcome for outcome in outcomes if not outcome.error]
    csv.writer(text := io.StringIO()).writerows([COLUMNS, *map(row_of, measured)])
    # The byte order mark makes Excel read UTF-8.
    return write_new(wanted, text.getvalue().encode("utf-8-sig"), (Path(done.file) for done in measured))


def row_of(outcome: Outcome) -> tuple[str, float, float, float, str, str]:
    """The cells under `COLUMNS`."""
    file = Path(outcome.file)
    # With ./ in front, a spreadsheet takes no name for a formula, and it is still the same path.
    cell = _escaped(file.as_posix() if file.anchor else f"./{file.as_posix()}")
    return cell, outcome.turned_deg, outcome.tilt_deg, outcome.confidence, _escaped(outcome.reason), photo_id(file)


def photo_id(file: Path) -> str:
    """Tells photos of one name apart, wherever they are moved. It is "" for a file that cannot be read.

    The part before the dash is from the size and three samples. The rest is from the last bytes, which are pixels in
    most formats, and the orientation. So it outlasts an edit of the metadata, unless that has turned the photo.
    """
    try:
        size = file.stat().st_size
        digest = hashlib.sha256(b"%d" % size)
        with file.open("rb") as stream:
            for start in (0, size // 2, max(0, size - SAMPLE_BYTES)):
                stream.seek(start)
                digest.update(sample := stream.read(SAMPLE_BYTES))
    except OSError:
        return ""
    orientation = 1
    # The others are slow to ask, and are not turned by a tag.
    if not is_raw(file) and file.suffix.lower() != ".png":
        with suppress(PhotoError):
            orientation = Frame.of(file).orientation
    ending = hashlib.sha256(sample[-END_BYTES:] + bytes([orientation]))
    # The letter keeps a spreadsheet from reading a number.
    return f"p{digest.hexdigest()[:12]}-{ending.hexdigest()[:6]}"


def read_decisions(table: Path, sources: Sequence[Source]) -> dict[Path, Decision]:
    """A decision for every source. One that the table leaves out, or gives no angle, is left alone."""
    column, rows = read_angle_table(table, (*TURN_COLUMNS, *TILT_COLUMNS))
    photos, others = _Photos(table, sources), 0
    turns: defaultdict[Path, defaultdict[int, dict[float, AngleRow]]] = defaultdict(lambda: defaultdict(dict))
    for row in rows:
        turn = (row.angle_deg or 0.0) * (1 if column in TURN_COLUMNS else -1)
        fit, files = photos.meant_by(row)
        others += not files
        for file in files:
            turns[file][fit].setdefault(turn, row)
    decisions = {source.file: Decision(0.0, "not in the angles file") for source in sources}
    for file, by_fit in turns.items():
        (turn, first), *clashes = by_fit[max(by_fit)].items()
        if clashes:
            raise _row_error(table, clashes[0][1], f"is listed before, in line {first.line}, with another angle.")
        decisions[file] = Decision(turn, "as the angles file says")
    if others:
        logging.warning("%d of the %d rows of %s name files that are not in this run.", others, len(rows), table)
    return decisions


class _Photos:
    """The run's photos, as a table may name them: from another folder, through a link, or before they were copied."""

    BY_PATH = 1_000_000

    def __init__(self, table: Path, sources: Sequence[Source]) -> None:
        self._table, self._id, self._real = table, cache(photo_id), cache(os.path.realpath)
        self._by_place = {self._place(source.file): source.file for source in sources}
        self._by_tail: defaultdict[tuple[str, ...], list[Path]] = defaultdict(list)
        for source in sources:
            for tail in _tails(os.path.abspath(source.file)):
                self._by_tail[tail].append(source.file)
        self._by_id, self._outputs = cache(self._group_by_id), Ledger(LEDGER)

    def meant_by(self, row: AngleRow) -> tuple[int, list[Path]]:
        """How well the row fits, and its photo: none for a file outside the run, and several if they are identical."""
        text = row.file.replace("\\", "/")
        path = Path(ESCAPE.sub(lambda match: chr(int(match[1], 16)), text))
        # Our own rows start from the folder that the command ran in, and labels from their table's.
        starts = [path] if text.startswith("./") and os.path.isfile(path) else [path, self._table.parent / path]
        direct = list(filter(os.path.isfile, starts))
        direct = [file for file in direct if self._place(file) in self._by_place] or [
            file
            for file in direct
            if not self._outputs.owns(file)  # a table may lie among the copies
        ]
        tails = _tails(str(path))
        near = next(filter(None, map(self._by_tail.get, tails)), [])

        def above() -> list[Path]:
            folders = dict.fromkeys(folder for file in near for folder in Path(os.path.abspath(file)).parents)
            return [folder / path for folder in folders if os.path.isfile(folder / path)]

        def unchanged(files: list[Path]) -> list[Path]:
            return [file for file in files if self._id(file) == row.photo_id][:1]

        def retagged(files: list[Path]) -> list[Path]:
            return [file for file in files if self._id(file).endswith(row.photo_id.rpartition("-")[2])]

        named = row.photo_id and (unchanged(direct) or unchanged(above()) or retagged(direct) or retagged(above()))
        if not named and (moved := self._copies(tails, row.photo_id))[1]:
            return moved
        named = named or direct or above() or self._spelled_otherwise(path, tails)
        if len(places := {self._place(file) for file in named}) != 1:
            trouble = "fits several of the photos" if places else "is not among the photos"
            raise _row_error(self._table, row, f"{trouble}. Mend its path, or delete the row.")
        if not (file := self._by_place.get(places.pop())):
            return self._copies(tails, row.photo_id, self._id(named[0]))
        if row.photo_id and self._id(file) and not retagged([file]):
            trouble = "is no longer the picture that the row was made for. To turn it anyway, empty the row's photo_id."
            raise _row_error(self._table, row, trouble)
        return self.BY_PATH, [file]

    def _spelled_otherwise(self, path: Path, tails: list[tuple[str, ...]]) -> list[Path]:
        files = self._by_tail.get(tails[0], []) if tails else []
        return [file for file in files if file.name == path.name] or files

    def _copies(self, tails: list[tuple[str, ...]], *ids: str) -> tuple[int, list[Path]]:
        """The photos with one of these ids that share the most of the path, and how much that is."""
        found = ((len(tail), self._by_id(tail).get(one, [])) for tail in tails for one in ids if one)
        return next(((length, files) for length, files in found if files), (0, []))

    def _group_by_id(self, tail: tuple[str, ...]) -> dict[str, list[Path]]:
        groups = defaultdict(list)
        for file in self._by_tail.get(tail, []):
            groups[self._id(file)].append(file)
        return groups

    def _place(self, file: Path) -> tuple[str, str]:
        return self._real(file.parent), file.name


def _tails(path: str) -> list[tuple[str, ...]]:
    """The endings of a path, longest first, in a spelling that any system's and the first release's tables share."""
    parts = Path(folded(path.replace("\\", "/")).encode(errors="replace").decode()).parts
    return [parts[start:] for start in range(len(parts))]


def _escaped(text: str) -> str:
    return UNSAFE.sub(lambda match: f"<U+{ord(match[0]):04X}>", text)


def _row_error(table: Path, row: AngleRow, trouble: str) -> TiltError:
    return TiltError(f"{table}, line {row.line}: {printable(row.file)} {trouble}")
