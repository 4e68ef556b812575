"""From stated labels to boxes in the pixels that a viewer shows, by reading each image's header."""

import os
from collections import Counter
from collections.abc import Sequence

import numpy as np
from absl import logging
from tqdm import tqdm

from tilt_keras.core.errors import TiltError
from tilt_keras.detection.labels.labelled import LabelledImage, LabelledSet
from tilt_keras.detection.labels.stated import StatedImage, StatedSet
from tilt_keras.photos.reading import PhotoError, open_photo, shown_size, stated_orientation

# Beyond this share of unusable images, the set is broken rather than blemished.
MAX_SKIPPED_SHARE = 0.1
# By EXIF orientation: whether x and y swap, and then whether each runs backwards.
TURNS = {
    2: (False, True, False),
    3: (False, True, True),
    4: (False, False, True),
    5: (True, False, False),
    6: (True, True, False),
    7: (True, True, True),
    8: (True, False, True),
}


def measured(stated: StatedSet, *, is_scored: bool) -> LabelledSet:
    """Training can do without a few unusable images. A score cannot: it would be that of another set."""
    usable: list[tuple[StatedImage, tuple[int, int]]] = []
    problems = []
    for image in tqdm(stated.images, desc="Checking images", unit="image", delay=2, leave=False, disable=None):
        try:
            usable.append((image, _checked_size(image)))
        except PhotoError as error:
            problems.append(f"{image.file}: {error}")
    if problems:
        count = f"{len(problems):,} of the {len(stated.images):,} images of {stated.origin}"
        if is_scored or len(problems) > max(1, MAX_SKIPPED_SHARE * len(stated.images)) or not usable:
            raise TiltError(f"Cannot use {count}. {'; '.join(problems[:3])}. Restore them, or remove their labels.")
        logging.warning("Leaving out %s. %s.", count, "; ".join(problems[:3]))

    names = _distinct_names(stated)
    indices = {name: index for index, name in enumerate(names)}
    images = [
        _labelled(image, size, orientation, indices)
        for (image, size), orientation in zip(usable, _orientations_to_apply(usable), strict=True)
    ]
    _check_boxes(stated, images)
    return LabelledSet(images, names)


def _checked_size(image: StatedImage) -> tuple[int, int]:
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


def _orientation(image: StatedImage) -> int:
    with open_photo(image.file) as opened:
        return stated_orientation(opened)


def _orientations_to_apply(usable: Sequence[tuple[StatedImage, tuple[int, int]]]) -> list[int]:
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


def _labelled(image: StatedImage, size: tuple[int, int], orientation: int, indices: dict[str, int]) -> LabelledImage:
    swaps, *backwards = TURNS.get(orientation, (False, False, False))
    drawn_size = size[::-1] if swaps else size
    scale = np.divide(drawn_size, (1, 1) if image.in_fractions else image.size or drawn_size)
    corners = np.array([box.corners for box in image.boxes], np.float64).reshape(-1, 2, 2) * scale
    if orientation in TURNS:
        corners = corners[..., ::-1] if swaps else corners
        corners = np.sort(np.where(backwards, size - corners, corners), axis=1)
    areas = np.array([box.area for box in image.boxes], np.float64) * scale.prod()
    return LabelledImage(
        file=image.file,
        size=size,
        boxes=corners.reshape(-1, 4),
        classes=np.array([indices[box.name] for box in image.boxes], np.int64),
        crowd=np.array([box.is_crowd for box in image.boxes], bool),
        difficult=np.array([box.is_difficult for box in image.boxes], bool),
        areas=np.where(np.isnan(areas), (corners[:, 1] - corners[:, 0]).prod(axis=1), areas),
    )


def _distinct_names(stated: StatedSet) -> tuple[str, ...]:
    counts = Counter(stated.class_names)
    if repeated := [name for name, count in counts.items() if count > 1]:
        logging.warning("%s: classes with the same name become one: %s.", stated.origin, ", ".join(repeated))
    folded = Counter(name.casefold() for name in counts)
    if alike := [name for name in counts if folded[name.casefold()] > 1]:
        logging.warning(
            "%s: these classes differ only in letter case, and stay apart: %s.", stated.origin, ", ".join(alike)
        )
    return tuple(counts)


def _check_boxes(stated: StatedSet, images: Sequence[LabelledImage]) -> None:
    if not any(len(image.boxes) for image in images):
        raise TiltError(f"{stated.origin} has no labelled objects.")
    in_pixels = (box for image in stated.images if not image.in_fractions for box in image.boxes)
    if 0 < max((max(box.corners) for box in in_pixels), default=0) < 1.5:
        raise TiltError(
            f"{stated.origin}: all boxes lie within the first pixel. They must be in pixels, not fractions."
        )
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
            stated.origin,
            len(outside),
            outside[0],
        )
