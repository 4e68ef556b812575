"""The `tilt-keras` command."""

from collections.abc import Sequence
from typing import NoReturn

from tilt_keras.core.commands import run_commands
from tilt_keras.tilt.commands import attention, eval, export, paper, predict, straighten, train

COMMANDS = {
    "predict": predict,
    "straighten": straighten,
    "train": train,
    "export": export,
    "eval": eval,
    "attention": attention,
    "paper": paper,
}


def main(argv: Sequence[str] | None = None) -> NoReturn:
    description = "Measures how far photos are tilted, and trains and exports the model for it."
    run_commands("tilt-keras", description, COMMANDS, argv)
