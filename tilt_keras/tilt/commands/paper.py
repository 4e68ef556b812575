"""Repeat the paper's comparison of models, on a data set and a budget of your choice."""

import argparse
from pathlib import Path

from tilt_keras.core.arguments import user_path
from tilt_keras.core.commands import need_train_extra, number
from tilt_keras.tilt.commands.train import add_data_flags

DEFAULT_SAMPLES, DEFAULT_SIZE = 200_000, 224
BUILT_IN_SAMPLES, BUILT_IN_SIZE = 640, 64


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_data_flags(parser)
    samples = f"training samples for each run (default: {DEFAULT_SAMPLES}, or {BUILT_IN_SAMPLES} on built-in scenes)"
    add("--samples", type=number(int, 16, 1e10), metavar="N", help=samples)
    add("--seeds", type=number(int, 1, 20), default=2, metavar="N", help="for the attention comparisons (default: 2)")
    pictures = "turned validation pictures to score on (default: 4096)"
    add("--pictures", type=number(int, 16, 200_000), default=4096, metavar="N", help=pictures)
    folder = "holds the runs and the report (default: runs/comparison)"
    add("--run", dest="folder", type=user_path, default=Path("runs", "comparison"), metavar="DIR", help=folder)


def run(arguments: argparse.Namespace) -> int:
    need_train_extra()
    from tilt_keras.tilt.paper import CURVES, RESULTS, TABLE, Plan, compare

    plan = Plan(
        data=arguments.data,
        samples=arguments.samples or (DEFAULT_SAMPLES if arguments.data else BUILT_IN_SAMPLES),
        size=arguments.size or (DEFAULT_SIZE if arguments.data else BUILT_IN_SIZE),
        interval=2.0 if arguments.interval is None else arguments.interval,
        seeds=arguments.seeds,
        pictures=arguments.pictures,
        source_weights=arguments.source_weights,
    )
    if table := compare(plan, arguments.folder):
        print(table, f"{arguments.folder} holds {TABLE}, {RESULTS}, {CURVES} and every run.", sep="\n")
    return 0
