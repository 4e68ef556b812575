"""Counts as a phrase and as a CSV table."""

import csv
import io
import itertools
from collections.abc import Iterable, Sequence

FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")


def counts_phrase(counts: Sequence[int], class_names: Sequence[str]) -> str:
    """Such as "3 echinus, 1 scallop"."""
    ranked = sorted(zip(counts, class_names, strict=True), key=lambda pair: -pair[0])
    return ", ".join(f"{count} {name}" for count, name in ranked if count) or "nothing found"


def as_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    """Names of classes and files stay text in a spreadsheet."""
    text = io.StringIO()
    for row in itertools.chain([header], rows):
        csv.writer(text).writerow(_as_text(cell) if isinstance(cell, str) else cell for cell in row)
    content = text.getvalue()
    # Excel needs the byte-order mark to read UTF-8. Other readers trip over it, so it is there only if needed.
    return content.encode("ascii" if content.isascii() else "utf-8-sig", "backslashreplace")


def _as_text(name: str) -> str:
    """Where the decimal mark is a comma, spreadsheets split at semicolons, so a cell may start after one too."""
    parts = "".join(character if character >= " " else " " for character in name).strip().split(";")
    return ";".join(f"'{part}" if part.replace('"', "").lstrip().startswith(FORMULA_STARTS) else part for part in parts)
