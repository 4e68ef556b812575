"""What a detector gets wrong from one score on: precision, recall, counts, confusions and its worst cases."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from tilt_keras.detection.detecting.drawing import SMALLEST_LONG_SIDE, cut_out, draw_detections, lettering
from tilt_keras.detection.detections import Detections, areas_of, ious, shared_areas
from tilt_keras.detection.detector import UNSHRUNK
from tilt_keras.detection.labels.annotations import LabelledImage, LabelledSet
from tilt_keras.detection.scoring import VOC_IOU, Scores
from tilt_keras.photos.reading import read_photo

UNMATCHED = -1
COLUMNS, CASES = 5, 10
TEXT, GAP = 16, 6
MISSES = "Labelled, and missed: the lowest scores, and among equals the largest"
FALSE_FINDS = "Found, and not labelled as this: the highest scores"


class Case(NamedTuple):
    """A miss has the best score of any find of its class on it."""

    file: Path
    box: np.ndarray
    kind: int
    score: float


class _Matched(NamedTuple):
    """An image's demanded labels, its finds that are not on ignored ones, and each find's label or `UNMATCHED`."""

    file: Path
    labels: Detections
    found: Detections
    matches: np.ndarray


class Mistakes:
    """A find is right if it is the surest of its class to overlap a label by half."""

    def __init__(self, labelled: LabelledSet, found: Sequence[Detections], min_score: float) -> None:
        self._images = [_matched(*pair) for pair in zip(labelled.images, found, strict=True)]
        self._class_names, self._min_score = labelled.class_names, min_score

    def scores(self) -> Scores:
        labels = np.concatenate([image.labels.classes for image in self._images])
        classes, scores, is_right = map(
            np.concatenate,
            zip(
                *((one.found.classes, one.found.scores, one.matches != UNMATCHED) for one in self._images), strict=True
            ),
        )

        def figures(count: int, ours: np.ndarray) -> dict[str, float | None]:
            counted = ours & (scores >= self._min_score)
            found, right = int(counted.sum()), int(is_right[counted].sum())
            return {
                "labelled": count,
                "found": found,
                "precision": right / found if found else None,
                "recall": right / count if count else None,
                "fair_score": fair_score(scores[ours], count),
            }

        names = enumerate(self._class_names)
        by_class = {name: figures(int((labels == kind).sum()), classes == kind) for kind, name in names}
        return Scores(figures(len(labels), np.ones(len(classes), bool)), by_class)

    def confusion(self) -> np.ndarray:
        """[label's class, find's class], with a last row for finds without a label and a last column for misses."""
        table = np.zeros((len(self._class_names) + 1,) * 2, int)
        for _, labels, found, matches in self._images:
            is_counted = found.scores >= self._min_score
            found = found.where(is_counted)
            matches = _in_turn(ious(found.boxes, labels.boxes), matches[is_counted])
            np.add.at(table, (np.append(labels.classes, UNMATCHED)[matches], found.classes), 1)
            np.add.at(table[:, UNMATCHED], np.delete(labels.classes, matches[matches != UNMATCHED]), 1)
        return table

    def worst(self) -> dict[str, list[Case]]:
        """By title. An image gives at most one case of each kind, or a single bad image would fill the sheet."""

        def by_surprise(miss: Case) -> tuple[float, float]:
            return miss.score, -float(areas_of(miss.box))

        misses: list[Case] = []
        false_finds: list[Case] = []
        for file, labels, found, matches in self._images:
            scores = np.zeros(len(labels) + 1)
            scores[matches] = found.scores
            cases = map(Case, [file] * len(labels), labels.boxes, labels.classes, scores)
            is_missed = ~np.isin(np.arange(len(labels)), matches[found.scores >= self._min_score])
            misses += sorted((case for case, lost in zip(cases, is_missed, strict=True) if lost), key=by_surprise)[:1]
            false = found.where(matches == UNMATCHED).above(self._min_score)
            false_finds += map(Case, [file], false.boxes, false.classes, false.scores)
        return {
            MISSES: sorted(misses, key=by_surprise)[:CASES],
            FALSE_FINDS: sorted(false_finds, key=lambda case: -case.score)[:CASES],
        }


def fair_score(scores: np.ndarray, labels: int) -> float | None:
    """The threshold, in steps of 0.001, from which the number of finds is closest to that of the labels."""
    if not (labels and len(scores)):
        return None
    thresholds = np.arange(1001) / 1000
    gaps = np.abs(len(scores) - np.searchsorted(np.sort(scores), thresholds) - labels)
    best = thresholds[gaps == gaps.min()]
    return float(best[len(best) // 2])


def draw_sheet(worst: Mapping[str, Sequence[Case]], class_names: Sequence[str]) -> Image.Image:
    line, step = TEXT + 2 * GAP, SMALLEST_LONG_SIDE + GAP
    heights = [line + -(-len(cases) // COLUMNS) * (step + line) for cases in worst.values()]
    sheet = Image.new("RGB", (COLUMNS * step + GAP, sum(heights)), "white")

    def write(text: str, left: int, top: int) -> None:
        text, font = lettering(text, text.encode("ascii", "replace").decode(), TEXT)
        ImageDraw.Draw(sheet).text((left, top + line / 2), text, "black", font, anchor="lm")

    for (title, cases), start in zip(worst.items(), np.cumsum([0, *heights]).tolist(), strict=False):
        write(title + ". None." * (not cases), GAP, start)
        for place, case in enumerate(cases):
            left, top = GAP + place % COLUMNS * step, start + line + place // COLUMNS * (step + line)
            picture, box = cut_out(read_photo(case.file, UNSHRUNK), case.box)
            marked = Detections(box[None], np.array([case.score]), np.array([case.kind]))
            sheet.paste(draw_detections(picture, marked, class_names), (left, top))
            write(case.file.name[-2 * SMALLEST_LONG_SIDE // (TEXT + 2) :], left, top + SMALLEST_LONG_SIDE)
    return sheet


def _matched(image: LabelledImage, found: Detections) -> _Matched:
    overlaps = ious(found.boxes, image.boxes)
    cover = shared_areas(found.boxes, image.boxes) / areas_of(found.boxes)[:, None]
    overlaps = np.where(image.crowd, cover, overlaps) * (found.classes[:, None] == image.classes)
    matches = _in_turn(overlaps[:, image.is_demanded], np.full(len(found), UNMATCHED))
    is_judged = (matches != UNMATCHED) | ~(overlaps[:, ~image.is_demanded] >= VOC_IOU).any(axis=1)
    labels = Detections(image.boxes, np.ones(len(image.boxes)), image.classes).where(image.is_demanded)
    return _Matched(image.file, labels, found.where(is_judged), matches[is_judged])


def _in_turn(overlaps: np.ndarray, matches: np.ndarray) -> np.ndarray:
    """Each find that has no match yet, from the surest on, takes the free label that it overlaps most."""
    overlaps, matches = overlaps.copy(), matches.copy()
    overlaps[:, matches[matches != UNMATCHED]] = 0
    for index in np.flatnonzero(matches == UNMATCHED):
        if overlaps[index].max(initial=0) >= VOC_IOU:
            matches[index] = overlaps[index].argmax()
            overlaps[:, matches[index]] = 0
    return matches
