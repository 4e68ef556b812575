"""COCO's JSON file of images, categories and annotations."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tilt_keras.core.errors import TiltError
from tilt_keras.detection.labels.coco_layout import find_images
from tilt_keras.detection.labels.files import LabelError, flag, number, read_bytes
from tilt_keras.detection.labels.stated import StatedBox, StatedImage, StatedSet, box_around

MAX_JSON_MB = 4000
PUNCTUATION = re.compile(r"[\s,:]*")

Entry = dict[str, Any]
Id = int | str


def read_coco(file: Path) -> StatedSet:
    """Images and classes are in the order of their ids, as pycocotools has them."""
    document = _load(file)
    if not isinstance(document.get("annotations"), list):
        raise TiltError(f'{file} has no list of "annotations", so it holds no labels.')
    images = _by_id(file, document, "images", _image)
    names = _class_names(file, document)
    boxes: dict[Id, list[StatedBox]] = {image_id: [] for image_id in images}

    def add(annotation: Entry) -> None:
        image_id, category_id = _id(annotation, "image_id"), _id(annotation, "category_id")
        if image_id not in boxes:
            raise LabelError(f"no image has the id {image_id!r}")
        if category_id not in names:
            raise LabelError(f"no category has the id {category_id!r}")
        boxes[image_id].append(_box(annotation, names[category_id]))

    _each(file, document, "annotations", add)
    files = find_images(file, [name for name, _, _ in images.values()])
    stated = [
        StatedImage(image_file, boxes[image_id], size)
        for image_file, (image_id, (_, size, _)) in zip(files, images.items(), strict=True)
    ]
    return StatedSet(file, stated, list(names.values()))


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


def _box(annotation: Entry, name: str) -> StatedBox:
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
    return StatedBox(corners, name, is_crowd=flag(annotation.get("iscrowd"), "iscrowd"), area=area)


def _is_polygon(points: object) -> bool:
    return isinstance(points, list) and len(points) >= 6 and len(points) % 2 == 0
