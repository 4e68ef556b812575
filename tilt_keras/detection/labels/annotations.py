"""Boxes as label files state them, and the same boxes in the pixels that a viewer shows, whatever the format."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from absl import logging

from tilt_keras.core.errors import TiltError
from tilt_keras.core.workers import progress_bar
from tilt_keras.detection.detections import areas_of, plain_name
from tilt_keras.photos.geometry import AXES_BY_ORIENTATION
from tilt_keras.photos.reading import PhotoError, open_photo, shown_size, stated_orientation

# Beyond this share of unusable images, the set is broken rather than blemished.
MAX_SKIPPED_SHARE = 0.1


class RawBox(NamedTuple):
    """`corners` are left, top, right and bottom. Without `area`, the box's own is used."""

    corners: tuple[float, float, float, float]
    name: str
    is_crowd: bool = False
    is_difficult: bool = False
    area: float | None = None


@dataclass(frozen=True)
class RawImage:
    """
    Attributes:
        size: The width and height that the labels claim for the image, if they do.
        in_fractions: Whether the boxes are in fractions of the sides rather than in pixels.
    """

    file: Path
    boxes: Sequence[RawBox]
    size: tuple[float, float] | None = None
    in_fractions: bool = False


@dataclass(frozen=True)
class RawSet:
    """Labels as their files state them. `origin` is the file or folder that messages name."""

    origin: Path
    images: Sequence[RawImage]
    class_names: Sequence[str]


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

    @property
    def is_demanded(self) -> np.ndarray:
        """[count]: the objects that a detector learns, and must find."""
        return ~(self.crowd | self.difficult)


@dataclass(frozen=True)
class LabelledSet:
    images: Sequence[LabelledImage]
    class_names: tuple[str, ...]


@dataclass(frozen=True)
class Splits:
    """Both have the same class names. `held_out` names the validation images, for a run to keep to.

    `negatives` are further pictures to train on, which hold no object.
    """

    train: LabelledSet
    validation: LabelledSet
    held_out: Sequence[str] = ()
    negatives: Sequence[LabelledImage] = ()

    @property
    def originals(self) -> tuple[list[Path], list[Path]]:
        trained_on = (*self.train.images, *self.negatives)
        return [image.file for image in trained_on], [image.file for image in self.validation.images]


def joined(parts: Sequence[RawSet]) -> RawSet:
    """An image that several parts have counts once."""
    if len(parts) == 1:
        return parts[0]
    images = {image.file: image for part in parts for image in part.images}
    names = dict.fromkeys(name for part in parts for name in part.class_names)
    return RawSet(parts[0].origin, list(images.values()), list(names))


def box_around(points: Sequence[float]) -> tuple[float, float, float, float]:
    """The corners around a polygon given as x, y, x, y and so on."""
    return min(points[::2]), min(points[1::2]), max(points[::2]), max(points[1::2])


def checked_set(raw: RawSet, *, is_scored: bool) -> LabelledSet:
    images = checked_images(raw, names := _distinct_names(raw), is_scored=is_scored)
    _check_boxes(raw, images)
    return LabelledSet(images, names)


def checked_images(raw: RawSet, names: Sequence[str], *, is_scored: bool) -> list[LabelledImage]:
    """Training can do without a few unusable images. A score cannot: it would be that of another set."""
    usable: list[tuple[RawImage, tuple[int, int]]] = []
    problems = []
    for image in progress_bar("Checking images", raw.images, unit="image"):
        try:
            usable.append((image, _checked_size(image)))
        except PhotoError as error:
            problems.append(f"{image.file}: {error}")
    if problems:
        count = f"{len(problems):,} of the {len(raw.images):,} images of {raw.origin}"
        if is_scored or len(problems) > max(1, MAX_SKIPPED_SHARE * len(raw.images)) or not usable:
            raise TiltError(f"Cannot use {count}. {'; '.join(problems[:3])}. Restore them, or remove their labels.")
        logging.warning("Leaving out %s. %s.", count, "; ".join(problems[:3]))

    indices = {name: names.index(plain_name(name)) for name in raw.class_names}
    return [
        _labelled(image, size, orientation, indices)
        for (image, size), orientation in zip(usable, _orientations_to_apply(usable), strict=True)
    ]


def _checked_size(image: RawImage) -> tuple[int, int]:
    if not os.path.lexists(image.file):
        raise PhotoError("no such file")
    size = shown_size(image.file)
    if _fits(image.size, size) or (_fits(image.size, size[::-1]) and _orientation(image) >= 5):
        return size
    width, height = image.size or size
    raise PhotoError(f"its labels are for {width:g} × {height:g} pixels, but it has {size[0]} × {size[1]}")


def _fits(stated: Sequence[float] | None, real: Sequence[int]) -> bool:
    """Whether one size is the other resized, give or take a pixel on each side."""
    if stated is None:
        return True
    return abs(stated[0] * real[1] - stated[1] * real[0]) <= max(sum(stated), sum(real))


def _orientation(image: RawImage) -> int:
    with open_photo(image.file) as opened:
        return stated_orientation(opened)


def _orientations_to_apply(usable: Sequence[tuple[RawImage, tuple[int, int]]]) -> list[int]:
    """1 where the labels are in shown pixels already.

    Sizes cannot tell for an image that is square, mirrored or upside down. It follows the images that can.
    """
    in_stored = [not _fits(image.size, size) for image, size in usable]
    if not any(in_stored):
        return [1] * len(usable)
    orientations = [_orientation(image) for image, _ in usable]
    is_mixed = any(
        orientation >= 5 and image.size and not _fits(image.size, size[::-1])
        for (image, size), orientation in zip(usable, orientations, strict=True)
    )
    return [one if is_stored or not is_mixed else 1 for one, is_stored in zip(orientations, in_stored, strict=True)]


def _labelled(image: RawImage, size: tuple[int, int], orientation: int, indices: dict[str, int]) -> LabelledImage:
    axes = np.array(AXES_BY_ORIENTATION[orientation])
    drawn_size = size if axes[0, 0] else size[::-1]
    scale = np.divide(drawn_size, (1, 1) if image.in_fractions else image.size or drawn_size)
    corners = np.array([box.corners for box in image.boxes], np.float64).reshape(-1, 2, 2) * scale
    # An axis that runs backwards starts at the far edge.
    corners = np.sort(corners @ axes.T + (axes.sum(axis=1) < 0) * size, axis=1)
    areas = np.array([box.area for box in image.boxes], np.float64) * scale.prod()
    return LabelledImage(
        file=image.file,
        size=size,
        boxes=corners.reshape(-1, 4),
        classes=np.array([indices[box.name] for box in image.boxes], np.int64),
        crowd=np.array([box.is_crowd for box in image.boxes], bool),
        difficult=np.array([box.is_difficult for box in image.boxes], bool),
        areas=np.where(np.isnan(areas), areas_of(corners.reshape(-1, 4)), areas),
    )


def _distinct_names(raw: RawSet) -> tuple[str, ...]:
    counts = Counter(map(plain_name, raw.class_names))
    if repeated := [name for name, count in counts.items() if count > 1]:
        logging.warning("%s: classes with the same name become one: %s.", raw.origin, ", ".join(repeated))
    folded = Counter(name.casefold() for name in counts)
    if alike := [name for name in counts if folded[name.casefold()] > 1]:
        logging.warning(
            "%s: these classes differ only in letter case, and stay apart: %s.", raw.origin, ", ".join(alike)
        )
    return tuple(counts)


def _check_boxes(raw: RawSet, images: Sequence[LabelledImage]) -> None:
    if not any(len(image.boxes) for image in images):
        raise TiltError(f"{raw.origin} has no labelled objects.")
    in_pixels = (box for image in raw.images if not image.in_fractions for box in image.boxes)
    if 0 < max((max(box.corners) for box in in_pixels), default=0) < 1.5:
        raise TiltError(f"{raw.origin}: all boxes lie within the first pixel. They must be in pixels, not fractions.")
    outside = [
        image.file
        for image in images
        for x, y in ((image.boxes[:, :2] + image.boxes[:, 2:]) / 2).tolist()
        if not (0 <= x <= image.size[0] and 0 <= y <= image.size[1])
    ]
    if outside:
        logging.warning(
            "%s: boxes whose centre is outside their image: %d, such as in %s. Check the units and the order of their "
            "values.",
            raw.origin,
            len(outside),
            outside[0],
        )
