"""Runs a detector over files and folders, and writes the drawn copies, tables and COCO results."""

import itertools
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from absl import logging

from tilt_keras.core.arguments import printable
from tilt_keras.core.errors import TiltError
from tilt_keras.core.files import partial_file
from tilt_keras.core.native_logs import hidden_native_logs
from tilt_keras.core.outputs import Ledger, NotWritten, Origin, OutputFolder, Source, alone_in, find_sources
from tilt_keras.core.workers import map_in_order, usable_cores
from tilt_keras.detection.detecting.coco_results import CocoResults, writing_results
from tilt_keras.detection.detecting.drawing import draw_detections, encoded
from tilt_keras.detection.detecting.tables import as_csv, counts_phrase
from tilt_keras.detection.detecting.tracking import Animal, Tracker
from tilt_keras.detection.detecting.transect import follow
from tilt_keras.detection.detecting.video import VideoError, VideoWriter
from tilt_keras.detection.detections import Detections, detection_records
from tilt_keras.detection.detector import Detector
from tilt_keras.photos.finding import VIDEO_SUFFIXES, PhotoFinder
from tilt_keras.photos.reading import PhotoError, in_turn_if_heavy

LEDGER, SCRATCH = ".roiattn-outputs", ".roiattn-partial"
# Beyond this, decoding is what a video waits for.
MOST_VIDEO_THREADS = 8

IMAGE_COUNTS = Path("counts.csv")
ANIMAL_COLUMNS = ("animal", "label", "score", "first_s", "last_s", "best_s", "picture")


class ImageResult(NamedTuple):
    """`drawing` is a drawn copy's suffix and content, if one is wanted."""

    found: Detections
    zoom: float
    drawing: tuple[str, bytes] | None


@dataclass(frozen=True)
class Options:
    """
    Attributes:
        folder: For the videos' tables and, if `draws`, all pictures and drawn videos.
        listed_score: The lowest score in records and COCO results.
        shown_score: The lowest that is drawn or counted.
        zoom: With None, it is searched for.
        searched: A folder among the inputs. With one, and `draws`, the images get a table of counts.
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
    zoom: float | None = None
    searched: Path | None = None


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
        counts: dict[Source, list[int] | None] = {source: None for source in sources if not _is_video(source)}
        images = [source.file for source in counts]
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
                        counts[source] = self._counts(result.found)
                        yield self._image_line(source, result, coco)
                except (PhotoError, VideoError, NotWritten) as error:
                    yield Line(source.file, {"error": str(error)}, str(error))
            if counts and options.draws and options.searched:
                self._write_image_counts(options.searched, counts)

    def _image_line(self, source: Source, result: ImageResult, coco: CocoResults | None) -> Line:
        fields: dict[str, Any] = {"detections": self._records(result.found), "zoom": round(result.zoom, 2)}
        sentence = counts_phrase(self._counts(result.found), self._class_names)
        sentence += f", in tiles at a zoom of {result.zoom:.1f}" * (result.zoom > 1)
        if coco:
            coco.add(source.file, source.name, result.found.above(self._options.listed_score))
        if result.drawing:
            fields["output"] = str(self._write(source, *result.drawing))
            sentence += f" -> {fields['output']}"
        return Line(source.file, fields, sentence)

    def _write_image_counts(self, folder: Path, counts: Mapping[Source, Sequence[int] | None]) -> None:
        """An image that failed has empty cells, so that it is not taken for one without animals."""
        unknown = [""] * len(self._class_names)
        rows = ([source.name.as_posix(), *(row or unknown)] for source, row in counts.items())
        with self._scratch_file(source.file for source in counts) as scratch:
            scratch.write_bytes(as_csv(["file", *self._class_names], rows))
            table = self._folder.place(IMAGE_COUNTS, scratch, origin=Origin(folder.resolve()))
        logging.info("%s", printable(f"The images' counts are in {table}."))

    def _video_lines(self, source: Source) -> Iterator[Line]:
        options, names = self._options, self._class_names
        tracker, rows, animals, trouble = Tracker(len(names), options.shown_score), [], [], None
        with ExitStack() as stack:
            scratch = stack.enter_context(self._scratch_file([source.file])) if options.draws else None
            with closing(VideoWriter(scratch)) if scratch else nullcontext() as film:
                try:
                    for step in follow(source.file, self._video_detectors, tracker, options.every_s, options.zoom):
                        animals += [self._animal_row(source, animal) for animal in step.gone]
                        if film:
                            shown, numbers = tracker.in_view()
                            drawn = draw_detections(step.frame.image(), shown, names, numbers)
                            film.add(drawn, step.frame.time_s, step.frame.rate)
                        if step.found is not None:
                            rows.append([time_s := round(step.frame.time_s, 3), *self._counts(step.found)])
                            yield Line(source.file, {"time_s": time_s, "detections": self._records(step.found)})
                except VideoError as error:
                    if not rows:
                        raise
                    trouble = error
            animals += [self._animal_row(source, animal) for animal in tracker.finish()]
            mark = ".incomplete" * bool(trouble)
            table = self._write(source, f"{mark}.csv", as_csv(["time_s", *names], rows))
            self._write(source, f"{mark}.animals.csv", as_csv(ANIMAL_COLUMNS, sorted(animals)))
            if scratch:
                self._folder.place(source.name.with_suffix(f"{mark}.mp4"), scratch, origin=Origin(source.file))
                self._withdraw_pictures(source, first=len(animals) + 1)
        if trouble:
            raise VideoError(f"{trouble}; what could be read is in {table}") from trouble
        most = np.max(rows, axis=0)[1:].astype(int).tolist()
        peak = f"{'at most ' * any(most)}{counts_phrase(most, names)}{' at once' * any(most)}"
        labels = Counter(label for _, label, *_ in animals)
        distinct = f"; {counts_phrase([labels[name] for name in names], names)} in all" * bool(animals)
        yield Line(source.file, sentence=f"{len(rows)} frame{'s' * (len(rows) > 1)}, {peak}{distinct} -> {table}")

    def _animal_row(self, source: Source, animal: Animal) -> list[Any]:
        """Also writes its picture."""
        picture = ""
        if self._options.draws:
            drawn = draw_detections(*animal.portrait(), self._class_names, [f"#{animal.number}"])
            file = self._folder.place(_picture_name(source, animal.number), source.file, encoded(drawn, ".jpg")[1])
            picture = f"{file.parent.name}/{file.name}"
        times = (round(time_s, 3) for time_s in (animal.first_s, animal.last_s, animal.best_s))
        return [animal.number, self._class_names[animal.kind], round(animal.best_score, 3), *times, picture]

    def _withdraw_pictures(self, source: Source, first: int) -> None:
        """An earlier run may have counted more animals."""
        for number in itertools.count(first):
            if not os.path.lexists(self._folder.path / (name := _picture_name(source, number))):
                return
            self._folder.withdraw(name, Origin(source.file))

    def _scratch_file(self, made_from: Iterable[Path]) -> AbstractContextManager[Path]:
        """It has one name, so that the next run clears away what a kill left."""
        return partial_file(self._folder.path / SCRATCH, made_from, SCRATCH)

    @cached_property
    def _video_detectors(self) -> list[Detector]:
        count = self._options.workers or min(usable_cores(), MOST_VIDEO_THREADS)
        with hidden_native_logs():
            return [Detector(self._options.model) for _ in range(count)]

    def _records(self, found: Detections) -> list[dict[str, Any]]:
        return detection_records(found.above(self._options.listed_score), self._class_names)

    def _counts(self, found: Detections) -> list[int]:
        return found.above(self._options.shown_score).counts(len(self._class_names))

    def _write(self, source: Source, suffix: str, content: bytes) -> Path:
        return self._folder.place(source.name.with_suffix(suffix), source.file, content)


def _picture_name(source: Source, number: int) -> Path:
    return source.name.with_suffix(".animals") / f"{number:04}.jpg"


def _is_video(source: Source) -> bool:
    return source.file.suffix.lower() in VIDEO_SUFFIXES


def _image_job(options: Options) -> Callable[[Path], ImageResult | PhotoError]:
    """What a worker process does with each image."""
    detector = Detector(options.model)

    def detect(file: Path) -> ImageResult | PhotoError:
        try:
            with hidden_native_logs(), in_turn_if_heavy(file):
                found, zoom = detector.search(file, options.zoom)
                if not options.draws:
                    return ImageResult(found, zoom, None)
                drawn = draw_detections(file, found.above(options.shown_score), detector.class_names)
                return ImageResult(found, zoom, encoded(drawn, file.suffix))
        except PhotoError as error:
            return error

    return detect
