"""Which format a data set is in."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from tilt_keras.core.errors import TiltError
from tilt_keras.detection.labels import coco_layout, yolo_layout
from tilt_keras.detection.labels.coco import read_coco
from tilt_keras.detection.labels.files import entries
from tilt_keras.detection.labels.layout import UNSPLIT, Layout
from tilt_keras.detection.labels.stated import StatedSet
from tilt_keras.detection.labels.voc_download import TRAINING_YEARS, download_layout
from tilt_keras.detection.labels.voc_layout import voc_layout

NAMES = tuple(TRAINING_YEARS)


def layout_of(source: str) -> Layout:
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
        return {UNSPLIT: partial(read_coco, path)}
    if path.suffix.lower() in yolo_layout.YAML_SUFFIXES:
        return yolo_layout.yaml_layout(path)
    advice = "Unpack it first." if path.suffix.lower() in (".zip", ".tar", ".gz", ".tgz") else "Name the set's folder."
    raise TiltError(f"{source} is neither a COCO .json nor a YOLO .yaml. {advice}")


def _folder_layout(folder: Path) -> Layout:
    if file := yolo_layout.find_yaml(folder):
        return yolo_layout.yaml_layout(file)
    if splits := coco_layout.split_files(folder):
        return {split: partial(_read_plainest, files) for split, files in splits.items()}
    if layout := voc_layout(folder):
        return layout
    # Any tool may leave a JSON file behind, and COCO exports may have a classes.txt.
    files = coco_layout.unsplit_files(folder)
    if not any(map(coco_layout.looks_like_labels, files)) and (layout := yolo_layout.folder_layout(folder)):
        return layout
    if files:
        return {UNSPLIT: partial(_read_plainest, files)}
    # Archives often unpack into one more folder.
    inside = entries(folder)
    return _folder_layout(inside[0]) if len(inside) == 1 and not inside[0].is_symlink() else {}


def _read_plainest(files: Sequence[Path]) -> StatedSet:
    return read_coco(coco_layout.plainest(files))
