"""What a detector finds in one image, and how its classes are matched with those of another model or set."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

# Soft hyphens, zero-width spaces and direction marks, which come along when a name is pasted. Joiners change letters.
INVISIBLE = dict.fromkeys(map(ord, "\u00ad\u200b\u200e\u200f\u202a\u202b\u202c\u2060\ufeff"))


@dataclass(frozen=True)
class Detections:
    """
    Attributes:
        boxes: [count, 4] left, top, right and bottom, in the pixels of the image as a viewer shows it.
        scores: [count], from 0 to 1, highest first.
        classes: [count] indices into the detector's class names.
    """

    boxes: np.ndarray
    scores: np.ndarray
    classes: np.ndarray

    def __len__(self) -> int:
        return len(self.scores)

    def where(self, kept: np.ndarray) -> "Detections":
        return Detections(self.boxes[kept], self.scores[kept], self.classes[kept])

    def above(self, min_score: float) -> "Detections":
        return self.where(self.scores >= min_score)

    def counts(self, classes: int) -> list[int]:
        return np.bincount(self.classes, minlength=classes).tolist()

    @classmethod
    def joined(cls, parts: Sequence["Detections"]) -> "Detections":
        found = cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))
        return found.where(np.argsort(-found.scores, kind="stable"))


def with_sides(boxes: np.ndarray) -> np.ndarray:
    """Corners to COCO's left, top, width and height."""
    return np.concatenate([boxes[..., :2], boxes[..., 2:] - boxes[..., :2]], axis=-1)


def areas_of(boxes: np.ndarray) -> np.ndarray:
    return np.prod(boxes[..., 2:] - boxes[..., :2], axis=-1)


def shared_areas(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """[n, 4] and [m, 4] to [n, m]."""
    sides = np.minimum(first[:, None, 2:], second[:, 2:]) - np.maximum(first[:, None, :2], second[:, :2])
    return sides.clip(0).prod(axis=-1)


def ious(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Intersection over union, [n, m]."""
    shared = shared_areas(first, second)
    return shared / np.maximum(areas_of(first)[:, None] + areas_of(second) - shared, 1e-9)


def centres_of(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def best_pairs(fits: np.ndarray, least: float) -> list[tuple[int, int]]:
    """Rows and columns that fit at least so well, the best first, and each at most once."""
    pairs: dict[int, int] = {}
    taken = set()
    for row, column in sorted(np.argwhere(fits >= least).tolist(), key=lambda pair: -fits[*pair]):
        if row not in pairs and column not in taken:
            pairs[row] = column
            taken.add(column)
    return list(pairs.items())


def plain_name(name: str) -> str:
    """One spelling for class names that look the same, however their accents and spaces were typed."""
    return " ".join(unicodedata.normalize("NFC", name.translate(INVISIBLE)).split())


def indices_in(known: Sequence[str], names: Iterable[str]) -> list[int | None]:
    """Each name's place among the known ones. Failing an exact match, `plain_name` in any letter case counts."""
    exact = {name: index for index, name in enumerate(known)}
    folded = {plain_name(name).casefold(): index for name, index in exact.items()}
    return [exact.get(name, folded.get(plain_name(name).casefold())) for name in names]


def detection_records(found: Detections, class_names: Sequence[str]) -> list[dict[str, Any]]:
    """`label`, `score` and `bbox` as [x, y, width, height]."""
    # The corners are rounded first, so that a box at the frame's edge ends exactly there.
    boxes = with_sides(found.boxes.round(2)).round(2).tolist()
    return [
        {"label": class_names[index], "score": round(score, 5), "bbox": box}
        for index, score, box in zip(found.classes.tolist(), found.scores.tolist(), boxes, strict=True)
    ]
