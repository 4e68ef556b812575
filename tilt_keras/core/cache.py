"""Where files that can be made again are kept, and what was worked out from each of many files."""

import hashlib
import os
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import platformdirs

from tilt_keras.core.errors import TiltError
from tilt_keras.core.workers import progress_bar, usable_cores

CHUNK = 256
MOST_THREADS = 8

Row = tuple[Any, ...]


def cache_folder(name: str) -> Path:
    """A folder that only this user can read, under `TILT_CACHE` or the system's place for caches."""
    folder = Path(os.environ.get("TILT_CACHE") or platformdirs.user_cache_dir("tilt-keras")).absolute() / name
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise TiltError(
            f"Cannot make {folder}: {error.strerror}. Set TILT_CACHE to a folder that you can write."
        ) from None
    return folder


@contextmanager
def open_database(file: Path, holds: str) -> Iterator[sqlite3.Connection]:
    """A database in the cache. If it is damaged or its disk is full, the error says what it `holds`, and where."""
    try:
        with closing(sqlite3.connect(file, timeout=60)) as database:
            yield database
    except sqlite3.Error as error:
        raise TiltError(f"Stopped: the record of {holds} failed ({error}). {file} is safe to delete.") from error


def file_version(file: Path) -> tuple[int, int] | None:
    """Changes when the file does. None if it cannot be reached."""
    try:
        status = file.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


def file_key(file: Path, detail: str = "") -> str:
    """A name for what was made from this version of a file. `detail` is whatever else went into it."""
    size, modified = file_version(file) or (0, 0)
    return hashlib.blake2b(os.fsencode(f"{file.absolute()} {size} {modified}{detail}"), digest_size=16).hexdigest()


def file_digest(file: Path) -> str:
    """The SHA-256 of its bytes, which stays when the file is moved or copied."""
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


@dataclass(frozen=True)
class FileIndex:
    """
    Attributes:
        key: Names a file's row. It has to change when the file does.
        make: A row from a key and its file. It gives None if it fails, and is then asked again the next time.
        is_usable: Whether a key's stored row still holds.
    """

    folder: Path
    table: str
    columns: tuple[str, ...]
    key: Callable[[Path], str]
    make: Callable[[str, Path], Row | None]
    is_usable: Callable[[str, Row], bool] = lambda _key, _row: True

    def rows(self, files: Sequence[Path], doing: str) -> Iterator[tuple[str, Row | None]]:
        """Each file's key and row, in order. New rows are saved chunk by chunk, so a stop loses little."""
        with (
            open_database(self.folder / "index.sqlite", "known photos") as index,
            ThreadPoolExecutor(min(usable_cores(), MOST_THREADS)) as pool,
            progress_bar(doing, total=len(files)) as bar,
        ):
            index.execute(f"CREATE TABLE IF NOT EXISTS {self.table} (key TEXT PRIMARY KEY, {', '.join(self.columns)})")
            for start in range(0, len(files), CHUNK):
                chunk = [(self.key(file), file) for file in files[start : start + CHUNK]]
                rows = {key: self._stored(index, key) for key, _ in chunk}
                new = {key: file for key, file in chunk if rows[key] is None}
                rows.update(zip(new, pool.map(self.make, new, new.values()), strict=True))
                with index:
                    insert = f"INSERT OR REPLACE INTO {self.table} VALUES (?{', ?' * len(self.columns)})"
                    index.executemany(insert, [(key, *row) for key in new if (row := rows[key])])
                bar.update(len(chunk))
                yield from ((key, rows[key]) for key, _ in chunk)

    def _stored(self, index: sqlite3.Connection, key: str) -> Row | None:
        row = index.execute(f"SELECT {', '.join(self.columns)} FROM {self.table} WHERE key = ?", (key,)).fetchone()
        return row if row and self.is_usable(key, row) else None
