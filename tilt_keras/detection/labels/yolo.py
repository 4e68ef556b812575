"""YOLO's text files: one per image, with a row per object, in fractions of the image's sides."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from absl import logging

from tilt_keras.core.errors import TiltError
from tilt_keras.detection.labels.files import LabelError, Listings, files_in, number, read_rows
from tilt_keras.detection.labels.stated import StatedBox, StatedImage, StatedSet, box_around

IMAGE_FOLDERS = ("images", "jpegimages")
NOT_LABELS = re.compile(r"(classes|labels|readme.*|licen[cs]e|train|val|valid|test)\.txt", re.IGNORECASE)
# Boxes may poke out of the frame, but not by a whole image.
MAX_FRACTION = 2


def read_yolo(
    origin: Path, images: Sequence[Path], names: Sequence[str], *, has_keypoints: bool = False, is_listed: bool = False
) -> StatedSet:
    """`is_listed` says that a list picked the images, so that other label files may well lie among theirs."""
    if not images:
        raise TiltError(f"{origin} has no images.")
    listings = Listings()
    folders = {folder: _label_folders(folder, listings) for folder in {image.parent for image in images}}
    labels = [
        next(filter(None, (listings.find(folder, f"{image.stem}.txt") for folder in folders[image.parent])), None)
        for image in images
    ]
    if not any(labels):
        raise TiltError(
            f"No image of {origin} has a label file. For {images[0]}, that is {images[0].stem}.txt beside it, or in a "
            "folder named labels in place of images."
        )
    if None in labels:
        example = images[labels.index(None)]
        logging.warning(
            "Images with no label file, read as having no objects: %d, such as %s.", labels.count(None), example
        )
    if not is_listed:
        _warn_of_strays({label for label in labels if label})
    stated = [
        StatedImage(image, _boxes(label, names, has_keypoints) if label else [], in_fractions=True)
        for image, label in zip(images, labels, strict=True)
    ]
    return StatedSet(origin, stated, names)


def _label_folders(image_folder: Path, listings: Listings) -> list[Path]:
    parts = Path(os.path.abspath(image_folder)).parts
    twins = [
        listings.find(Path(*parts[:depth]), "labels", *parts[depth + 1 :])
        for depth, part in enumerate(parts)
        if part.lower() in IMAGE_FOLDERS
    ]
    return [folder for folder in (*twins[-1:], image_folder, listings.find(image_folder, "labels")) if folder]


def _warn_of_strays(used: set[Path]) -> None:
    present = {file for folder in {label.parent for label in used} for file in files_in(folder, ".txt")}
    known = {(label.parent, label.name.lower()) for label in used}
    strays = [
        file
        for file in present
        if (file.parent, file.name.lower()) not in known and not NOT_LABELS.fullmatch(file.name)
    ]
    if strays:
        logging.warning("Label files with no image, left out: %d, such as %s.", len(strays), min(strays))


def _boxes(file: Path, names: Sequence[str], has_keypoints: bool) -> list[StatedBox]:
    boxes = []
    for line, row in read_rows(file):
        try:
            if fields := _fields(row):
                boxes.append(_box(fields[:5] if has_keypoints else fields, names))
        except LabelError as error:
            raise TiltError(f"{file}, line {line}: {error}.") from None
    return boxes


def _fields(row: str) -> list[str]:
    """Where spaces or semicolons part the fields, a comma inside one is a decimal comma."""
    row = row.partition("#")[0].rstrip(",; \t")
    fields = re.split(r" ; |; ?| ?, | ", " ".join(row.split()))
    if len(fields) == 1:
        fields = row.split(",") if row else []
    return [field.strip('"').replace(",", ".") for field in fields]


def _box(fields: Sequence[str], names: Sequence[str]) -> StatedBox:
    if len(fields) < 5 or len(fields) % 2 == 0:
        raise LabelError(
            f"a row is a class and then centre x, centre y, width and height, or the x and y of three or more points, "
            f"but this one has {len(fields)} {'value' if len(fields) == 1 else 'values'}"
        )
    index = number(fields[0], "the class")
    if not (index.is_integer() and 0 <= index < len(names)):
        raise LabelError(f"class {fields[0]} is not one of the named classes, which are 0 to {len(names) - 1}")
    values = [number(field, "each coordinate") for field in fields[1:]]
    if abs(largest := max(values, key=abs)) >= MAX_FRACTION:
        raise LabelError(f"{largest:g} looks like pixels, but YOLO coordinates are fractions of the sides, from 0 to 1")
    if len(values) > 4:
        return StatedBox(box_around(values), names[int(index)])
    x, y, width, height = values
    if width < 0 or height < 0:
        raise LabelError("the width or height is negative")
    return StatedBox((x - width / 2, y - height / 2, x + width / 2, y + height / 2), names[int(index)])
