"""Pascal VOC: an XML file per image, the folders and lists that make splits of them, and the download of VOC itself."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ElementTree, SubElement, TreeBuilder
from xml.parsers import expat

from absl import logging
from PIL import Image

from tilt_keras.core.cache import cache_folder
from tilt_keras.core.downloads import downloaded, examples
from tilt_keras.core.errors import TiltError
from tilt_keras.core.splits import SPELLINGS
from tilt_keras.detection.labels.annotations import RawBox, RawImage, RawSet, joined
from tilt_keras.detection.labels.files import (
    UNSPLIT,
    LabelError,
    Layout,
    Listings,
    entries,
    files_in,
    flag,
    number,
    portable,
    read_bytes,
    read_rows,
    split_folders,
)
from tilt_keras.photos.finding import PHOTO_SUFFIXES

LABEL_FOLDERS = ("Annotations", "annotation", "xmls", "xml", "labels")
IMAGE_FOLDERS = ("JPEGImages", "images", "image", "imgs")
YEAR = re.compile(r"VOC\d{4}", re.IGNORECASE)

# A folder with labels and images, and the file that lists a split of them, or None for all.
Part = tuple[Path, Path | None]

TRAINING_YEARS = {"voc": ("2007", "2012"), "voc2007": ("2007",)}
BUILDER_SPLITS = {"trainval": "train+validation", "test": "test"}


def voc_layout(folder: Path) -> Layout:
    """Empty if the folder has no XML labels."""
    devkit = Listings().find(folder, "VOCdevkit") or folder
    years = [one for one in (devkit.absolute(), *entries(devkit)) if YEAR.fullmatch(one.name) and _xml_files(one)]
    splits: dict[str, list[Part]] = {}
    if years:
        splits = _splits_of_years(years)
    elif _lists(folder) and _xml_files(folder):
        splits = _listed_splits(folder)
    else:
        for split, group in split_folders(folder).items():
            if parts := [one for one in group if _xml_files(one)]:
                splits[split] = [(one, None) for one in parts]
        if not splits and _xml_files(folder):
            splits = {UNSPLIT: [(folder, None)]}
    return {split: partial(_read_parts, parts) for split, parts in splits.items()}


def download_layout(name: str) -> Layout:
    test = partial(_read_download, ["2007"], "test")
    return {"train": partial(_read_download, TRAINING_YEARS[name], "trainval"), "val": test, "test": test}


def _read_parts(parts: Sequence[Part]) -> RawSet:
    """Classes are in alphabetical order, as VOC's own are."""
    stated = joined([_read_part(*part) for part in parts])
    return replace(stated, class_names=sorted(stated.class_names))


def _splits_of_years(years: Sequence[Path]) -> dict[str, list[Part]]:
    """The usual set-up trains on every year's trainval, and validates on 2007's test: no other has public labels."""
    tests: list[Part] = [(year, _lists(year)["test"]) for year in years if _has_labelled_test(year)]
    splits: dict[str, list[Part]] = {"val": tests, "test": tests} if tests else {}
    for year in years:
        lists = _lists(year)
        if tests and lists:
            names = ["trainval"] if "trainval" in lists else [name for name in ("train", "val") if name in lists]
            for name in names:
                splits.setdefault("train", []).append((year, lists[name]))
        else:
            for split, parts in _listed_splits(year).items():
                if split != "test":
                    splits.setdefault(split, []).extend(parts)
    return splits or {"test": [(year, _lists(year)["test"]) for year in years]}


def _has_labelled_test(year: Path) -> bool:
    listed = _lists(year).get("test")
    if not listed or not (rows := read_rows(listed)):
        return False
    stems = {file.stem for file in _xml_files(year)}
    return year.name.upper() == "VOC2007" or all(row in stems for _, row in rows)


def _listed_splits(folder: Path) -> dict[str, list[Part]]:
    lists = _lists(folder)
    if both := lists.pop("trainval", None):
        lists["train"] = lists.get("train", both) if "val" in lists else both
    if not lists:
        return {"train": [(folder, None)]}
    return {split: [(folder, file)] for split, file in lists.items()}


def _lists(folder: Path) -> dict[str, Path]:
    """Scripts that split a set write an empty file for a split that gets no images."""
    listings = Listings()
    place = listings.find(folder, "ImageSets", "Main") or listings.find(folder, "ImageSets")
    files = files_in(place, ".txt") if place else []
    return {
        SPELLINGS[file.stem.lower()]: file for file in files if file.stem.lower() in SPELLINGS and file.stat().st_size
    }


def _xml_files(folder: Path) -> list[Path]:
    return _first_files(folder, (*LABEL_FOLDERS, *IMAGE_FOLDERS), ".xml")


def _first_files(folder: Path, subfolders: Sequence[str], *suffixes: str) -> list[Path]:
    listings = Listings()
    places = [*filter(None, (listings.find(folder, name) for name in subfolders)), folder]
    return next(filter(None, (files_in(place, *suffixes) for place in places)), [])


def _read_part(folder: Path, listed: Path | None) -> RawSet:
    files, photos = _xml_files(folder), _first_files(folder, IMAGE_FOLDERS, *PHOTO_SUFFIXES)
    by_stem: dict[str, list[Path]] = {}
    for photo in photos:
        by_stem.setdefault(photo.stem, []).append(photo)
    stems = {file.stem for file in files}
    unclaimed = {photo.name.lower(): photo for photo in photos if photo.stem not in stems}
    images = []
    for file in _listed_labels(listed, files) if listed else files:
        image = _read_xml(file)
        name = image.file.name.lower()
        # <filename> goes stale when files are renamed, and may then name another image. The stem counts first.
        if namesakes := by_stem.get(file.stem):
            photo = next((one for one in namesakes if one.name.lower() == name), namesakes[0])
        else:
            photo = unclaimed.pop(name, (photos[0] if photos else file).with_name(f"{file.stem}.jpg"))
        images.append(replace(image, file=photo))
    if unclaimed and not listed:
        logging.warning("Images with no XML file, left out: %d, such as %s.", len(unclaimed), min(unclaimed.values()))
    return RawSet(listed or folder, images, list({box.name for image in images for box in image.boxes}))


def _listed_labels(listed: Path, files: Sequence[Path]) -> list[Path]:
    by_stem = {file.stem: file for file in files}
    labels = set()
    for line, row in read_rows(listed):
        if not (label := by_stem.get(row) or by_stem.get(portable(row).stem)):
            raise TiltError(f"{listed}, line {line}: {files[0].parent} has no {row:.80}.xml.")
        labels.add(label)
    return sorted(labels)


def _read_xml(file: Path) -> RawImage:
    """The image's `file` is only the name that the XML states."""
    root, lines = _parse(file)
    element = root
    try:
        if root.tag != "annotation":
            raise LabelError(f"a Pascal VOC file starts with <annotation>, not <{root.tag}>")
        boxes = []
        for element in root.iter("object"):
            boxes.append(_box(element))
        owned = set(root.iterfind(".//object//bndbox"))
        for element in root.iter("bndbox"):
            if element not in owned:
                raise LabelError("this <bndbox> is not inside an <object>")
        element = next(root.iterfind("size"), root)
        width, height = (number(_text(element, side) or 0, f"<{side}>") for side in ("width", "height"))
    except LabelError as error:
        raise TiltError(f"{file}, line {lines[element]}: {error}.") from None
    name = portable(_text(root, "filename") or "").name
    return RawImage(Path(name), boxes, (width, height) if min(width, height) > 0 else None)


def _parse(file: Path) -> tuple[Element, dict[Element, int]]:
    """The root, and each element's line, which ElementTree's own parser does not keep."""
    parser, builder = expat.ParserCreate(), TreeBuilder()
    lines: dict[Element, int] = {}

    def start(tag: str, attributes: dict[str, str]) -> None:
        lines[builder.start(tag.lower(), attributes)] = parser.CurrentLineNumber

    parser.StartElementHandler = start
    parser.EndElementHandler = lambda tag: builder.end(tag.lower())
    parser.CharacterDataHandler = builder.data
    try:
        parser.Parse(read_bytes(file), True)
    except expat.ExpatError as error:
        raise TiltError(
            f"{file}, line {error.lineno}: not valid UTF-8 XML ({expat.ErrorString(error.code)})."
        ) from None
    except (ValueError, LookupError) as error:
        raise TiltError(f"{file}, line 1: {error}. Save the file as UTF-8.") from None
    return builder.close(), lines


def _text(element: Element, path: str) -> str | None:
    return (element.findtext(path) or "").strip() or None


def _box(element: Element) -> RawBox:
    """Only the object's own children count: a <part> inside it has a <name> and a <bndbox> too."""
    if not (name := _text(element, "name")):
        raise LabelError("the object has no <name>")
    if (count := len(element.findall("bndbox"))) != 1:
        raise LabelError(f"the object needs one <bndbox>, and has {count}")
    left, top, right, bottom = (
        number(_text(element, f"bndbox/{edge}"), f"the object's <{edge}>") for edge in ("xmin", "ymin", "xmax", "ymax")
    )
    # VOC counts pixels from 1, and includes the last.
    corners = (left - 1, top - 1, right, bottom)
    if right < corners[0] or bottom < corners[1]:
        raise LabelError(f"the object ends at ({right:g}, {bottom:g}), before its start at ({left:g}, {top:g})")
    return RawBox(corners, name, is_difficult=flag(_text(element, "difficult"), "<difficult>"))


def _read_download(years: Sequence[str], split: str) -> RawSet:
    """It is kept as a folder of images and XML files, so that it is read like any other set."""
    cache, fill = cache_folder("voc-v1"), partial(_fill, split)
    folders = [downloaded(cache / f"{year}-{split}", f"VOC{year}", f"voc/{year}", fill) for year in years]
    return _read_parts([(folder, None) for folder in folders])


def _fill(split: str, folder: Path, builder: Any) -> None:
    names = builder.info.features["objects"]["label"].names
    for example in examples(builder, BUILDER_SPLITS[split], ["image"]):
        file = folder / Path(example["image/filename"].decode()).name
        file.write_bytes(example["image"])
        with Image.open(file) as image:
            _annotation(image.size, example["objects"], names).write(file.with_suffix(".xml"))


def _annotation(size: tuple[int, int], objects: dict[str, Any], names: Sequence[str]) -> ElementTree:
    width, height = size
    root = Element("annotation")
    _add(SubElement(root, "size"), width=width, height=height)
    for box, label, is_difficult in zip(objects["bbox"], objects["label"], objects["is_difficult"], strict=True):
        element = SubElement(root, "object")
        _add(element, name=names[label], difficult=int(is_difficult))
        # The builder divides VOC's own numbers by the sides, in float32. Rounding brings them back.
        ymin, xmin, ymax, xmax = (box.astype(float) * (height, width, height, width)).round(2)
        _add(SubElement(element, "bndbox"), xmin=xmin, ymin=ymin, xmax=xmax, ymax=ymax)
    return ElementTree(root)


def _add(parent: Element, **children: object) -> None:
    for tag, value in children.items():
        SubElement(parent, tag).text = str(value)
