"""Train a detector on images with COCO, Pascal VOC or YOLO labels."""

import argparse
from dataclasses import fields

from tilt_keras.core.arguments import user_path
from tilt_keras.core.commands import need_train_extra, number
from tilt_keras.detection.commands.flags import FORMATS, data_source
from tilt_keras.detection.network.architecture import VARIANTS
from tilt_keras.detection.presets import PRESETS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--data", type=data_source, metavar="DIR", help=f"{FORMATS} (default: built-in scenes)")
    validation = "other data to validate on (default: the data's own validation split, or a tenth of it)"
    add("--val", dest="validation", type=data_source, metavar="DIR", help=validation)
    add("--preset", default="compact", type=str.lower, choices=PRESETS, help="default: compact")
    budget = parser.add_mutually_exclusive_group().add_argument
    minutes = "minutes of training steps (default for compact: 45, or 2 on built-in scenes)"
    budget("--minutes", type=number(float, 0.001, 1e6), metavar="N", help=minutes)
    budget("--steps", type=number(int, 1, 1e9), metavar="N", help="number of training steps")
    budget("--epochs", type=number(int, 1, 1e5), metavar="N", help="passes over the images (default for paper: 12)")
    add("--run", dest="folder", type=user_path, metavar="DIR", help="default: a new folder under runs/detector/")
    starts = "imagenet (default), shipped, none, a run, a weights.npz, or timm's .safetensors file"
    add("--init", default="imagenet", type=_start, metavar="FROM", help=f"{starts}. The classes may differ")
    add("--variant", type=str.lower, choices=VARIANTS, help="a row of the paper's Table 2 (default: full)")
    add("--memory-slots", type=number(int, 1, 1024), metavar="D", help="the paper's d (default: 10, or 20 for VOC)")
    add("--depth", type=number(int, 1, 16), metavar="N", help="RoI attention blocks (default: 1, or 2 for VOC)")
    size = "the long side that images are scaled to (default for compact: 512). Raise it for tiny objects"
    add("--size", type=number(int, 64, 4096), metavar="N", help=size)
    add("--batch-size", type=number(int, 1, 1024), metavar="N", help="images per step (default: the preset's)")
    add("--learning-rate", type=number(float, 1e-9, 10), metavar="R", help="the highest rate (default: the preset's)")
    add("--seed", type=number(int, 0, 1e6), default=0, metavar="N", help="for the first weights and the samples")


def run(arguments: argparse.Namespace) -> int:
    need_train_extra("pycocotools")
    from tilt_keras.detection.training.settings import Request
    from tilt_keras.detection.training.train import train
    from tilt_keras.training.devices import training_cluster

    request = Request(**{field.name: getattr(arguments, field.name) for field in fields(Request)})
    finished = train(request, arguments.folder)
    if not training_cluster().is_chief:
        print("Finished. The chief has the run.")
        return 0
    print(f"Finished. {finished.path} holds the best weights, metrics.csv and curves.png.")
    print(f"Next: roiattn export --run {finished.path}")
    return 0


def _start(text: str) -> str:
    return text if text in ("imagenet", "shipped", "none") else str(user_path(text).resolve())
