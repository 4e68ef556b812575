"""What the formats share: reading label files, finding the files that they name, and sorting them into splits."""

import math
import os
from collections.abc import Callable
from pathlib import Path, PurePosixPath

from tilt_keras.core.errors import TiltError
from tilt_keras.core.splits import by_split, split_families, split_of
from tilt_keras.detection.labels.annotations import RawSet
from tilt_keras.photos.finding import SYSTEM_FOLDERS

MAX_FILE_MB = 200
# Far beyond any image's area, and small enough that sums and products stay finite.
MAX_NUMBER = 1e15

# Each split's reader, so that only the splits that are asked for get read.
Layout = dict[str, Callable[[], RawSet]]

UNSPLIT = "all"


class LabelError(TiltError):
    """One label is broken. The message gives the reason and leaves naming the file and line to the caller."""


def read_bytes(file: Path, limit_mb: int = MAX_FILE_MB) -> bytes:
    try:
        if file.stat().st_size > limit_mb * 1_000_000:
            raise TiltError(f"{file} is larger than the limit of {limit_mb:,} MB.")
        return file.read_bytes()
    except OSError as error:
        raise TiltError(f"Cannot read {file}: {error.strerror}.") from None


def read_text(file: Path) -> str:
    try:
        return read_bytes(file).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise TiltError(f"{file}, line {line}: this is not UTF-8 text. Save the file as UTF-8.") from None


def read_rows(file: Path) -> list[tuple[int, str]]:
    """The lines that are not blank, stripped, each with its number."""
    return [(line, row.strip()) for line, row in enumerate(read_text(file).splitlines(), 1) if row.strip()]


def number(value: object, what: str) -> float:
    try:
        parsed = float(value) if isinstance(value, str | int | float) else math.nan
    except (ValueError, OverflowError):
        parsed = math.nan
    if not abs(parsed) < MAX_NUMBER:
        raise LabelError(f"{what} is missing" if value is None else f"{what} must be a number, not {value!r:.40}")
    return parsed


def flag(value: object, what: str) -> bool:
    """A flag that is absent or empty is off."""
    word = str(value).strip().lower()
    if word not in ("1", "1.0", "true", "0", "0.0", "false", "", "none", "unspecified"):
        raise LabelError(f"{what} must be 0 or 1, not {value!r:.40}")
    return word in ("1", "1.0", "true")


def portable(name: str) -> PurePosixPath:
    """A path that may have been written on Windows."""
    return PurePosixPath(name.strip().replace("\\", "/"))


def entries(folder: Path) -> list[Path]:
    """What a folder holds, in name order, without hidden items. Nothing if there is no such folder."""
    try:
        names = sorted(os.listdir(folder))
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return []
    except OSError as error:
        raise TiltError(f"Cannot list {folder}: {error.strerror}.") from None
    return [folder / name for name in names if not name.startswith(".") and name.lower() not in SYSTEM_FOLDERS]


def files_in(folder: Path, *suffixes: str) -> list[Path]:
    return [entry for entry in entries(folder) if entry.suffix.lower() in suffixes]


class Listings:
    """Finds names in any letter case, as Windows and macOS did for whoever drew the labels. Lists a folder once."""

    def __init__(self) -> None:
        self._names: dict[Path, dict[str, str]] = {}

    def find(self, folder: Path, *names: str) -> Path | None:
        """The path that is reached from `folder` through `names`, if there is one."""
        # Joined part by part, a Windows drive would lose its root.
        if os.path.lexists(whole := folder / str(PurePosixPath(*names))):
            return whole
        for name in names:
            if not os.path.lexists(folder / name):
                if folder not in self._names:
                    self._names[folder] = {entry.name.lower(): entry.name for entry in entries(folder)}
                name = self._names[folder].get(name.lower(), "")
                if not name:
                    return None
            folder /= name
        return folder


def split_folders(folder: Path) -> dict[str, list[Path]]:
    families = split_families(entry for entry in entries(folder) if split_of(entry.name) and entry.is_dir())
    return by_split((split, one) for family in families for split, folders in family.items() for one in folders)
