"""The `tilt-keras` command."""

import atexit
import gc
import importlib
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from tilt_keras.core.commands import run_commands

COMMANDS = ("predict", "straighten", "train", "export", "eval", "attention", "paper")


def main(argv: Sequence[str] | None = None) -> NoReturn:
    description = "Measures how far photos are tilted, and trains and exports the model for it."
    first = next(iter(sys.argv[1:] if argv is None else argv), None)
    if first in ("predict", "straighten"):
        # They have a process on each core, and NumPy would start a busy thread on each for every one of them.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        atexit.register(gc.freeze)  # collecting on the way out is a tenth of the time for one photo
    # Importing the other commands would take longer than measuring a photo.
    names = [first] if first in COMMANDS else COMMANDS
    run_commands(
        "tilt-keras", description, {name: importlib.import_module(f".{name}", __name__) for name in names}, argv
    )
