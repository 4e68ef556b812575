"""Train a detector on images with COCO, Pascal VOC or YOLO labels."""

import argparse
from functools import partial

from tilt_keras.core.arguments import add_training_flags, path_or_name
from tilt_keras.core.commands import need_train_extra, number
from tilt_keras.detection.labels.datasets import NAMES
from tilt_keras.detection.network.architecture import VARIANTS

FORMATS = f"a folder in COCO, VOC or YOLO format, a COCO .json, a data.yaml, {' or '.join(NAMES)}"

data_source = partial(path_or_name, NAMES)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--data", type=data_source, metavar="DIR", help=f"{FORMATS} (default: built-in scenes)")
    validation = "other data to validate on (default: the data's own validation split, or a tenth of it)"
    add("--val", dest="validation", type=data_source, metavar="DIR", help=validation)
    negatives = "pictures that hold none of the objects, for a fifth of the samples"
    add("--negatives", type=partial(path_or_name, ()), metavar="DIR", help=negatives)
    add("--preset", default="compact", type=str.lower, help="compact (default), paper or paper-voc")
    budget = add_training_flags(parser, "runs/detector/", "45 for compact, or 2 on built-in scenes", (1, 1024))
    epochs = "passes over the images (default for paper: 12)"
    budget.add_argument("--epochs", type=number(int, 1, 1e5), metavar="N", help=epochs)
    add("--variant", type=str.lower, choices=VARIANTS, help="a row of the paper's Table 2 (default: full)")
    add("--memory-slots", type=number(int, 1, 1024), metavar="D", help="the paper's d (default: 10, or 20 for VOC)")
    add("--depth", type=number(int, 1, 16), metavar="N", help="RoI attention blocks (default: 1, or 2 for VOC)")
    size = "the long side that images are scaled to (default for compact: 512). Raise it for tiny objects"
    add("--size", type=number(int, 64, 4096), metavar="N", help=size)


def run(arguments: argparse.Namespace) -> int:
    need_train_extra("pycocotools")
    from tilt_keras.detection.task import DetectionTask, DetectorRequest
    from tilt_keras.training.train import train_from_flags

    print(train_from_flags(DetectionTask, DetectorRequest, arguments, "roiattn"))
    return 0
