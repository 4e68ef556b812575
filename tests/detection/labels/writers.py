"""Writes small data sets in each format. A box is (class, left, top, right, bottom)."""

import json
import zlib
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image

CLASSES = ("crab", "fish", "urchin")


class Sample(NamedTuple):
    name: str
    size: tuple[int, int] = (80, 60)
    boxes: tuple = (("fish", 10, 20, 30, 50),)


def samples(prefix, count=2):
    return [Sample(f"{prefix}{number}.jpg") for number in range(count)]


def write(file, text):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text, encoding="utf-8", newline="")
    return file


def write_image(file, size=(80, 60), orientation=1):
    """No two have the same bytes."""
    file.parent.mkdir(parents=True, exist_ok=True)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    pixels = np.random.default_rng(zlib.crc32(bytes(file))).integers(0, 255, (3, 3, 3), np.uint8)
    Image.fromarray(pixels).resize(size).save(file, exif=exif)
    return file


def coco_document(items, names=CLASSES):
    rows = [(number, *box) for number, item in enumerate(items) for box in item.boxes]
    return {
        "images": [
            {"id": number, "file_name": item.name, "width": item.size[0], "height": item.size[1]}
            for number, item in enumerate(items)
        ],
        "annotations": [
            {"id": 100 + index, "image_id": number, "category_id": 3 * names.index(name), "bbox": [x, y, r - x, b - y]}
            for index, (number, name, x, y, r, b) in enumerate(rows)
        ],
        "categories": [{"id": 3 * index, "name": name} for index, name in enumerate(names)],
    }


def write_coco(file, image_folder, items, names=CLASSES, edit=lambda document: None):
    for item in items:
        write_image(image_folder / item.name, item.size)
    document = coco_document(items, names)
    edit(document)
    return write(file, json.dumps(document, indent=1))


def voc_text(item):
    objects = "".join(
        f"<object><name>{name}</name><difficult>0</difficult>\n<bndbox><xmin>{x + 1}</xmin><ymin>{y + 1}</ymin>"
        f"<xmax>{right}</xmax><ymax>{bottom}</ymax></bndbox></object>\n"
        for name, x, y, right, bottom in item.boxes
    )
    size = f"<size><width>{item.size[0]}</width><height>{item.size[1]}</height></size>"
    return f"<annotation><filename>{item.name}</filename>\n{size}\n{objects}</annotation>"


def write_voc(label_folder, image_folder, items):
    for item in items:
        image = write_image(image_folder / item.name, item.size)
        write(label_folder / f"{image.stem}.xml", voc_text(item))


def write_yolo(label_folder, image_folder, items):
    for item in items:
        image = write_image(image_folder / item.name, item.size)
        width, height = item.size
        rows = [
            f"{CLASSES.index(name)} {(x + r) / 2 / width} {(y + b) / 2 / height} {(r - x) / width} {(b - y) / height}\n"
            for name, x, y, r, b in item.boxes
        ]
        write(label_folder / f"{image.stem}.txt", "".join(rows))


def file_names(labelled):
    return [image.file.name for image in labelled.images]


def rows(labelled, index=0):
    image = labelled.images[index]
    return [
        (labelled.class_names[one], *box) for one, box in zip(image.classes, image.boxes.round(6).tolist(), strict=True)
    ]
