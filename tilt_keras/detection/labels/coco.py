"""COCO's JSON files of images, categories and annotations, where a data set keeps them, and where their images are."""

import json
import re
from collections.abc import Callable, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from absl import logging

from tilt_keras.core.errors import TiltError
from tilt_keras.core.splits import by_split, split_of
from tilt_keras.detection.labels.annotations import RawBox, RawImage, RawSet, box_around
from tilt_keras.detection.labels.files import (
    LabelError,
    Listings,
    entries,
    files_in,
    flag,
    number,
    portable,
    read_bytes,
    split_folders,
)

MAX_JSON_MB = 4000
PUNCTUATION = re.compile(r"[\s,:]*")

Entry = dict[str, Any]
Id = int | str

LABEL_FOLDERS = ("annotations", "annotation", "labels")
IMAGE_FOLDERS = ("images", "JPEGImages", "image", "imgs", "data")
OTHER_TASKS = ("captions_", "person_keypoints_", "panoptic_", "stuff_", "image_info_")
LABEL_WORDS = ("annot", "instances", "coco", "label", "result")
PROBED_IMAGES = 200


def split_files(folder: Path) -> dict[str, list[Path]]:
    """The JSON files that a split's name marks, in their own name or their folder's."""
    named = [(file.stem, file) for file in _json_files(folder)]
    for split, subfolders in split_folders(folder).items():
        for subfolder in subfolders:
            named += [(split, file) for file in _json_files(subfolder) if looks_like_labels(file)]
    return by_split(named)


def unsplit_files(folder: Path) -> list[Path]:
    files = _json_files(folder)
    return [file for file in files if looks_like_labels(file)] or files


def looks_like_labels(file: Path) -> bool:
    return bool(split_of(file.stem)) or any(word in file.stem.lower() for word in LABEL_WORDS)


def plainest(files: Sequence[Path]) -> Path:
    """The file that the others are variants of, as instances_val2017_waterweeds.json is of instances_val2017.json."""
    plain = min(files, key=lambda file: len(file.stem))
    others = [file for file in files if file != plain]
    if not all(file.parent == plain.parent and file.stem.startswith(plain.stem) for file in others):
        raise TiltError(f"Several files could hold the labels: {', '.join(map(str, files[:5]))}. Name the one to use.")
    if others:
        logging.info("Using %s. To use %s instead, name that file.", plain, " or ".join(file.name for file in others))
    return plain


def read_coco(file: Path) -> RawSet:
    """Images and classes are in the order of their ids, as pycocotools has them."""
    document = _load(file)
    if not isinstance(document.get("annotations"), list):
        raise TiltError(f'{file} has no list of "annotations", so it holds no labels.')
    images = _by_id(file, document, "images", _image)
    names = _class_names(file, document)
    boxes: dict[Id, list[RawBox]] = {image_id: [] for image_id in images}

    def add(annotation: Entry) -> None:
        image_id, category_id = _id(annotation, "image_id"), _id(annotation, "category_id")
        if image_id not in boxes:
            raise LabelError(f"no image has the id {image_id!r}")
        if category_id not in names:
            raise LabelError(f"no category has the id {category_id!r}")
        boxes[image_id].append(_box(annotation, names[category_id]))

    _each(file, document, "annotations", add)
    files = _find_images(file, [name for name, _, _ in images.values()])
    stated = [
        RawImage(image_file, boxes[image_id], size)
        for image_file, (image_id, (_, size, _)) in zip(files, images.items(), strict=True)
    ]
    return RawSet(file, stated, list(names.values()))


def coco_ids(file: Path) -> tuple[dict[str, int | str], dict[str, int]]:
    """Image ids by `file_name`, and category ids by name."""
    document = _load(file)
    image_ids = {name: image_id for name, _, image_id in _by_id(file, document, "images", _image).values()}
    category_ids: dict[str, int] = {}
    for category_id, name in _class_names(file, document).items():
        if isinstance(category_id, str):
            raise TiltError(f"{file}: COCO results need whole numbers as category ids, not {category_id!r}.")
        category_ids.setdefault(name, category_id)
    return image_ids, category_ids


def _json_files(folder: Path) -> list[Path]:
    folders = [folder, *(entry for entry in entries(folder) if entry.name.lower() in LABEL_FOLDERS)]
    return [file for one in folders for file in files_in(one, ".json") if not file.name.startswith(OTHER_TASKS)]


def _load(file: Path) -> Entry:
    try:
        document = json.loads(read_bytes(file, MAX_JSON_MB), object_hook=_without_mask)
    except json.JSONDecodeError as error:
        raise TiltError(f"{file}, line {error.lineno}, column {error.colno}: not valid JSON ({error.msg}).") from None
    except UnicodeDecodeError:
        raise TiltError(f"{file} is not UTF-8 text. Save the file as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise TiltError(f"{file} is not valid JSON ({error}).") from None
    for section in ("images", "categories"):
        if not (isinstance(document, dict) and isinstance(document.get(section), list)):
            raise TiltError(f'{file} is not a COCO label file: it has no list of "{section}".')
    return document


def _without_mask(entry: Entry) -> Entry:
    """Masks are most of a large file, and would take gigabytes as Python lists."""
    if entry.get("bbox"):
        entry.pop("segmentation", None)
    return entry


def _each(file: Path, document: Entry, section: str, take: Callable[[Entry], None]) -> None:
    for index, entry in enumerate(document[section]):
        try:
            if not isinstance(entry, dict):
                raise LabelError(f"must be an object, not {entry!r:.40}")
            take(entry)
        except LabelError as error:
            known_as = f" (id {entry['id']!r:.40})" if isinstance(entry, dict) and "id" in entry else ""
            line = _line_of(file, section, index)
            raise TiltError(f"{file}, line {line}, {section}[{index}]{known_as}: {error}.") from None


def _line_of(file: Path, section: str, index: int) -> int:
    """Where an entry of a top-level list starts. The parser keeps no positions, so this steps over what precedes it."""
    content = read_bytes(file, MAX_JSON_MB)
    text = content.decode(json.detect_encoding(content), "replace")
    decoder = json.JSONDecoder(object_hook=lambda _: None)

    def start_after(position: int) -> int:
        gap = PUNCTUATION.match(text, position)
        return gap.end() if gap else position

    key, position = decoder.raw_decode(text, start_after(text.index("{") + 1))
    while key != section:
        _, position = decoder.raw_decode(text, start_after(position))
        key, position = decoder.raw_decode(text, start_after(position))
    position = start_after(position) + 1
    for _ in range(index):
        _, position = decoder.raw_decode(text, start_after(position))
    return text.count("\n", 0, start_after(position)) + 1


def _by_id(file: Path, document: Entry, section: str, parse: Callable[[Entry], Any]) -> dict[Id, Any]:
    parsed: dict[Id, Any] = {}

    def add(entry: Entry) -> None:
        if (entry_id := _id(entry, "id")) in parsed:
            raise LabelError("an earlier entry has the same id")
        parsed[entry_id] = parse(entry)

    _each(file, document, section, add)
    return {key: parsed[key] for key in sorted(parsed, key=lambda key: (isinstance(key, str), key))}


def _id(entry: Entry, key: str) -> Id:
    """Converters write one id as 7, 7.0 and "7" in the same file."""
    value = entry.get(key)
    if isinstance(value, str):
        return int(value) if re.fullmatch(r"\s*-?\d{1,30}\s*", value) else value
    if isinstance(value, int) or (isinstance(value, float) and value.is_integer()):
        return int(value)
    raise LabelError(f"{key} is missing" if value is None else f"{key} must be a whole number, not {value!r:.40}")


def _image(entry: Entry) -> tuple[str, tuple[float, float] | None, Id]:
    """Its file name, its size, and its id as results must spell it."""
    # LVIS gives only the address.
    name = entry.get("file_name") or entry.get("coco_url")
    if not isinstance(name, str):
        raise LabelError("file_name is missing")
    width, height = (number(entry.get(side) or 0, side) for side in ("width", "height"))
    spelled = entry["id"] if isinstance(entry["id"], str) else int(entry["id"])
    return name, (width, height) if min(width, height) > 0 else None, spelled


def _class_names(file: Path, document: Entry) -> dict[Id, str]:
    categories = _by_id(file, document, "categories", _category)
    # Roboflow puts the project's name first, as the parent of the real classes.
    if 0 in categories and categories[0][1] == "none":
        is_parent = any(parent == categories[0][0] for _, parent in categories.values())
        annotations = document.get("annotations") or ()
        if is_parent and not any(isinstance(one, dict) and one.get("category_id") in (0, "0") for one in annotations):
            del categories[0]
    return {category_id: name for category_id, (name, _) in categories.items()}


def _category(entry: Entry) -> tuple[str, str]:
    name = entry.get("name")
    if not isinstance(name, str | int) or not str(name).strip():
        raise LabelError("name is missing")
    return str(name).strip(), str(entry.get("supercategory")).strip()


def _box(annotation: Entry, name: str) -> RawBox:
    bbox, polygons = annotation.get("bbox"), annotation.get("segmentation")
    area = None if annotation.get("area") is None else number(annotation["area"], "area")
    if isinstance(bbox, list) and len(bbox) == 4:
        left, top, width, height = (number(value, "each value of bbox") for value in bbox)
        if width < 0 or height < 0:
            raise LabelError(f"bbox {bbox} has a negative width or height")
        corners = (left, top, left + width, top + height)
    elif not bbox and polygons and isinstance(polygons, list) and all(map(_is_polygon, polygons)):
        corners = box_around([number(value, "each value of segmentation") for part in polygons for value in part])
    else:
        raise LabelError("bbox is missing" if bbox is None else f"bbox must be [x, y, width, height], not {bbox!r:.60}")
    if area is not None and area < 0:
        raise LabelError(f"area {area:g} is negative")
    return RawBox(corners, name, is_crowd=flag(annotation.get("iscrowd"), "iscrowd"), area=area)


def _is_polygon(points: object) -> bool:
    return isinstance(points, list) and len(points) >= 6 and len(points) % 2 == 0


def _find_images(file: Path, file_names: Sequence[str]) -> list[Path]:
    """All come from the one folder that has most of them, because two splits may both have a 0001.jpg."""
    listings = Listings()
    spellings = [[portable(name) for name in file_names]]
    # Exports keep the folders of the machine that made them.
    for kept_parts in (2, 1):
        tails = [PurePosixPath(*path.parts[-kept_parts:]) for path in spellings[0]]
        if tails != spellings[-1] and len(set(tails)) == len(set(spellings[0])):
            spellings.append(tails)

    def found_count(choice: tuple[Path, list[PurePosixPath]]) -> int:
        folder, paths = choice
        return sum(bool(listings.find(folder, *path.parts)) for path in paths[:: len(paths) // PROBED_IMAGES + 1])

    folders = _image_folders(file, listings)
    folder, paths = best = max(((folder, paths) for paths in spellings for folder in folders), key=found_count)
    if file_names and not found_count(best):
        raise TiltError(
            f"Cannot find the images of {file}, such as {file_names[0]}, in {', '.join(map(str, folders))}. "
            "Put them beside it, or in a folder with its name."
        )
    return [listings.find(folder, *path.parts) or folder / path for path in paths]


def _image_folders(file: Path, listings: Listings) -> list[Path]:
    """Those named for the file or its split come first."""
    parent = file.absolute().parent
    bases = [file.parent, parent.parent] if parent.name.lower().startswith(LABEL_FOLDERS) else [file.parent]
    general = bases + [found for base in bases for name in IMAGE_FOLDERS if (found := listings.find(base, name))]
    stem, split = file.stem.lower(), split_of(file.stem)
    subfolders = [entry for folder in general for entry in entries(folder) if not entry.suffix and entry.is_dir()]
    named = [folder for folder in subfolders if f"_{folder.name.lower()}_" in f"_{stem}_"]
    named += [folder for folder in subfolders if split and split_of(folder.name) == split]
    inner = [found for folder in named for name in IMAGE_FOLDERS if (found := listings.find(folder, name))]
    return list(dict.fromkeys(named + inner + general))
