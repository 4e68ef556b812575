"""Labelled images, whatever format they came in."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np


@dataclass(frozen=True)
class LabelledImage:
    """
    Attributes:
        size: Width and height as a viewer shows the image, after its EXIF orientation.
        boxes: [count, 4] float64 left, top, right and bottom in those pixels. They may poke out of the frame.
        classes: [count] indices into the set's class names.
        crowd: [count] COCO's flag: a region with many objects, where a detection is neither right nor wrong.
        difficult: [count] VOC's flag: one object that is neither demanded nor held against a detector.
        areas: [count] in square pixels, for the small, medium and large AP. COCO states them, from its masks.
    """

    file: Path
    size: tuple[int, int]
    boxes: np.ndarray
    classes: np.ndarray
    crowd: np.ndarray
    difficult: np.ndarray
    areas: np.ndarray


@dataclass(frozen=True)
class LabelledSet:
    images: Sequence[LabelledImage]
    class_names: tuple[str, ...]


@dataclass(frozen=True)
class Splits:
    """Both have the same class names."""

    train: LabelledSet
    validation: LabelledSet
