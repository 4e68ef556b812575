"""Lets a run go on in an output folder of 0.1.0, instead of adding a second copy of every turned photo.

That release noted only a copy's size and time. Those do not prove it unedited, so it is kept and never replaced.
"""

import json
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import msgspec

from tilt_keras.core.cache import file_version
from tilt_keras.core.outputs import Source
from tilt_keras.photos.geometry import levelling
from tilt_keras.photos.reading import PhotoError, shown_size
from tilt_keras.tilt.straightening.job import Outcome
from tilt_keras.tilt.straightening.likeness import is_same_photo


def turned_copies(journal: Path, folder: Path, names: set[Path]) -> dict[Path, Outcome]:
    """What its journal says of the copies of these names, if they are still as it left them."""
    rows, copies = [], {}
    with suppress(sqlite3.Error), closing(sqlite3.connect(f"{journal.as_uri()}?mode=ro", uri=True)) as database:
        rows = database.execute("SELECT outcome, versions FROM done").fetchall()
    for record, versions in rows:
        done = msgspec.convert(json.loads(record), Outcome)
        if done.turned_deg and (name := Path(done.output or "")) in names:
            present = [file_version(folder / file) for file in (name, done.original) if file]
            if repr(present) == versions:
                copies[name] = done
    return copies


def still_fits(done: Outcome, source: Source, folder: Path, keep_frame: bool) -> bool:
    """Whether the copy is of the photo as it is now, and framed as is asked for."""
    photo, copy = source.file, folder / source.name
    with suppress(OSError, PhotoError):
        now, then = photo.stat(), copy.stat()
        # The second time also moves with an edit that keeps the first.
        is_unedited = now.st_mtime_ns == then.st_mtime_ns and now.st_ctime_ns <= then.st_ctime_ns
        size = levelling(*shown_size(photo), done.turned_deg, keep_frame).size
        return is_unedited and shown_size(copy) == size and is_same_photo(photo, copy)
    return False
