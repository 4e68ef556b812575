"""Draw what chosen regions of a photo attend to, at each map size and at several rotations."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("photo")


def run(arguments: argparse.Namespace) -> int:
    raise NotImplementedError
