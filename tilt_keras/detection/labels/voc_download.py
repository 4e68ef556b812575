"""Pascal VOC from tensorflow-datasets, kept as a folder of images and XML files so that it is read like any other."""

import io
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ElementTree, SubElement

import filelock
from PIL import Image
from tqdm import tqdm

from tilt_keras.core.cache import cache_folder
from tilt_keras.core.errors import TiltError
from tilt_keras.detection.labels.layout import Layout
from tilt_keras.detection.labels.stated import StatedSet
from tilt_keras.detection.labels.voc_layout import read_parts

TRAINING_YEARS = {"voc": ("2007", "2012"), "voc2007": ("2007",)}
BUILDER_SPLITS = {"trainval": "train+validation", "test": "test"}


def download_layout(name: str) -> Layout:
    test = partial(_read, ["2007"], "test")
    return {"train": partial(_read, TRAINING_YEARS[name], "trainval"), "val": test, "test": test}


def _read(years: Sequence[str], split: str) -> StatedSet:
    return read_parts([(_folder_of(year, split), None) for year in years])


def _folder_of(year: str, split: str) -> Path:
    folder = cache_folder("voc-v1") / f"{year}-{split}"
    # The workers of one run may share a cache.
    with filelock.FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            unfinished = folder.with_suffix(".unfinished")
            _fill(unfinished, year, split)
            unfinished.rename(folder)
    return folder


def _fill(folder: Path, year: str, split: str) -> None:
    from tilt_keras.tilt.data.public_sets import prepared_builder

    builder = prepared_builder(f"VOC{year}", f"voc/{year}")
    import tensorflow_datasets as tfds

    examples = builder.as_dataset(
        split=BUILDER_SPLITS[split],
        decoders={"image": tfds.decode.SkipDecoding()},
        read_config=tfds.ReadConfig(try_autocache=False),
    )
    names = builder.info.features["objects"]["label"].names
    try:
        folder.mkdir(exist_ok=True)
        for example in tqdm(tfds.as_numpy(examples), desc="Copying", unit="image", delay=2, leave=False, disable=None):
            file = folder / Path(example["image/filename"].decode()).name
            file.write_bytes(example["image"])
            with Image.open(io.BytesIO(example["image"])) as image:
                _annotation(image.size, example["objects"], names).write(file.with_suffix(".xml"))
    except OSError as error:
        raise TiltError(
            f"Cannot write to {folder}: {error.strerror or error}. Free some space and run this again, or set "
            "TILT_CACHE to another disk."
        ) from None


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
