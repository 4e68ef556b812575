"""Runs a detector over files and folders, and writes the drawn copies, tables and COCO results."""

import csv
import io
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from absl import logging

from tilt_keras.core.errors import TiltError
from tilt_keras.core.native_logs import hidden_native_logs
from tilt_keras.core.outputs import Ledger, NotWritten, OutputFolder, Source, alone_in, find_sources
from tilt_keras.core.workers import map_in_order, usable_cores
from tilt_keras.detection.detecting.coco_results import CocoResults, writing_results
from tilt_keras.detection.detecting.drawing import draw_detections, encoded
from tilt_keras.detection.detecting.video import VideoError, detect_in_video
from tilt_keras.detection.detections import Detections, detection_records
from tilt_keras.detection.detector import Detector
from tilt_keras.photos.finding import VIDEO_SUFFIXES, PhotoFinder
from tilt_keras.photos.reading import PhotoError, in_turn_if_heavy

LEDGER = ".roiattn-outputs"
# Beyond this, decoding is what a video waits for.
MOST_VIDEO_THREADS = 8

FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")

# A drawn copy's suffix and content, if one is wanted.
Drawing = tuple[str, bytes] | None


@dataclass(frozen=True)
class Options:
    """
    Attributes:
        folder: For the videos' tables and, if `draws`, the images' copies.
        listed_score: The lowest score in records and COCO results.
        shown_score: The lowest that is drawn or counted.
    """

    model: Path | None
    folder: Path
    draws: bool
    listed_score: float
    shown_score: float
    every_s: float
    coco: Path | None = None
    coco_ids: Path | None = None
    workers: int | None = None


@dataclass(frozen=True)
class Line:
    """A JSON record, a sentence, or both. Each input ends with its one line that has a sentence."""

    file: Path
    fields: dict[str, Any] = field(default_factory=dict)
    sentence: str = ""


def find_inputs(paths: Sequence[Path], folder: Path) -> list[Source]:
    """Each image and video once, without what earlier runs drew."""
    is_searched = any(os.path.realpath(path) == os.path.realpath(folder) for path in paths)
    finder = PhotoFinder(excluded=None if is_searched else folder, with_videos=True)
    found, ledger = find_sources(paths, finder.find), Ledger(LEDGER)
    sources = [source for source in found if not ledger.owns(source.file)]
    finder.skipped.update(["earlier output"] * (len(found) - len(sources)))
    if finder.skipped:
        logging.info(finder.skipped_summary())
    if not sources:
        raise TiltError("Found no images or videos.")
    return sources


class Pipeline:
    def __init__(self, options: Options) -> None:
        self._options, self._folder = options, OutputFolder(options.folder, Ledger(LEDGER))
        with hidden_native_logs():
            self._class_names = Detector(options.model).class_names

    def lines(self, sources: Sequence[Source]) -> Iterator[Line]:
        """In the order of `sources`. An input that fails ends with an `error` field, and the rest go on."""
        options = self._options
        images = [source.file for source in sources if not _is_video(source)]
        with ExitStack() as stack:
            coco = None
            if options.coco:
                coco = stack.enter_context(writing_results(options.coco, self._class_names, options.coco_ids, images))
            if options.draws or len(images) < len(sources):
                stack.enter_context(alone_in(options.folder))
            results = stack.enter_context(closing(map_in_order(partial(_image_job, options), images, options.workers)))
            for source in sources:
                try:
                    if _is_video(source):
                        yield from self._video_lines(source)
                    elif isinstance(result := next(results), PhotoError):
                        raise result
                    else:
                        yield self._image_line(source, *result, coco)
                except (PhotoError, VideoError, NotWritten) as error:
                    yield Line(source.file, {"error": str(error)}, str(error))

    def _image_line(self, source: Source, found: Detections, drawing: Drawing, coco: CocoResults | None) -> Line:
        fields: dict[str, Any] = {"detections": self._records(found)}
        sentence = counts_phrase(self._counts(found), self._class_names)
        if coco:
            coco.add(source.file, source.name, self._listed(found))
        if drawing:
            fields["output"] = self._write(source, *drawing)
            sentence += f" -> {fields['output']}"
        return Line(source.file, fields, sentence)

    def _video_lines(self, source: Source) -> Iterator[Line]:
        rows = []
        try:
            for time_s, found in detect_in_video(source.file, self._video_detectors, self._options.every_s):
                rows.append((time_s, self._counts(found)))
                yield Line(source.file, {"time_s": time_s, "detections": self._records(found)})
        except VideoError as error:
            if not rows:
                raise
            table = self._write(source, ".incomplete.csv", counts_csv(rows, self._class_names))
            raise VideoError(f"{error}; what could be read is in {table}") from error
        table = self._write(source, ".csv", counts_csv(rows, self._class_names))
        most = [max(column) for column in zip(*(counts for _, counts in rows), strict=True)]
        peak = f"{'at most ' * any(most)}{counts_phrase(most, self._class_names)}{' at once' * any(most)}"
        yield Line(source.file, sentence=f"{len(rows)} frame{'s' * (len(rows) > 1)}, {peak} -> {table}")

    @cached_property
    def _video_detectors(self) -> list[Detector]:
        count = self._options.workers or min(usable_cores(), MOST_VIDEO_THREADS)
        with hidden_native_logs():
            return [Detector(self._options.model) for _ in range(count)]

    def _listed(self, found: Detections) -> Detections:
        return found.where(found.scores >= self._options.listed_score)

    def _records(self, found: Detections) -> list[dict[str, Any]]:
        return detection_records(self._listed(found), self._class_names)

    def _counts(self, found: Detections) -> list[int]:
        shown = found.classes[found.scores >= self._options.shown_score]
        return np.bincount(shown, minlength=len(self._class_names)).tolist()

    def _write(self, source: Source, suffix: str, content: bytes) -> str:
        return str(self._folder.place(source.name.with_suffix(suffix), source.file, content))


def counts_phrase(counts: Sequence[int], class_names: Sequence[str]) -> str:
    """Such as "3 echinus, 1 scallop"."""
    ranked = sorted(zip(counts, class_names, strict=True), key=lambda pair: -pair[0])
    return ", ".join(f"{count} {name}" for count, name in ranked if count) or "nothing found"


def counts_csv(rows: Sequence[tuple[float, Sequence[int]]], class_names: Sequence[str]) -> bytes:
    """From each frame's time and counts."""
    text = io.StringIO()
    table = csv.writer(text)
    table.writerow(["time_s", *map(_as_text, class_names)])
    table.writerows([time_s, *counts] for time_s, counts in rows)
    content = text.getvalue()
    # Excel needs the byte-order mark to read UTF-8. Other readers trip over it, so it is there only if needed.
    return content.encode("ascii" if content.isascii() else "utf-8-sig", "backslashreplace")


def _is_video(source: Source) -> bool:
    return source.file.suffix.lower() in VIDEO_SUFFIXES


def _image_job(options: Options) -> Callable[[Path], tuple[Detections, Drawing] | PhotoError]:
    """What a worker process does with each image."""
    detector = Detector(options.model)

    def detect(file: Path) -> tuple[Detections, Drawing] | PhotoError:
        try:
            with hidden_native_logs(), in_turn_if_heavy(file):
                found = detector.detect(file)
                if not options.draws:
                    return found, None
                shown = found.where(found.scores >= options.shown_score)
                return found, encoded(draw_detections(file, shown, detector.class_names), file.suffix)
        except PhotoError as error:
            return error

    return detect


def _as_text(name: str) -> str:
    """Where the decimal mark is a comma, spreadsheets split at semicolons, so a cell may start after one too."""
    parts = " ".join(name.split()).split(";")
    return ";".join(f"'{part}" if part.lstrip(' "').startswith(FORMULA_STARTS) else part for part in parts)
