"""Which splits a data set has, and how their names are spelled."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path

from tilt_keras.detection.labels.files import entries
from tilt_keras.detection.labels.stated import StatedSet

# Each split's reader, so that only the splits that are asked for get read.
Layout = dict[str, Callable[[], StatedSet]]

UNSPLIT = "all"
SPELLINGS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
    "trainval": "trainval",
}


def split_of(name: str) -> str | None:
    """The split that a name such as "instances_val2017" or "Valid" stands for."""
    words = (word.removesuffix("set") for word in re.findall("[a-z]+", name.lower()))
    return next((SPELLINGS[word] for word in words if word in SPELLINGS), None)


def by_split(named: Iterable[tuple[str, Path]]) -> dict[str, list[Path]]:
    """Paths by the split in their names. trainval stands in for train where that is absent."""
    groups: dict[str, list[Path]] = {}
    for name, path in named:
        if split := split_of(name):
            groups.setdefault(split, []).append(path)
    if both := groups.pop("trainval", None):
        groups.setdefault("train", both)
    return groups


def split_folders(folder: Path) -> dict[str, list[Path]]:
    return by_split((entry.name, entry) for entry in entries(folder) if split_of(entry.name) and entry.is_dir())
