"""What a photo set's folders say about it: which photos are for validation, and which are not upright."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal

from absl import logging

from tilt_keras.angle_table import lists_tilts

Side = Literal["train", "validation", "neither"]

VALIDATION_FOLDERS = ("val", "valid", "validation", "test")


def given_sides(root: Path, files: Sequence[Path]) -> list[Side | None]:
    """Each file's side, where a folder above it holds both train/ and val/, in any letter case. None elsewhere."""
    sides: dict[Path, Side | None] = {}
    for folder in _folders(root, files):
        subfolders = {path.name.lower(): path for path in folder.glob("*/")}
        validation = next((subfolders[name] for name in VALIDATION_FOLDERS if name in subfolders), None)
        sides.setdefault(folder, None if folder == root else sides[folder.parent])
        if sides[folder] is None and validation and "train" in subfolders:
            sides |= {folder: "neither", subfolders["train"]: "train", validation: "validation"}
    return [sides[file.parent] for file in files]


def tilt_labels(root: Path, files: Sequence[Path]) -> list[Path]:
    """Every labels.csv that lists tilts, in any folder from the root down to the files. The topmost come first."""
    are_ours = {table: lists_tilts(table) for table in _tables_in(_folders(root, files))}
    if other := next((table for table, is_ours in are_ours.items() if not is_ours), None):
        logging.warning("%s has no tilt_deg column, so the photos there count as upright.", other)
    return [table for table, is_ours in are_ours.items() if is_ours]


def tilt_labels_above(root: Path) -> list[Path]:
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


def _folders(root: Path, files: Iterable[Path]) -> list[Path]:
    """Parents before their children."""
    parents = {file.parent.relative_to(root) for file in files}
    return [root / name for name in sorted({Path(), *parents, *(up for parent in parents for up in parent.parents)})]
