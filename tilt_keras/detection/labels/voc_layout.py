"""Which XML files and images make up the splits of a Pascal VOC data set."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from absl import logging

from tilt_keras.core.errors import TiltError
from tilt_keras.detection.labels.files import Listings, entries, files_in, portable, read_rows
from tilt_keras.detection.labels.layout import SPELLINGS, UNSPLIT, Layout, split_folders
from tilt_keras.detection.labels.stated import StatedSet, joined
from tilt_keras.detection.labels.voc import read_xml
from tilt_keras.photos.finding import PHOTO_SUFFIXES

LABEL_FOLDERS = ("Annotations", "annotation", "xmls", "xml", "labels")
IMAGE_FOLDERS = ("JPEGImages", "images", "image", "imgs")
YEAR = re.compile(r"VOC\d{4}", re.IGNORECASE)

# A folder with labels and images, and the file that lists a split of them, or None for all.
Part = tuple[Path, Path | None]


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
    return {split: partial(read_parts, parts) for split, parts in splits.items()}


def read_parts(parts: Sequence[Part]) -> StatedSet:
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


def _read_part(folder: Path, listed: Path | None) -> StatedSet:
    files, photos = _xml_files(folder), _first_files(folder, IMAGE_FOLDERS, *PHOTO_SUFFIXES)
    by_stem: dict[str, list[Path]] = {}
    for photo in photos:
        by_stem.setdefault(photo.stem, []).append(photo)
    stems = {file.stem for file in files}
    unclaimed = {photo.name.lower(): photo for photo in photos if photo.stem not in stems}
    images = []
    for file in _listed_labels(listed, files) if listed else files:
        image = read_xml(file)
        name = image.file.name.lower()
        # <filename> goes stale when files are renamed, and may then name another image. The stem counts first.
        if namesakes := by_stem.get(file.stem):
            photo = next((one for one in namesakes if one.name.lower() == name), namesakes[0])
        else:
            photo = unclaimed.pop(name, (photos[0] if photos else file).with_name(f"{file.stem}.jpg"))
        images.append(replace(image, file=photo))
    if unclaimed and not listed:
        logging.warning("Images with no XML file, left out: %d, such as %s.", len(unclaimed), min(unclaimed.values()))
    return StatedSet(listed or folder, images, list({box.name for image in images for box in image.boxes}))


def _listed_labels(listed: Path, files: Sequence[Path]) -> list[Path]:
    by_stem = {file.stem: file for file in files}
    labels = set()
    for line, row in read_rows(listed):
        if not (label := by_stem.get(row) or by_stem.get(portable(row).stem)):
            raise TiltError(f"{listed}, line {line}: {files[0].parent} has no {row:.80}.xml.")
        labels.add(label)
    return sorted(labels)
