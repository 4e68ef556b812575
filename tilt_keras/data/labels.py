"""The labels.csv that says how far each photo of a folder is tilted, and optionally which scene it shows."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from tilt_keras import angles
from tilt_keras.angle_table import TILT_COLUMNS, read_angle_table
from tilt_keras.errors import TiltError


@dataclass(frozen=True)
class Label:
    """`scene` is empty where the table names none."""

    tilt_deg: float = 0.0
    scene: str = ""


def read_labels(tables: Iterable[Path]) -> dict[Path, Label]:
    """The photos that the tables list. A table's file names are relative to it."""
    labels: dict[Path, Label] = {}
    for table in tables:
        _, rows = read_angle_table(table, TILT_COLUMNS)
        if not rows:
            raise TiltError(f"{table} lists no photos.")
        for row in rows:
            file = table.parent / row.file
            file = file if file.exists() else table.parent / row.file.replace("\\", "/")
            if row.angle_deg is None:
                raise TiltError(f"{table}, line {row.line}: {row.file} has no tilt_deg.")
            label = Label(row.angle_deg, " ".join(row.scene.casefold().split()))
            first = labels.setdefault(file, label)
            if first.scene != label.scene or angles.angle_error(first.tilt_deg, label.tilt_deg) > 1e-6:
                raise TiltError(f"{table}, line {row.line}: {row.file} is listed before, with another tilt or scene.")
    return labels
