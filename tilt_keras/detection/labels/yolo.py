"""YOLO: the images and class names of a data.yaml or of folders alone, and a text file of boxes per image."""

import os
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from absl import logging

from tilt_keras.core.errors import TiltError, missing_extra
from tilt_keras.core.splits import SPELLINGS, by_split
from tilt_keras.detection.labels.annotations import RawBox, RawImage, RawSet, box_around, joined
from tilt_keras.detection.labels.files import (
    UNSPLIT,
    LabelError,
    Layout,
    Listings,
    files_in,
    number,
    portable,
    read_rows,
    read_text,
    split_folders,
)
from tilt_keras.photos.finding import PHOTO_SUFFIXES, PhotoFinder

YAML_SUFFIXES = (".yaml", ".yml")
NAME_FILES = ("classes.txt", "_darknet.labels", "classes.names", "obj.names")
YAML_NULLS = ("", "~", "null", "Null", "NULL", "None")

IMAGE_FOLDERS = ("images", "jpegimages")
NOT_LABELS = re.compile(r"(classes|labels|readme.*|licen[cs]e|train|val|valid|test)\.txt", re.IGNORECASE)
# Boxes may poke out of the frame, but not by a whole image.
MAX_FRACTION = 2
TRACK_ID = re.compile(r"[01]|(-1|[2-9]|\d{2,})(\.0*)?")


def find_yaml(folder: Path) -> Path | None:
    files = files_in(folder, *YAML_SUFFIXES)
    usual = [file for file in files if file.stem.lower() in ("data", "dataset")]
    found = usual[:1] or [file for file in files if re.search(r"^names ?:", read_text(file), re.MULTILINE)]
    if len(found) > 1:
        raise TiltError(f"Several files could describe the data: {', '.join(map(str, found))}. Name the one to use.")
    return found[0] if found else None


def yaml_layout(file: Path) -> Layout:
    settings = _load(file)
    names = _names(file, settings)
    roots = [file.parent]
    if isinstance(settings.get("path"), str):
        stated = Path(portable(settings["path"]))
        roots = [file.parent / os.path.expanduser(stated), file.parent, file.parent / stated.name]

    def read(split: str, places: Any) -> RawSet:
        parts = []
        for place in places if isinstance(places, list) else [places]:
            if not isinstance(place, str):
                raise TiltError(f"{file}: {split} must be a folder, a list file, or a list of those.")
            if not (found := _locate(portable(place), roots, Listings())):
                raise TiltError(f"{file}: cannot find {place}, which it gives for {split}.")
            parts.append(found)
        return _read(parts, roots, names, has_keypoints="kpt_shape" in settings)

    layout: Layout = {
        SPELLINGS[key]: partial(read, key, places)
        for key, places in settings.items()
        if key in SPELLINGS and places and places not in YAML_NULLS
    }
    return layout or _folder_layout(file.parent, names)


def folder_layout(folder: Path) -> Layout:
    """Empty unless a file of class names marks the folder as YOLO's."""
    listings = Listings()
    places = [folder, *filter(None, (listings.find(folder, name) for name in ("labels", "images")))]
    places += [one for place in places for group in split_folders(place).values() for one in group]
    places += [labels for place in places if (labels := listings.find(place, "labels"))]
    files = [found for place in places for name in NAME_FILES if (found := listings.find(place, name))]
    if not files:
        return {}
    names = _listed_names(files[0])
    if other := next((file for file in files if _listed_names(file) != names), None):
        raise TiltError(f"{files[0]} and {other} name different classes. Keep one, or make them equal.")
    return _folder_layout(folder, names)


def _folder_layout(folder: Path, names: Sequence[str]) -> Layout:
    images = Listings().find(folder, "images") or folder
    # Beside a test.jpg, test.txt is its labels.
    stems = {photo.stem for photo in files_in(folder, *PHOTO_SUFFIXES)}
    texts = [file for file in files_in(folder, ".txt") if file.stem not in stems]
    lists = by_split((file.stem, file) for file in texts if file.stem.lower() in SPELLINGS)
    splits = lists or split_folders(images) or split_folders(folder) or {UNSPLIT: [images]}
    return {split: partial(_read, places, [folder], names) for split, places in splits.items()}


def _read(places: Sequence[Path], roots: Sequence[Path], names: Sequence[str], has_keypoints: bool = False) -> RawSet:
    parts = []
    for place in places:
        is_listed = not place.is_dir()
        images = _listed_images(place, roots) if is_listed else list(PhotoFinder().find(place))
        parts.append(_read_labels(place, images, names, has_keypoints=has_keypoints, is_listed=is_listed))
    return joined(parts)


def _listed_images(file: Path, roots: Sequence[Path]) -> list[Path]:
    listings = Listings()
    paths = [portable(row) for _, row in read_rows(file)]
    return list(dict.fromkeys(_locate(path, [file.parent, *roots], listings) or file.parent / path for path in paths))


def _locate(path: PurePosixPath, roots: Sequence[Path], listings: Listings) -> Path | None:
    """Roboflow writes ../train/images for what lies beside its data.yaml, and others the paths of another machine."""
    inside = tuple(part for part in path.parts if part != "..")
    # A last part on its own, such as "images", could be any split's.
    tails = [inside[start:] for start in range(1, len(inside) - 1)]
    spellings = [inside, path.parts] if path.parts[:1] == ("..",) else [path.parts]
    return next(filter(None, (listings.find(root, *parts) for parts in spellings + tails for root in roots)), None)


def _load(file: Path) -> dict[str, Any]:
    try:
        import yaml
    except ImportError:
        raise missing_extra(file, "PyYAML") from None
    try:
        # This loader leaves all values as text. The others make False of a class named "no".
        settings = yaml.load(read_text(file), yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise TiltError(f"{file}, line {line}: not valid YAML ({error.problem}).") from None
    except (yaml.YAMLError, RecursionError) as error:
        raise TiltError(f"{file} is not valid YAML ({str(error).splitlines()[0]}).") from None
    if not isinstance(settings, dict):
        raise TiltError(f"{file} does not describe a YOLO data set: it needs train, val and names.")
    return settings


def _names(file: Path, settings: dict[str, Any]) -> list[str]:
    names = settings.get("names")
    if isinstance(names, dict):
        if set(names) != {str(index) for index in range(len(names))}:
            raise TiltError(f"{file}: names must be numbered from 0 without gaps, not {', '.join(names):.80}.")
        names = [names[str(index)] for index in range(len(names))]
    elif not isinstance(names, list):
        listed = Listings().find(file.parent, *portable(names or "classes.txt").parts)
        names = listed and _listed_names(listed)
    if not names or not all(isinstance(name, str) and name.strip() for name in names):
        raise TiltError(f"{file}: names must list the classes, as in names: [fish, shark].")
    if settings.get("nc", str(len(names))) != str(len(names)):
        raise TiltError(f"{file}: nc is {settings['nc']!s:.20}, but names has {len(names)} classes.")
    return [name.strip() for name in names]


def _listed_names(file: Path) -> list[str]:
    rows = read_rows(file)
    if not rows:
        raise TiltError(f"{file} names no classes.")
    for expected, (line, _) in enumerate(rows, 1):
        if line != expected:
            raise TiltError(f"{file}, line {expected}: a blank line leaves the numbers of the later classes in doubt.")
    return [name for _, name in rows]


def _read_labels(
    origin: Path, images: Sequence[Path], names: Sequence[str], *, has_keypoints: bool = False, is_listed: bool = False
) -> RawSet:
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
        RawImage(image, _boxes(label, names, has_keypoints) if label else [], in_fractions=True)
        for image, label in zip(images, labels, strict=True)
    ]
    return RawSet(origin, stated, names)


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


def _boxes(file: Path, names: Sequence[str], has_keypoints: bool) -> list[RawBox]:
    boxes = []
    for line, row in read_rows(file):
        try:
            if fields := _fields(row):
                boxes.append(_box(fields[:5] if has_keypoints else _without_track_id(fields), names))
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


def _without_track_id(fields: list[str]) -> list[str]:
    """CVAT ends a tracked object's row with a whole number. A fraction there is a model's confidence, and no label."""
    is_tracked = len(fields) > 5 and len(fields) % 2 == 0 and TRACK_ID.fullmatch(fields[-1])
    return fields[:-1] if is_tracked else fields


def _box(fields: Sequence[str], names: Sequence[str]) -> RawBox:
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
        return RawBox(box_around(values), names[int(index)])
    x, y, width, height = values
    if width < 0 or height < 0:
        raise LabelError("the width or height is negative")
    return RawBox((x - width / 2, y - height / 2, x + width / 2, y + height / 2), names[int(index)])
