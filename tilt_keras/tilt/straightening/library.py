"""Straightens files and folders into an output folder."""

import errno
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from tilt_keras.core.cache import file_version
from tilt_keras.core.errors import TiltError, UsageError
from tilt_keras.core.outputs import OutputFolder
from tilt_keras.core.shipped import shipped_file
from tilt_keras.core.workers import map_in_order
from tilt_keras.photos.finding import PhotoFinder
from tilt_keras.tilt.decision import Decision
from tilt_keras.tilt.straightening.journal import digest, open_journal
from tilt_keras.tilt.straightening.options import Options, Outcome
from tilt_keras.tilt.straightening.photo_job import PhotoJob

# After one of these, every later write would fail too.
FATAL_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EFBIG, errno.EIO)


@dataclass(frozen=True)
class Source:
    """A photo, and its `name` under the output folder."""

    file: Path
    name: Path


def find_sources(paths: Sequence[Path], finder: PhotoFinder) -> list[Source]:
    """Each photo once. One from a folder keeps its place in that folder's tree."""
    sources: dict[tuple[str, str], Source] = {}
    for path in paths:
        if finder.excluded and path.resolve() == finder.excluded.resolve():
            raise UsageError(f"{path} is both the input and the output. Name another folder with -o.")
        for file in finder.find(path):
            name = Path(file.name) if file == path else file.relative_to(path)
            sources.setdefault((os.path.realpath(file.parent), file.name), Source(file, name))
    return list(sources.values())


def straighten_files(
    sources: Sequence[Source],
    folder: Path | None,
    options: Options,
    decisions: Mapping[Path, Decision] | None = None,
    workers: int | None = None,
) -> Iterator[Outcome]:
    """One outcome per source, in order. `decisions` overrule the model's, by file."""
    orders = [(source.file, (decisions or {}).get(source.file)) for source in sources]
    make_job = partial(PhotoJob, options)
    if folder is None or options.dry_run:
        yield from (outcome for outcome, _ in map_in_order(make_job, orders, workers))
        return
    folder.mkdir(parents=True, exist_ok=True)
    output = OutputFolder(folder, (source.name for source in sources))
    model_version = file_version(options.model or shipped_file("tilt_int8.tflite"))
    keys = [
        digest(os.path.abspath(source.file), file_version(source.file), source.name, decision, options, model_version)
        for source, (_, decision) in zip(sources, orders, strict=True)
    ]
    with open_journal(folder) as journal:
        recalled = [journal.recall(key, source.file) for key, source in zip(keys, sources, strict=True)]
        for written in (file for done in recalled if done for file in (done.output, done.original) if file):
            output.claim(Path(written))
        remaining = [order for order, done in zip(orders, recalled, strict=True) if not done]
        with closing(map_in_order(make_job, remaining, workers)) as results:
            for source, key, outcome in zip(sources, keys, recalled, strict=True):
                if outcome is None:
                    outcome = _write(source, *next(results), output, options.changed_only)
                    if not outcome.error:
                        journal.record(key, outcome)
                yield outcome


def _write(
    source: Source, outcome: Outcome, content: bytes | None, output: OutputFolder, changed_only: bool
) -> Outcome:
    if outcome.error or (content is None and changed_only):
        return outcome
    try:
        target = output.place(source.name, source.file, content)
        if not outcome.left_behind:
            return replace(outcome, output=str(target))
        original = output.place(source.name.with_stem(f"{target.stem}.original"), source.file)
    except OSError as error:
        if error.errno in FATAL_ERRORS:
            raise TiltError(
                f"Stopped at {source.file}: {error.strerror}. What is in {output.path} is whole, and the same command "
                "goes on from here."
            ) from error
        return Outcome(outcome.file, error=f"could not be written: {error.strerror}")
    return replace(outcome, output=str(target), original=str(original))
