"""The CSV that a dry run writes, and that `--angles` reads back after editing."""

import csv
import io
import os
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from tilt_keras.core.errors import TiltError
from tilt_keras.core.outputs import Source, write_new
from tilt_keras.tilt.angle_table import TILT_COLUMNS, read_angle_table
from tilt_keras.tilt.decision import Decision
from tilt_keras.tilt.straightening.job import Outcome

TURN_COLUMNS = ("turned_deg", "turn_deg")


def write_angles(wanted: Path, outcomes: Sequence[Outcome]) -> Path:
    """There is one angle column, so that no edit can go to a column that is then ignored."""
    measured = [outcome for outcome in outcomes if not outcome.error]
    writer = csv.writer(text := io.StringIO())
    writer.writerow(("file", TURN_COLUMNS[0], "confidence", "reason"))
    for outcome in measured:
        # With ./ in front, a spreadsheet takes no name for a formula, and it is still the same path.
        file = outcome.file if os.path.isabs(outcome.file) else f"./{outcome.file}"
        reason = f"{outcome.reason}: measured tilt {outcome.tilt_deg:g}"
        writer.writerow((file, f"{outcome.turned_deg:g}", outcome.confidence, reason))
    # The byte order mark makes Excel read UTF-8.
    return write_new(wanted, text.getvalue().encode("utf-8-sig", "replace"), (Path(done.file) for done in measured))


def read_decisions(table: Path, sources: Sequence[Source]) -> dict[Path, Decision]:
    """A decision for every source. One that the table leaves out, or gives no angle, is left alone."""
    column, rows = read_angle_table(table, (*TURN_COLUMNS, *TILT_COLUMNS))
    by_spelling = defaultdict(set)
    for source in sources:
        for spelling in (os.path.abspath(source.file), str(source.name)):
            by_spelling[_plain(spelling)].add(source.file)
            by_spelling[_plain(spelling).casefold()].add(source.file)
    turns: dict[Path, float] = {}
    for row in rows:
        name = row.file.replace("\\", "/")
        spellings = [_plain(s) for s in (os.path.abspath(name), os.path.abspath(table.parent / name), name)]
        files = next(filter(None, map(by_spelling.get, [*spellings, *map(str.casefold, spellings)])), set())
        files = {file for file in files if file.name == Path(name).name} or files
        place = f"{table}, line {row.line}: {row.file}"
        if not files and os.path.isfile(name):
            continue  # this run is on a part of the dry run's photos
        if len(files) != 1:
            raise TiltError(
                f"{place} {'fits several of' if files else 'is not among'} the photos. Mend or delete the row."
            )
        turn = (row.angle_deg or 0.0) * (1 if column in TURN_COLUMNS else -1)
        if turns.setdefault(files.pop(), turn) != turn:
            raise TiltError(f"{place} is listed before, with another angle.")
    unlisted = {source.file: Decision(0.0, "not in the angles file") for source in sources}
    return unlisted | {file: Decision(turn, "as the angles file says") for file, turn in turns.items()}


def _plain(path: str) -> str:
    """As the path comes back from a table: names that are not UTF-8 have a ? there."""
    return unicodedata.normalize("NFC", os.path.normpath(path.replace("\\", "/")).encode(errors="replace").decode())
