"""The `roiattn` command."""

from collections.abc import Sequence
from typing import NoReturn

from tilt_keras.core.commands import run_commands
from tilt_keras.detection.commands import detect, eval, export, train

COMMANDS = {"detect": detect, "train": train, "eval": eval, "export": export}


def main(argv: Sequence[str] | None = None) -> NoReturn:
    run_commands("roiattn", "Finds objects in underwater pictures, and trains the detector for it.", COMMANDS, argv)
