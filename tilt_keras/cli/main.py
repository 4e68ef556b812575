"""The `tilt-keras` command."""

from collections.abc import Sequence
from typing import NoReturn

from tilt_keras.cli import attention, eval, export, paper, predict, straighten, train
from tilt_keras.cli.running import make_parser, run_program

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
    parser = make_parser("tilt-keras", "Measures how far photos are tilted, and trains and exports the model for it.")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, module in COMMANDS.items():
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__, allow_abbrev=False)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    run_program(parser, argv)
