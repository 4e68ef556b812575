"""COCO's average precisions through pycocotools, and Pascal VOC's."""

import contextlib
import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from tilt_keras.core.errors import TiltError
from tilt_keras.core.workers import progress_bar
from tilt_keras.detection.detections import Detections, areas_of, ious, with_sides
from tilt_keras.detection.labels.annotations import LabelledImage, LabelledSet
from tilt_keras.photos.reading import PhotoError

COCO_FIGURES = ("AP", "AP50", "AP75", "APs", "APm", "APl")
VOC_IOU = 0.5


@dataclass(frozen=True)
class Scores:
    """From 0 to 1, or None where the labels have no such object."""

    overall: dict[str, float | None]
    by_class: dict[str, dict[str, float | None]]


def spread(labelled: LabelledSet, most: int) -> LabelledSet:
    """At most that many images, from all over the set."""
    places = np.linspace(0, len(labelled.images) - 1, min(most, len(labelled.images))).round().astype(int)
    return replace(labelled, images=[labelled.images[place] for place in places])


def detect_all(detect: Callable[[Path], Detections], labelled: LabelledSet) -> list[Detections]:
    found = []
    for image in progress_bar("Detecting", labelled.images, unit="image"):
        try:
            found.append(detect(image.file))
        except PhotoError as error:
            raise TiltError(f"{image.file}: {error}. Mend it, or take it out with its labels.") from None
    return found


def coco_scores(labelled: LabelledSet, found: Sequence[Detections]) -> Scores:
    """COCO has no flag for difficult objects, so they are ignored as crowds are."""
    truths, answers = [], []
    for number, (image, detections) in enumerate(zip(labelled.images, found, strict=True)):
        truths += _rows(number, image.boxes, image.classes, area=image.areas, iscrowd=~image.is_demanded)
        areas = areas_of(detections.boxes)
        answers += _rows(number, detections.boxes, detections.classes, area=areas, score=detections.scores)
    with contextlib.redirect_stdout(io.StringIO()):
        evaluation = COCOeval(_coco(labelled, truths), _coco(labelled, answers), "bbox")
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    precision = evaluation.eval["precision"][..., 0, -1]  # [IoU, recall, class], at all sizes and 100 boxes
    by_class = {
        name: {"AP": _known(precision[..., index].mean()), "AP50": _known(precision[0, :, index].mean())}
        for index, name in enumerate(labelled.class_names)
    }
    return Scores(dict(zip(COCO_FIGURES, map(_known, evaluation.stats[:6]), strict=True)), by_class)


def voc_scores(labelled: LabelledSet, found: Sequence[Detections]) -> Scores:
    """`VOC` is the area under the precision envelope at IoU 0.5, and `VOC07` its mean at 11 recalls."""
    by_class = {name: _voc_class(labelled.images, found, index) for index, name in enumerate(labelled.class_names)}
    known = {kind: [ap for row in by_class.values() if (ap := row[kind]) is not None] for kind in ("VOC", "VOC07")}
    return Scores({kind: float(np.mean(aps)) if aps else None for kind, aps in known.items()}, by_class)


def _voc_class(images: Sequence[LabelledImage], found: Sequence[Detections], index: int) -> dict[str, float | None]:
    scores, hits, objects = [], [], 0
    for image, detections in zip(images, found, strict=True):
        ours = image.classes == index
        boxes, is_ignored = image.boxes[ours], ~image.is_demanded[ours]
        objects += int((~is_ignored).sum())
        detections, taken = detections.where(detections.classes == index), set()
        for overlaps, score in zip(ious(detections.boxes, boxes), detections.scores, strict=True):
            match = int(overlaps.argmax()) if overlaps.max(initial=0) >= VOC_IOU else None
            if match is None or not is_ignored[match]:
                scores.append(score)
                hits.append(match is not None and match not in taken)
                taken.add(match)
    if not objects:
        return {"VOC": None, "VOC07": None}
    right = np.cumsum(np.array(hits, int)[np.argsort(-np.array(scores), kind="stable")])
    envelope = np.maximum.accumulate((right / np.arange(1, len(right) + 1))[::-1])[::-1]
    eleven = [envelope[10 * right >= tenths * objects].max(initial=0) for tenths in range(11)]
    return {"VOC": float(np.diff(right, prepend=0) @ envelope / objects), "VOC07": float(np.mean(eleven))}


def _rows(image: int, boxes: np.ndarray, classes: np.ndarray, **more: np.ndarray) -> list[dict[str, Any]]:
    columns = {"bbox": with_sides(boxes), "category_id": classes, **more}
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    return [{"image_id": image, **dict(zip(columns, row, strict=True))} for row in rows]


def _coco(labelled: LabelledSet, rows: list[dict[str, Any]]) -> COCO:
    coco = COCO()
    coco.dataset = {
        "images": [{"id": number} for number in range(len(labelled.images))],
        "categories": [{"id": index} for index in range(len(labelled.class_names))],
        # pycocotools takes a match with id 0 for no match.
        "annotations": [row | {"id": number} for number, row in enumerate(rows, 1)],
    }
    coco.createIndex()
    return coco


def _known(figure: float) -> float | None:
    return float(figure) if figure >= 0 else None
