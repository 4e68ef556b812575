"""What every command shares: parsing, logging, exit statuses, and errors as one line."""

import argparse
import importlib.metadata
import importlib.util
import logging as standard_logging
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from types import ModuleType
from typing import NoReturn

from absl import app, logging
from absl.flags import argparse_flags

from tilt_keras.core.errors import TiltError, UsageError, missing_extra
from tilt_keras.core.files import naming
from tilt_keras.core.interrupts import INTERRUPTED
from tilt_keras.core.native_logs import allow_hiding, hidden_native_logs

TRAIN_EXTRA = ("tensorflow", "keras", "huggingface_hub", "safetensors", "matplotlib")


def make_parser(program: str, description: str) -> argparse.ArgumentParser:
    """A parser that also takes --version and absl's flags, such as --verbosity and --flagfile."""
    parser = argparse_flags.ArgumentParser(prog=program, description=description, allow_abbrev=False)
    version = next((found.version for found in importlib.metadata.distributions(name="tilt-keras")), "(not installed)")
    parser.add_argument("--version", action="version", version=f"{program} {version}")
    return parser


def run_commands(
    program: str, description: str, modules: Mapping[str, ModuleType], argv: Sequence[str] | None = None
) -> NoReturn:
    """A program with one subcommand per module, which has `add_arguments`, `run`, and its help as the docstring."""
    parser = make_parser(program, description)
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, module in modules.items():
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__, allow_abbrev=False)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    run_program(parser, argv)


def run_program(parser: argparse.ArgumentParser, argv: Sequence[str] | None = None) -> NoReturn:
    """Parses the arguments, and exits with the status of the function that the parser holds as `run`."""

    def main(arguments: argparse.Namespace) -> int:
        logging.get_absl_handler().setFormatter(standard_logging.Formatter("%(message)s"))
        for library in ("httpx", "httpx2", "matplotlib", "tensorflow"):
            standard_logging.getLogger(library).setLevel(standard_logging.ERROR)
        allow_hiding()
        try:
            status = arguments.run(arguments)
            with naming("stdout"):
                sys.stdout.flush()
            return status
        except BrokenPipeError:
            return 1
        except (TiltError, OSError) as error:
            print(f"{parser.prog}: {error}", file=sys.stderr)
            return 2 if isinstance(error, UsageError) else 1
        except MemoryError:
            print(f"{parser.prog}: Out of memory. Close other programs, and try again.", file=sys.stderr)
            return 1
        except KeyboardInterrupt:
            return INTERRUPTED
        finally:
            try:
                sys.stdout.flush()
            except OSError:  # Python would try again as it exits, and complain
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())

    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    arguments = [parser.prog, *(sys.argv[1:] if argv is None else argv)]
    app.run(main, arguments, flags_parser=lambda argv: parser.parse_args(argv[1:]))


def need_modules(*names: str) -> None:
    """Says how to install what is missing from the `train` extra."""
    if missing := [name for name in names if importlib.util.find_spec(name) is None]:
        raise missing_extra("This", missing[0])


def need_train_extra(*more: str) -> None:
    """Imports TensorFlow without its start-up chatter, or says how to install it."""
    need_modules(*TRAIN_EXTRA, *more)
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ["KERAS_BACKEND"] = "tensorflow"
    allow_hiding()
    with hidden_native_logs():
        import tensorflow as tf

        tf.config.list_physical_devices()


def number(kind: Callable[[str], float], lowest: float, highest: float) -> Callable[[str], float]:
    """An argument type that takes values from `lowest` to `highest`."""

    def parse(text: str) -> float:
        try:
            if lowest <= (value := kind(text)) <= highest:
                return value
        except ValueError:
            pass
        noun = "whole number" if kind is int else "number"
        raise argparse.ArgumentTypeError(f"{text!r} is not a {noun} from {lowest:g} to {highest:g}")

    return parse
