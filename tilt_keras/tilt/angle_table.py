"""CSV files of one angle per photo, as people and spreadsheets save them."""

import contextlib
import csv
import io
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

from tilt_keras.core.errors import TiltError

LARGEST_FILE_BYTES = 200_000_000
SEPARATORS = ",;\t|"
FILE_COLUMNS = ("file", "filename", "file_name", "file_path", "path", "image", "image_path", "photo")
TILT_COLUMNS = ("tilt_deg", "tilt", "tilt_degrees")
PHOTO_NAME = r"\.[A-Za-z]{3,4}\b"
HEADER_WITHIN_ROWS = 50
HEAD_CHARACTERS = 65_536
ANGLE_WORDS = r"(^|_)(tilt|angle|roll|rotation|orientation|skew|deg|degrees?)(_|$)"
# Columns in which other data sets' tables have whole numbers.
COUNT_WORDS = r"(^|_)(file|class|category|label|target|id|index|fold|width|height|[xy]_?(min|max))(_|$)"

_Rows = Iterator[tuple[int, list[str]]]


@dataclass(frozen=True)
class AngleRow:
    """`angle_deg` is None for an empty cell."""

    line: int
    file: str
    angle_deg: float | None
    scene: str = ""
    photo_id: str = ""


def read_angle_table(table: Path, angle_columns: Sequence[str]) -> tuple[str, list[AngleRow]]:
    """The first of `angle_columns` that the table has, and the rows that name a file."""
    if table.stat().st_size > LARGEST_FILE_BYTES:
        raise TiltError(f"{table} is larger than the limit of {LARGEST_FILE_BYTES // 1_000_000} MB.")
    try:
        text = table.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise TiltError(f"{table} is not UTF-8 text. Save it as “CSV UTF-8”.") from None
    readers = {one: enumerate(_reader(io.StringIO(text[:HEAD_CHARACTERS]), one)) for one in SEPARATORS}
    rows = _rows(table, text, next((one for one in readers if _find_header(readers[one], angle_columns)), ","))
    if not (header := _find_header(rows, angle_columns)):
        raise TiltError(
            f"{table} needs a header row with the columns file and {angle_columns[0]}, in degrees counter-clockwise. "
            "Name its columns so, or rename the file if it holds no angles."
        )
    column, names = header
    return column, list(_parse_rows(table, rows, names, column))


def lists_tilts(table: Path) -> bool:
    """Tells our labels.csv from one that came with a data set and lists classes or captions.

    Whatever may be a table of angles counts as ours, even an empty file, so that tilted photos never pass for upright.
    """
    with table.open(encoding="utf-8-sig", errors="replace") as stream:
        lines = stream.read(HEAD_CHARACTERS).split("\n")
    separator = max(SEPARATORS, key=lambda one: sum(one in line for line in lines))
    names: list[str] = []
    columns = defaultdict(list)
    for line in lines:
        cells = next(_reader([line], separator))  # on its own, so that an open quote hides nothing
        numbers = {index: number for index, cell in enumerate(cells) if (number := _number(cell)) is not None}
        if len(cells) > 1 and not numbers and not re.search(PHOTO_NAME, line):
            names = _names(cells)
        if "\0" in line or any(re.search(ANGLE_WORDS, name) for name in names):
            return True
        for index, number in numbers.items():
            columns[index, names[index] if index < len(names) else ""].append(number)
    return not any(lines) or any(_may_be_angles(name, values) for (_, name), values in columns.items())


def _may_be_angles(column: str, values: list[float]) -> bool:
    are_counts = re.search(COUNT_WORDS, column) and all(value >= 0 and value.is_integer() for value in values)
    are_quarter_turns = any(values) and set(values) <= {0, 90, 180, 270}
    return are_quarter_turns or (not are_counts and median(map(abs, values)) <= 360)


def _reader(lines: Iterable[str], separator: str) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _rows(table: Path, text: str, separator: str) -> _Rows:
    """A quoted cell may have line breaks, but one that swallows the rows below it lacks its closing quote."""
    # An open quote swallows these two blank lines too, and the csv module does not complain.
    lines = [*io.StringIO(text), "\n", "\n"]
    reader, line = _reader(lines, separator), 1
    # Or a second stray quote closes it, some rows further down.
    row = rf"({PHOTO_NAME} *[{separator}]|[{separator}]\S*{PHOTO_NAME})"
    swallowed_row = re.compile(rf"\n.*{row}|{row}.*\n")
    with contextlib.suppress(csv.Error):  # a cell of over 128 KB
        for cells in reader:
            if cells and (reader.line_num == len(lines) or any(map(swallowed_row.search, cells))):
                break
            yield line, [cell.strip() for cell in cells]
            line = reader.line_num + 1
    if line <= len(lines):
        raise TiltError(f'{table}, line {line}: a quote (") opens and is not closed. Close it, or remove it.')


def _names(cells: list[str]) -> list[str]:
    names = [re.sub(r"[^a-z0-9]+", "_", cell.lower()).strip("_") for cell in cells]
    return ["file" if name in FILE_COLUMNS and (name == "file" or "file" not in names) else name for name in names]


def _find_header(rows: _Rows, angle_columns: Sequence[str]) -> tuple[str, list[str]] | None:
    for line, cells in rows:
        names = _names(cells)
        if "file" in names and (column := next((name for name in angle_columns if name in names), None)):
            return column, names
        if line > HEADER_WITHIN_ROWS:
            break
    return None


def _parse_rows(table: Path, rows: _Rows, names: list[str], column: str) -> Iterator[AngleRow]:
    if repeated := next((name for name in ("file", column, "scene") if names.count(name) > 1), None):
        raise TiltError(f"{table} has two {repeated} columns. Remove one.")
    named_columns = max(index for index, name in enumerate(names) if name) + 1
    for line, cells in rows:
        if not any(cells) or _names(cells) == names or (cells[0].startswith("#") and not any(cells[1:])):
            continue
        if any(cells[named_columns:]):
            raise TiltError(
                f"{table}, line {line}, has more cells than the header. Put quotes around a name or number that "
                "holds the separator."
            )
        row = dict(zip(names, cells, strict=False))
        if not row.get("file"):
            raise TiltError(f"{table}, line {line}, names no file.")
        scene = row.get("scene", next((cell for name, cell in row.items() if name.startswith("scene")), ""))
        angle = _parse_angle(row.get(column, ""), f"{table}, line {line}")
        yield AngleRow(line, row["file"], angle, scene, row.get("photo_id", ""))


def _parse_angle(text: str, place: str) -> float | None:
    if not text:
        return None
    if (angle := _number(text)) is None:
        raise TiltError(f"{place}: {text!r} is not an angle in degrees, such as -2.5.")
    if not -360 <= angle <= 360:
        raise TiltError(f"{place}: {text!r} is not an angle from -360 to 360.")
    return angle


def _number(text: str) -> float | None:
    # No angle reaches 1,000, so a comma can only be a decimal mark.
    plain = re.sub(r"[\s']|(°|º|deg|degrees)$", "", text.lower()).replace(",", ".")
    try:
        return float(re.sub("[−–]", "-", plain))
    except ValueError:
        return None
