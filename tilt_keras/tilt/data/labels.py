"""The labels.csv that says how far each photo of a folder is tilted, and optionally which scene it shows."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from absl import logging

from tilt_keras import angles
from tilt_keras.core.errors import TiltError
from tilt_keras.core.splits import folders_down_to
from tilt_keras.tilt.angle_table import TILT_COLUMNS, lists_tilts, read_angle_table


@dataclass(frozen=True)
class Label:
    """`scene` is empty where the table names none. A photo that no table lists is only assumed to be level."""

    tilt_deg: float = 0.0
    scene: str = ""
    is_listed: bool = False


@dataclass(frozen=True)
class Listing:
    """What every labels.csv says of the photos under a folder. Those under one of `folders` are not upright."""

    rows: dict[Path, Label]
    folders: set[Path]

    @classmethod
    def of(cls, root: Path, files: Sequence[Path]) -> "Listing":
        tables, top = _tilt_tables(root, files), Path(os.path.abspath(root)).parts
        from_above = {
            root.joinpath(*file.parts[len(top) :]): label
            for file, label in read_labels(_tilt_tables_above(root)).items()
            if _identity(Path(*file.parts[: len(top)])) == _identity(root)
        }
        folders = {table.parent for table in tables} | ({root} if from_above else set())
        return cls(from_above | read_labels(tables), folders)

    def label_of(self, file: Path) -> Label | None:
        return self._by_identity.get(_identity(file))

    @cached_property
    def _by_identity(self) -> dict[object, Label]:
        return {_identity(file): label for file, label in self.rows.items()}

    def covers(self, file: Path) -> bool:
        return not self.folders.isdisjoint(file.parents)


def labels_of(folder: Path, files: list[Path]) -> dict[Path, Label]:
    """Photos are upright, except under a folder with a labels.csv. There, only those that it lists are of use."""
    listing = Listing.of(folder, files)
    if not (rows := listing.rows):
        return dict.fromkeys(files, Label())
    found = {file: listing.label_of(file) for file in files}
    labels = {file: label or Label() for file, label in found.items() if label or not listing.covers(file)}
    present = set(map(_identity, files))
    if missing := [file for file in rows if _identity(file) not in present]:
        if len(missing) == len(rows):
            raise TiltError(f"None of the files in labels.csv is a photo under {folder}. The first is {missing[0]}.")
        logging.warning("Skipping %d rows of labels.csv that name no photo here, such as %s.", len(missing), missing[0])
    if unlisted := [file for file in files if file not in labels]:
        logging.warning("Skipping %d photos that labels.csv does not list, such as %s.", len(unlisted), unlisted[0])
    scenes = len({label.scene for label in labels.values()} - {""})
    logging.info("Levelling %d photos by their labels, which name %d scenes.", len(rows) - len(missing), scenes)
    return labels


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
            label = Label(row.angle_deg, " ".join(row.scene.casefold().split()), is_listed=True)
            first = labels.setdefault(file, label)
            if first.scene != label.scene or angles.angle_error(first.tilt_deg, label.tilt_deg) > 1e-6:
                raise TiltError(f"{table}, line {row.line}: {row.file} is listed before, with another tilt or scene.")
    return labels


def _tilt_tables(root: Path, files: Sequence[Path]) -> list[Path]:
    """Every labels.csv that lists tilts, in any folder from the root down to the files. The topmost come first."""
    are_ours = {table: lists_tilts(table) for table in _tables_in(folders_down_to(root, files))}
    if other := next((table for table, is_ours in are_ours.items() if not is_ours), None):
        logging.warning("%s has no tilt_deg column, so the photos there count as upright.", other)
    return [table for table, is_ours in are_ours.items() if is_ours]


def _tilt_tables_above(root: Path) -> list[Path]:
    """Those in the folders above the root that name a path down to it. Others, even broken ones, are no concern."""
    root = Path(os.path.abspath(root))
    found = []
    for table in _tables_in(reversed(root.parents)):
        if os.access(table, os.R_OK) and lists_tilts(table):
            way_down = f"{root.relative_to(table.parent).as_posix()}/".casefold()
            if way_down in table.read_text("utf-8", "replace").replace("\\", "/").casefold():
                found.append(table)
    return found


def _tables_in(folders: Iterable[Path]) -> list[Path]:
    return [table for folder in folders for table in folder.glob("[lL][aA][bB][eE][lL][sS].[cC][sS][vV]")]


def _identity(file: Path) -> tuple[int, int] | Path:
    """The same for every spelling of a file that the system accepts."""
    return (file.stat().st_dev, file.stat().st_ino) if file.exists() else file
