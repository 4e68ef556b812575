"""From what the user names as data to labelled images for training and scoring."""

import os
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from pathlib import Path

import numpy as np
from absl import logging

from tilt_keras.core.errors import TiltError, UsageError
from tilt_keras.core.splits import SPELLINGS, held_out_before, held_out_runs, split_of
from tilt_keras.detection.detections import indices_in
from tilt_keras.detection.labels import coco, yolo
from tilt_keras.detection.labels.annotations import (
    LabelledImage,
    LabelledSet,
    RawImage,
    RawSet,
    Splits,
    checked_images,
    checked_set,
)
from tilt_keras.detection.labels.files import UNSPLIT, Layout, entries
from tilt_keras.detection.labels.voc import TRAINING_YEARS, download_layout, voc_layout
from tilt_keras.photos.copies import are_copies
from tilt_keras.photos.finding import PhotoFinder

LISTED_NAMES = 30

NAMES = tuple(TRAINING_YEARS)


def open_splits(source: str, validation: str | None = None, pinned: Collection[str] = ()) -> Splits:
    """`source` and `validation` are each a data set's folder, a COCO .json, a data.yaml or one of `NAMES`.

    If part of the source has to be held out, `pinned` names the images that a run held out when it began.
    """
    layout = _layout_of(source)
    train = _training_set(source, layout)
    if validation is not None:
        scored = open_split(validation)
    elif "val" in layout:
        scored = checked_set(layout["val"](), is_scored=True)
    else:
        return _hold_out(source, train, pinned)

    kept = _without_copies(train.images, scored.images)
    if not kept and validation is None:
        logging.warning("%s validates on its training images.", source)
        return _hold_out(source, train, pinned)
    if not kept:
        logging.warning("The validation images are the training images, so the scores say nothing about new ones.")
        kept = list(train.images)
    if shared := len(train.images) - len(kept):
        logging.warning("Training images that are copies of validation images, and are not trained on: %d.", shared)
    scored = with_classes(scored, train.class_names)
    if unseen := scored.class_names[len(train.class_names) :]:
        logging.warning("Only the validation images have these classes: %s.", _listed(unseen))
    return Splits(LabelledSet(kept, scored.class_names), scored)


def open_split(source: str, split: str | None = None) -> LabelledSet:
    """One split, for scoring. By default the validation split, or everything if the source has no splits.

    For a source without a validation split, "val" is the part that `open_splits` holds out.
    """
    wanted = split and SPELLINGS.get(split.strip().lower())
    if split is not None and wanted not in ("train", "val", "test"):
        raise UsageError(f"The split must be train, val or test, not {split!r}.")
    layout = _layout_of(source)
    if len(layout) == 1:
        ((only, read),) = layout.items()
        if only == UNSPLIT and wanted in ("train", split_of(Path(source).stem)):
            wanted = None
        if wanted is None:
            if only in (UNSPLIT, "train") and Path(source).is_dir() and split is None:
                logging.warning("%s has no validation split, so all of it is scored.", source)
            return checked_set(read(), is_scored=True)
    wanted = wanted or "val"
    if wanted in layout:
        return checked_set(layout[wanted](), is_scored=True)
    if wanted == "val" and layout.keys() & {"train", UNSPLIT}:
        return _hold_out(source, _training_set(source, layout)).validation
    raise _no_such_split(source, wanted, layout)


def with_negatives(data: Splits, folder: Path) -> Splits:
    """Adds a folder's pictures as holding no object. Its val and test folders stay apart, to count false finds in."""
    if not folder.is_dir():
        raise TiltError(f"--negatives needs a folder of pictures, and {folder} is none.")
    files = [
        file
        for file in PhotoFinder().find(folder)
        if not any(split_of(part) in ("val", "test") for part in file.relative_to(folder).parent.parts)
    ]
    found = checked_images(RawSet(folder, [RawImage(file, []) for file in files], ()), (), is_scored=False)
    with_objects = [image for image in data.train.images if len(image.boxes)]
    kept = _without_copies(found, [*with_objects, *data.validation.images])
    if not kept:
        raise TiltError(f"{folder} has no pictures for --negatives, apart from labelled ones and val or test folders.")
    if copies := len(found) - len(kept):
        logging.warning(
            "Pictures in %s that have labels or are validated on, and are no negatives: %d.", folder, copies
        )
    return replace(data, negatives=kept)


def with_classes(labelled: LabelledSet, class_names: Sequence[str]) -> LabelledSet:
    """The set with a model's class indices. Classes that the model lacks follow the model's own."""
    names = list(class_names)
    indices = []
    for name, index in zip(labelled.class_names, indices_in(class_names, labelled.class_names), strict=True):
        indices.append(len(names) if index is None else index)
        if index is None:
            names.append(name)
    if not any(index < len(class_names) for index in indices):
        raise TiltError(
            f"The labels and the model have no class name in common. The labels have {_listed(labelled.class_names)}. "
            f"The model has {_listed(class_names)}."
        )
    table = np.array(indices, np.int64)
    return LabelledSet([replace(image, classes=table[image.classes]) for image in labelled.images], tuple(names))


def name_within(source: str, file: Path) -> str:
    """A name for an image that stays the same when its data set moves or grows."""
    return Path(os.path.relpath(file, source)).as_posix() if file.drive == Path(source).drive else file.name


def _layout_of(source: str) -> Layout:
    """A folder of the user's own wins over a download of the same name."""
    path = Path(os.path.expanduser(source))
    if os.path.isdir(path):
        if layout := _folder_layout(path):
            return layout
        raise TiltError(
            f"Found no labels in {path}. It needs COCO's JSON files, Pascal VOC's XML files, or YOLO's text files "
            "with a data.yaml or classes.txt."
        )
    if source in NAMES:
        return download_layout(source)
    if not os.path.exists(path):
        raise TiltError(f"{source} is not a file, a folder, or one of the names {' and '.join(NAMES)}.")
    if path.suffix.lower() == ".json":
        return {UNSPLIT: partial(coco.read_coco, path)}
    if path.suffix.lower() in yolo.YAML_SUFFIXES:
        return yolo.yaml_layout(path)
    advice = "Unpack it first." if path.suffix.lower() in (".zip", ".tar", ".gz", ".tgz") else "Name the set's folder."
    raise TiltError(f"{source} is neither a COCO .json nor a YOLO .yaml. {advice}")


def _folder_layout(folder: Path) -> Layout:
    if file := yolo.find_yaml(folder):
        return yolo.yaml_layout(file)
    if splits := coco.split_files(folder):
        return {split: partial(_read_plainest, files) for split, files in splits.items()}
    if layout := voc_layout(folder):
        return layout
    # Any tool may leave a JSON file behind, and COCO exports may have a classes.txt.
    files = coco.unsplit_files(folder)
    if not any(map(coco.looks_like_labels, files)) and (layout := yolo.folder_layout(folder)):
        return layout
    if files:
        return {UNSPLIT: partial(_read_plainest, files)}
    # Archives often unpack into one more folder.
    inside = entries(folder)
    return _folder_layout(inside[0]) if len(inside) == 1 and not inside[0].is_symlink() else {}


def _read_plainest(files: Sequence[Path]) -> RawSet:
    return coco.read_coco(coco.plainest(files))


def _training_set(source: str, layout: Layout) -> LabelledSet:
    if not (read := layout.get("train") or layout.get(UNSPLIT)):
        raise _no_such_split(source, "train", layout)
    return checked_set(read(), is_scored=False)


def _hold_out(source: str, labelled: LabelledSet, pinned: Collection[str] = ()) -> Splits:
    images = labelled.images
    is_scored = held_out_before(source, [name_within(source, image.file) for image in images], pinned)
    if not pinned:
        is_scored = held_out_runs([image.file for image in images], [image.classes.tolist() for image in images])
    scored = list(compress(images, is_scored))
    kept = _without_copies(list(compress(images, ~is_scored)), scored)
    if not kept:
        raise TiltError(f"{source} has no validation split, and too few different images to hold some out.")
    logging.info(
        "%s has no validation split. Holding out %d of its %d images, in runs of neighbouring file names.",
        source,
        len(scored),
        len(labelled.images),
    )
    return Splits(replace(labelled, images=kept), replace(labelled, images=scored))


def _without_copies(images: Sequence[LabelledImage], scored: Sequence[LabelledImage]) -> list[LabelledImage]:
    return list(compress(images, ~are_copies([image.file for image in images], [image.file for image in scored])))


def _no_such_split(source: str, split: str, layout: Layout) -> TiltError:
    has = "It has no splits" if UNSPLIT in layout else f"It has {' and '.join(layout)}"
    return TiltError(f"{source} has no {split} split. {has}.")


def _listed(names: Sequence[str]) -> str:
    more = len(names) - LISTED_NAMES
    return ", ".join(names[:LISTED_NAMES]) + (f" and {more} more" if more > 0 else "")
