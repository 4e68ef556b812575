"""Where files that can be made again are kept."""

import hashlib
import os
from pathlib import Path

import platformdirs

from tilt_keras.errors import TiltError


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
