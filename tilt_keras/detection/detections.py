"""What a detector finds in one image."""

from dataclasses import dataclass

import numpy as np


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
