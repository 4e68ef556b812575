"""Who owns an output file. It appears whole or not at all, and never over one that someone else made or edited."""

import errno
import hashlib
import os
import shutil
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import filelock
from absl import logging

from tilt_keras.core.cache import cache_folder, file_digest
from tilt_keras.core.errors import TiltError
from tilt_keras.core.files import FULL_DISK, naming, numbered_names, partial_file

PARTIAL_NAME = ".tilt-keras-partial"
PATIENCE_SECONDS = 10
DIGEST_LENGTH = 24
# After one of these, every later write would fail too.
FATAL_ERRORS = (*FULL_DISK, errno.EROFS, errno.EIO)


class NotWritten(TiltError):
    """One input's output failed, and the next may succeed."""


@dataclass(frozen=True)
class Source:
    """An input, and its `name` under the output folder."""

    file: Path
    name: Path


def find_sources(paths: Sequence[Path], find: Callable[[Path], Iterable[Path]]) -> list[Source]:
    """Each file that `find` gives for the paths, once. One from a folder keeps its place in that folder's tree."""
    sources: dict[tuple[str, str], Source] = {}
    for path in paths:
        for file in find(path):
            name = Path(file.name) if file == path else file.relative_to(path)
            sources.setdefault((os.path.realpath(file.parent), file.name), Source(file, name))
    return list(sources.values())


def write_new(wanted: Path, content: bytes, made_from: Iterable[Path]) -> Path:
    """Writes a file that replaces nothing. A name that is taken gets a number."""
    with partial_file(wanted, made_from) as partial:
        partial.write_bytes(content)
        return next(target for target in numbered_names(wanted) if _take_name(partial, target))


@contextmanager
def alone_in(folder: Path) -> Iterator[None]:
    """Makes the folder, waits until no other run writes to it, and keeps others waiting in turn."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(_lock_file(folder), thread_local=False)
    try:
        claim = lock.acquire(timeout=PATIENCE_SECONDS)
    except filelock.Timeout:
        logging.warning("Waiting for another run that writes to %s.", folder)
        claim = lock.acquire()
    with claim:
        yield


class Ledger:
    """A hidden list in each folder of what a command wrote there: the digests of a name, its content and its source."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._lists: dict[Path, defaultdict[str, set[tuple[str, ...]]]] = {}

    def owns(self, file: Path, source: Path | None = None) -> bool:
        """Whether the file is as the command wrote it, from this source if one is given."""
        entries = self._entries(file)
        if not entries or not file.is_file() or not os.access(file, os.R_OK):
            return False
        present = file_digest(file)[:DIGEST_LENGTH]
        return any(content == present and (not source or origin == _origin(source)) for content, origin in entries)

    def add(self, file: Path, content: Path, source: Path) -> None:
        entry = (file_digest(content)[:DIGEST_LENGTH], _origin(source))
        if entry not in (entries := self._entries(file)):
            with naming(listing := file.with_name(self._name)), listing.open("a", encoding="ascii") as stream:
                print(_digest(file.name), *entry, file=stream)
            entries.add(entry)

    def _entries(self, file: Path) -> set[tuple[str, ...]]:
        if file.parent not in self._lists:
            entries = self._lists.setdefault(file.parent, defaultdict(set))
            listing = file.parent / self._name
            lines = listing.read_text("ascii", "replace").splitlines() if os.path.isfile(listing) else []
            for fields in map(str.split, lines):
                if len(fields) == 3:
                    entries[fields[0]].add(tuple(fields[1:]))
        return self._lists[file.parent][_digest(file.name)]


class OutputFolder:
    """One run's outputs, each made from one source. Write to it only while `alone_in` the folder.

    Args:
        ledger: With one, an output replaces what an earlier run made from the same source. Without, nothing is
            replaced, and a file that already has the output's bytes counts as the output.
        reserved: Names that other sources will want, which no numbered name takes.
        keeps_times: Whether an output gets its source's modification time.
    """

    def __init__(
        self, path: Path, ledger: Ledger | None = None, reserved: Iterable[Path] = (), keeps_times: bool = False
    ) -> None:
        self.path, self._ledger, self._keeps_times = path, ledger, keeps_times
        self._reserved = {_folded(path / name) for name in reserved}
        self._claimed: set[str] = set()

    def claim(self, file: Path) -> None:
        """Marks a file as one source's own, so that another source with the same content still arrives."""
        self._claimed.add(_folded(file))

    def place(self, name: Path, source: Path, content: bytes | None = None) -> Path:
        """Writes `content`, or else a copy of `source`. A name that is not the source's to take gets a number.

        Raises `NotWritten`, or `TiltError` if the run cannot go on.
        """
        wanted = self.path / name
        # One name for each lock, so that the next run's first write to a folder clears away what a kill left there.
        partial_name = f"{PARTIAL_NAME}-{_digest(str(_lock_file(self.path)))}"
        try:
            with partial_file(wanted, [source], partial_name) as partial:
                partial.with_name(PARTIAL_NAME).unlink(missing_ok=True)  # as the first release called it
                self._fill(partial, source, content)
                names = (
                    target
                    for target in numbered_names(wanted)
                    if _folded(target) not in self._claimed
                    and (target == wanted or _folded(target) not in self._reserved)
                )
                return next(target for target in names if self._settle(partial, target, source))
        except OSError as error:
            if error.errno not in FATAL_ERRORS:
                raise NotWritten(f"{wanted} could not be written: {error.strerror}") from error
            raise TiltError(
                f"Stopped at {source}: {error.strerror} for {wanted}. What is in {self.path} is whole, and the same "
                "command finishes the rest."
            ) from error

    def _fill(self, partial: Path, source: Path, content: bytes | None) -> None:
        with partial.open("wb") as stream:
            if content is None:
                with source.open("rb") as original:
                    shutil.copyfileobj(original, stream)
            else:
                stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        if self._keeps_times:
            status = source.stat()
            os.utime(partial, ns=(status.st_atime_ns, status.st_mtime_ns))

    def _settle(self, partial: Path, target: Path, source: Path) -> bool:
        """Whether `target` was the source's to take, and now has the output."""
        if not self._ledger:
            if is_ours := _take_name(partial, target) or _are_alike(partial, target):
                self.claim(target)
            return is_ours
        is_own = self._ledger.owns(target, source)
        if os.path.lexists(target) and not is_own:
            return False
        # Listed first, so that a kill leaves no file that the next run takes for a stranger's.
        self._ledger.add(target, partial, source)
        if is_own:
            os.replace(partial, target)
        return is_own or _take_name(partial, target)


def _take_name(partial: Path, target: Path) -> bool:
    """False if anything has the name, even if it came a moment ago."""
    try:
        os.link(partial, target)
    except OSError:
        if os.path.lexists(target):
            return False
        os.rename(partial, target)  # FAT and some network drives have no hard links
    return True


def _are_alike(file: Path, other: Path) -> bool:
    is_comparable = other.is_file() and os.access(other, os.R_OK) and other.stat().st_size == file.stat().st_size
    return is_comparable and file_digest(file) == file_digest(other)


def _lock_file(folder: Path) -> Path:
    return cache_folder("locks") / _digest(_folded(folder.resolve()))


def _folded(path: Path) -> str:
    """As macOS, Windows and memory cards compare names."""
    return unicodedata.normalize("NFC", str(path)).casefold()


def _origin(source: Path) -> str:
    return _digest(f"{os.path.realpath(source.parent)}/{source.name}")


def _digest(name: str) -> str:
    return hashlib.sha256(os.fsencode(name)).hexdigest()[:DIGEST_LENGTH]
