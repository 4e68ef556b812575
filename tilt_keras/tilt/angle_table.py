"""CSV files of one angle per photo, as people and spreadsheets save them."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from tilt_keras.core.errors import TiltError

LARGEST_FILE_BYTES = 200_000_000
SEPARATORS = ",;\t|"
FILE_COLUMNS = ("file", "filename", "file_name", "file_path", "path", "image", "image_path", "photo")
TILT_COLUMNS = ("tilt_deg", "tilt", "tilt_degrees")
PHOTO_NAME = r"\.[A-Za-z]{3,4}\b"
HEADER_WITHIN_ROWS = 50


@dataclass(frozen=True)
class AngleRow:
    """`angle_deg` is None for an empty cell."""

    line: int
    file: str
    angle_deg: float | None
    scene: str = ""


def read_angle_table(table: Path, angle_columns: Sequence[str]) -> tuple[str, list[AngleRow]]:
    """The first of `angle_columns` that the table has, and the rows that name a file."""
    if table.stat().st_size > LARGEST_FILE_BYTES:
        raise TiltError(f"{table} is larger than the limit of {LARGEST_FILE_BYTES // 1_000_000} MB.")
    try:
        text = table.read_text(encoding="utf-8-sig")
        for separator in SEPARATORS:
            rows = _rows(text, separator)
            if header := _find_header(rows, angle_columns):
                column, names = header
                return column, list(_parse_rows(table, rows, names, column))
    except UnicodeDecodeError:
        raise TiltError(f"{table} is not UTF-8 text. Save it as “CSV UTF-8”.") from None
    except csv.Error as error:
        raise TiltError(f"{table} is not a readable CSV file: {error}") from None
    raise TiltError(f"{table} needs a header row with the columns file and {angle_columns[0]}.")


def lists_tilts(table: Path) -> bool:
    """Tells our labels.csv from one that came with a data set and lists classes or captions.

    A table of angles that cannot be read counts as ours, so that its photos are never taken for upright ones.
    """
    with table.open(encoding="utf-8-sig", errors="replace") as stream:
        head = stream.read(4096)
    has_angle_column = any(
        re.search(r"(^|_)(tilt|angle|roll|rotation)(_|$)", name)
        for separator in SEPARATORS
        for _, cells in _rows(head, separator)
        if len(cells) > 1 and not re.search(PHOTO_NAME, separator.join(cells))
        for name in _names(cells)
    )
    # With no header, a class would be a word or a whole number from 0 up.
    has_no_header = re.search(PHOTO_NAME, head.lstrip().partition("\n")[0])
    has_bare_angles = has_no_header and re.search(rf"{PHOTO_NAME}\W? *([,;|\t] *(-\d|\d+\.\d)|; *\d+,\d)", head)
    return bool("\0" in head or has_angle_column or has_bare_angles)


_Rows = Iterator[tuple[int, list[str]]]


def _rows(text: str, separator: str) -> _Rows:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    return ((reader.line_num, [cell.strip() for cell in cells]) for cells in reader)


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
        yield AngleRow(line, row["file"], _parse_angle(row.get(column, ""), f"{table}, line {line}"), scene)


def _parse_angle(text: str, place: str) -> float | None:
    if not text:
        return None
    # No angle reaches 1,000, so a comma can only be a decimal mark.
    plain = re.sub(r"[\s']|(°|º|deg|degrees)$", "", text.lower()).replace(",", ".")
    try:
        angle = float(re.sub("[−–]", "-", plain))
    except ValueError:
        raise TiltError(f"{place}: {text!r} is not an angle in degrees, such as -2.5.") from None
    if not -360 <= angle <= 360:
        raise TiltError(f"{place}: {text!r} is not an angle from -360 to 360.")
    return angle
