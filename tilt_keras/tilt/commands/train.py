"""Train a tilt model on a folder of photos or a public data set."""

import argparse
from functools import partial

from tilt_keras.core.arguments import add_training_flags, path_or_name
from tilt_keras.core.commands import need_train_extra, number
from tilt_keras.core.shipped import SHIPPED_TILT_MODELS
from tilt_keras.tilt.data import public_sets

DEFAULT_MINUTES = 30.0
BUILT_IN_MINUTES = 2.0


data_source = partial(path_or_name, public_sets.NAMES)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_data_flags(parser)
    presets = "default, mini, either with -no-attention, paper, mobilenet, either with -regression, or resnet50"
    parser.add_argument("--preset", default="default", type=str.lower, help=presets)
    add_training_flags(parser, "runs/", f"{DEFAULT_MINUTES:g}, or {BUILT_IN_MINUTES:g} on built-in scenes", (2, 8192))
    leans = "measure each training photo's own small tilt by its verticals, instead of taking it as level"
    parser.add_argument("--measure-leans", action="store_true", help=leans)
    crooked = "train on all photos, even those that the shipped model finds on their side or far off level"
    parser.add_argument("--keep-crooked", action="store_true", help=crooked)
    teacher = "also learn from the answers of another model: default, mini, a .tflite file, or a run"
    parser.add_argument("--teacher", type=partial(path_or_name, SHIPPED_TILT_MODELS), metavar="MODEL", help=teacher)


def run(arguments: argparse.Namespace) -> int:
    need_train_extra()
    from tilt_keras.tilt.task import TiltRequest, TiltTask
    from tilt_keras.training.runs import Budget
    from tilt_keras.training.train import train_from_flags

    minutes = arguments.minutes or (DEFAULT_MINUTES if arguments.data else BUILT_IN_MINUTES)
    arguments.budget = Budget(steps=arguments.steps) if arguments.steps else Budget(minutes=minutes)
    print(train_from_flags(TiltTask, TiltRequest, arguments, "tilt-keras"))
    return 0


def add_data_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    photos = f"upright photos, tilted ones with a labels.csv, {' or '.join(public_sets.NAMES)}"
    add("--data", type=data_source, metavar="DIR", help=f"{photos} (default: built-in scenes)")
    weights = "how often a subfolder's photos are drawn, such as pets=0.3,streets=2 (default: 1)"
    add("--source-weights", type=_source_weights, default={}, metavar="NAME=W,…", help=weights)
    add("--size", type=_input_size, metavar="N", help="the final input size in pixels, a multiple of 32")
    interval = "the paper's I: the width of the multi-label target, and a limit to score at (default: 2)"
    add("--interval", type=number(float, 0, 45), metavar="DEG", help=interval)


def _source_weights(text: str) -> dict[str, float]:
    pairs = [pair.rpartition("=") for pair in text.split(",") if pair.strip()]
    if not all(name for name, _, _ in pairs):
        raise argparse.ArgumentTypeError(f"{text!r} is not a list such as pets=0.3,streets=2")
    return {name.strip(): number(float, 0, 1000)(weight) for name, _, weight in pairs}


def _input_size(text: str) -> int:
    if (size := int(number(int, 64, 512)(text))) % 32:
        raise argparse.ArgumentTypeError(f"{size} is not a multiple of 32")
    return size
