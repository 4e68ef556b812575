"""What a detector finds in one image, and how its classes are matched with those of another model or set."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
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


def with_sides(boxes: np.ndarray) -> np.ndarray:
    """Corners to COCO's left, top, width and height."""
    return np.concatenate([boxes[..., :2], boxes[..., 2:] - boxes[..., :2]], axis=-1)


def areas_of(boxes: np.ndarray) -> np.ndarray:
    return np.prod(boxes[..., 2:] - boxes[..., :2], axis=-1)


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
