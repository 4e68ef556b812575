"""Train a tilt model on a folder of photos or a public data set."""

import argparse

from tilt_keras.core.arguments import user_path
from tilt_keras.core.commands import need_train_extra, number
from tilt_keras.tilt.commands.training_flags import add_data_flags

DEFAULT_MINUTES = 30.0
BUILT_IN_MINUTES = 2.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_data_flags(parser)
    presets = "default, default-no-attention, paper, paper-regression, mobilenet, mobilenet-regression or resnet50"
    add("--preset", default="default", type=str.lower, help=presets)
    budget = parser.add_mutually_exclusive_group().add_argument
    minutes = f"minutes of training steps (default: {DEFAULT_MINUTES:g}, or {BUILT_IN_MINUTES:g} on built-in scenes)"
    budget("--minutes", type=number(float, 0.001, 1e6), metavar="N", help=minutes)
    budget("--steps", type=number(int, 1, 1e9), metavar="N", help="number of training steps")
    add("--run", dest="folder", type=user_path, metavar="DIR", help="the run's folder (default: a new one under runs/)")
    starts = "imagenet (default), shipped, none, a run, a weights.npz, or timm's .safetensors file"
    add("--init", default="imagenet", metavar="FROM", help=starts)
    add("--batch-size", type=number(int, 2, 8192), metavar="N", help="samples per step (default: the preset's)")
    add("--learning-rate", type=number(float, 1e-9, 10), metavar="R", help="the highest rate (default: the preset's)")
    leans = "measure each training photo's own small tilt by its verticals, instead of taking it as level"
    add("--measure-leans", action="store_true", help=leans)
    add("--seed", type=number(int, 0, 1e6), default=0, metavar="N", help="for the first weights and the samples")


def run(arguments: argparse.Namespace) -> int:
    need_train_extra()
    from tilt_keras.training.devices import training_cluster
    from tilt_keras.training.loop import Budget
    from tilt_keras.training.settings import Request
    from tilt_keras.training.starting_point import NAMES
    from tilt_keras.training.train import train

    minutes = arguments.minutes or (DEFAULT_MINUTES if arguments.data else BUILT_IN_MINUTES)
    request = Request(
        data=arguments.data,
        preset=arguments.preset,
        budget=Budget(steps=arguments.steps) if arguments.steps else Budget(minutes=minutes),
        init=arguments.init if arguments.init in NAMES else str(user_path(arguments.init).resolve()),
        seed=arguments.seed,
        source_weights=arguments.source_weights,
        batch_size=arguments.batch_size,
        interval=arguments.interval,
        size=arguments.size,
        learning_rate=arguments.learning_rate,
        measure_leans=arguments.measure_leans,
    )
    finished = train(request, arguments.folder)
    if not training_cluster().is_chief:
        print("Finished. The chief has the run.")
        return 0
    print(f"Finished. {finished.path} holds the best weights, metrics.csv and curves.png.")
    print(f"Next: tilt-keras export --run {finished.path}")
    return 0
