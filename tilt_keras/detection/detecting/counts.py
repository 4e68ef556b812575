"""How many of each class there are, as a phrase or as a table over time."""

import csv
import io
from collections.abc import Sequence

import numpy as np

from tilt_keras.detection.detections import Detections

FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")


def count_classes(found: Detections, class_count: int, min_score: float) -> list[int]:
    return np.bincount(found.classes[found.scores >= min_score], minlength=class_count).tolist()


def counts_phrase(counts: Sequence[int], class_names: Sequence[str]) -> str:
    """Such as "3 echinus, 1 scallop"."""
    ranked = sorted(zip(counts, class_names, strict=True), key=lambda pair: -pair[0])
    return ", ".join(f"{count} {name}" for count, name in ranked if count) or "nothing found"


def counts_csv(rows: Sequence[tuple[float, Sequence[int]]], class_names: Sequence[str]) -> bytes:
    """From each frame's time and counts."""
    text = io.StringIO()
    table = csv.writer(text)
    table.writerow(["time_s", *map(_as_text, class_names)])
    table.writerows([time_s, *counts] for time_s, counts in rows)
    content = text.getvalue()
    # Excel needs the byte-order mark to read UTF-8. Other readers trip over it, so it is there only if needed.
    return content.encode("ascii" if content.isascii() else "utf-8-sig", "backslashreplace")


def _as_text(name: str) -> str:
    """Where the decimal mark is a comma, spreadsheets split at semicolons, so a cell may start after one too."""
    parts = " ".join(name.split()).split(";")
    return ";".join(f"'{part}" if part.lstrip(' "').startswith(FORMULA_STARTS) else part for part in parts)
