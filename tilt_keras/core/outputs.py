"""Who owns an output file. It appears whole or not at all, and never over one that someone else made or edited."""

import errno
import hashlib
import itertools
import os
import shutil
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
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


@dataclass(frozen=True)
class Origin:
    """The input that an output belongs to.

    Attributes:
        digest: Of its content. With one, the input is still known after its folder has been moved or copied.
        shows: Whether an output that was made from other content at the same path still shows this input.
    """

    file: Path
    digest: str = ""
    shows: Callable[[Path], bool] = lambda _output: True

    @cached_property
    def path_key(self) -> str:
        return _digest(f"{os.path.realpath(self.file.parent)}/{self.file.name}")

    @property
    def keys(self) -> set[str]:
        return {self.path_key, self.digest[:DIGEST_LENGTH]} - {""}


class Ledger:
    """A hidden list in each folder of what a command wrote there: the digests of a name, its content and its origin."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._lists: dict[Path, defaultdict[str, set[tuple[str, ...]]]] = {}

    def owns(self, file: Path, origin: Origin | None = None) -> bool:
        """Whether the file is as the command wrote it, for this origin if one is given."""
        entries = [(content, key) for content, key in self._entries(file) if not origin or key in origin.keys]
        if not entries or file.is_symlink() or not _is_readable(file):
            return False
        present = file_digest(file)[:DIGEST_LENGTH]
        keys = {key for content, key in entries if content == present}
        return origin.shows(file) if origin and keys == {origin.path_key} else bool(keys)

    def add(self, file: Path, digest: str, origin: Origin) -> None:
        entries, listing = self._entries(file), file.with_name(self._name)
        new = {(digest[:DIGEST_LENGTH], key) for key in origin.keys} - entries
        # Where the list is another user's, our files count as a stranger's from now on, which loses nothing.
        with suppress(PermissionError), naming(listing):
            listing.touch(0o600)
            with listing.open("a", encoding="ascii") as stream:
                stream.writelines(f"{_digest(file.name)} {content} {key}\n" for content, key in sorted(new))
        entries.update(new)

    def _entries(self, file: Path) -> set[tuple[str, ...]]:
        if file.parent not in self._lists:
            entries = self._lists.setdefault(file.parent, defaultdict(set))
            listing = file.parent / self._name
            lines = listing.read_text("ascii", "replace").splitlines() if _is_readable(listing) else []
            for fields in map(str.split, lines):
                if len(fields) == 3:
                    entries[fields[0]].add(tuple(fields[1:]))
        return self._lists[file.parent][_digest(file.name)]


class OutputFolder:
    """One run's outputs. Each replaces what an earlier run wrote for its origin, and nothing else.

    Write to it only while `alone_in` the folder.

    Args:
        sources: No numbered name is one of their names, and none of their files is replaced, whoever wrote it.
        keeps_times: Whether an output gets its source's modification time.
    """

    def __init__(self, path: Path, ledger: Ledger, sources: Sequence[Source] = (), keeps_times: bool = False) -> None:
        self.path, self._ledger, self._keeps_times = path, ledger, keeps_times
        self._reserved = {folded(path / source.name) for source in sources}
        self._inputs = {folded(Path(os.path.realpath(source.file))) for source in sources}
        self._claimed: set[str] = set()

    def claim(self, file: Path) -> None:
        """Marks a file as one source's own, so that another source with the same content still arrives."""
        self._claimed.add(folded(file))

    def place(
        self,
        name: Path,
        source: Path,
        content: bytes | None = None,
        origin: Origin | None = None,
        exact: bool = False,
        suits: Callable[[Path], bool] = lambda _free: True,
    ) -> Path:
        """Writes `content`, or else a copy of `source`, which is also the origin unless one is given.

        A name that is not the origin's to take gets a number, or fails if it has to be `exact`. A free name is taken
        only if it `suits`. Raises `NotWritten`, or `TiltError` if the run cannot go on.
        """
        wanted, origin = self.path / name, origin or Origin(source)
        # One name for each lock, so that the next run's first write to a folder clears away what a kill left there.
        partial_name = f"{PARTIAL_NAME}-{_digest(str(_lock_file(self.path)))}"
        with self.writing(wanted, source), partial_file(wanted, {source, origin.file}, partial_name) as partial:
            partial.with_name(PARTIAL_NAME).unlink(missing_ok=True)  # as the first release called it
            self._fill(partial, source, content)
            digest = file_digest(partial)
            if target := self.earlier(name, origin, exact):
                # Listed first, so that a kill leaves no file that the next run takes for a stranger's.
                self._ledger.add(target, digest, origin)
                os.replace(partial, target)
            else:
                names = filter(self._is_unclaimed, [wanted] if exact else self._names(wanted))
                names = filter(lambda one: os.path.lexists(one) or suits(one), names)
                target = next((one for one in names if self._settle(partial, one, digest, origin, content)), None)
        if not target:
            raise NotWritten(f"{wanted} is another file, or has been edited. Move it away, or choose another folder.")
        self.claim(target)
        return target

    def has_room(self, name: Path, source: Path, content: bytes | None, origin: Origin) -> bool:
        """Whether `place` could use exactly this name."""
        file = self.path / name
        if not os.path.lexists(file) or self.earlier(name, origin, exact=True):
            return True
        digest = hashlib.sha256(content).hexdigest() if content else _is_readable(source) and file_digest(source)
        return self._is_unclaimed(file) and _is_readable(file) and file_digest(file) == digest

    def earlier(self, name: Path, origin: Origin, exact: bool = False) -> Path | None:
        """What an earlier run wrote for the origin under this name or a numbered one, if it is still as it was."""
        names = self._names(self.path / name)
        present = [next(names), *itertools.takewhile(os.path.lexists, () if exact else names)]
        own = [
            file
            for file in filter(self._is_unclaimed, present)
            if self._ledger.owns(file, origin) and folded(file.resolve()) not in self._inputs
        ]
        # Copies of one photo in several folders each keep their own output.
        return min(
            own, key=lambda file: len(own) > 1 and not self._ledger.owns(file, Origin(origin.file)), default=None
        )

    def withdraw(self, name: Path, origin: Origin) -> None:
        """Deletes the `earlier` output of exactly this name, which this run no longer makes."""
        with self.writing(self.path / name, origin.file):
            if file := self.earlier(name, origin, exact=True):
                file.unlink()

    @contextmanager
    def writing(self, wanted: Path, source: Path) -> Iterator[None]:
        """Turns a failure into `NotWritten`, or into `TiltError` if the run cannot go on."""
        try:
            yield
        except OSError as error:
            if error.errno not in FATAL_ERRORS:
                raise NotWritten(f"{wanted} could not be written: {error.strerror}") from error
            raise TiltError(
                f"Stopped at {source}: {error.strerror} for {wanted}. What is in {self.path} is whole, and the same "
                "command finishes the rest."
            ) from error

    def _names(self, wanted: Path) -> Iterator[Path]:
        return (name for name in numbered_names(wanted) if name == wanted or folded(name) not in self._reserved)

    def _is_unclaimed(self, file: Path) -> bool:
        return folded(file) not in self._claimed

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

    def _settle(self, partial: Path, target: Path, digest: str, origin: Origin, content: bytes | None) -> bool:
        """Whether `target` was free or already had the output's bytes, and so now is the output."""
        if not os.path.lexists(target):
            self._ledger.add(target, digest, origin)
            return _take_name(partial, target)
        is_alike = _is_readable(target) and target.stat().st_size == partial.stat().st_size
        if not is_alike or file_digest(target) != digest:
            return False
        # Only this program makes such content. A plain copy may be anyone's, and stays theirs.
        if content is not None:
            self._ledger.add(target, digest, origin)
        return True


def _take_name(partial: Path, target: Path) -> bool:
    """False if anything has the name, even if it came a moment ago."""
    try:
        os.link(partial, target)
    except OSError:
        if os.path.lexists(target):
            return False
        os.rename(partial, target)  # FAT and some network drives have no hard links
    return True


def _is_readable(file: Path) -> bool:
    return os.path.isfile(file) and os.access(file, os.R_OK)


def _lock_file(folder: Path) -> Path:
    return cache_folder("locks") / _digest(folded(folder.resolve()))


def folded(path: Path | str) -> str:
    """As macOS, Windows and memory cards compare names."""
    return unicodedata.normalize("NFC", str(path)).casefold()


def _digest(name: str) -> str:
    return hashlib.sha256(os.fsencode(name)).hexdigest()[:DIGEST_LENGTH]
