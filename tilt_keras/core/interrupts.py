"""Ctrl-C for a whole program, from before its first slow import until it has exited. Keep this module's imports few."""

import atexit
import importlib
import os
import signal
import sys
import time
from types import FrameType

INTERRUPTED = 130
# A second Ctrl-C within this time leaves the program to tidy up.
TIDYING_SECONDS = 1.0


def start_program(module: str) -> None:
    """Imports the module and calls its `main`. Ctrl-C raises `KeyboardInterrupt` there once, and is never a traceback.

    At any other time it ends the process at once, which loses nothing: files appear whole or not at all.
    """
    deadline: float | None = None

    def stop(_signal: int, frame: FrameType | None) -> None:
        nonlocal deadline
        if deadline is None and not _is_importing(frame):
            deadline = time.monotonic() + TIDYING_SECONDS
            raise KeyboardInterrupt
        if deadline is None or time.monotonic() > deadline:
            os._exit(INTERRUPTED)

    try:
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:  # a shell's background jobs ignore it
            signal.signal(signal.SIGINT, stop)
            # As it exits, Python would hand the signal back to the system.
            atexit.register(signal.signal, signal.SIGINT, signal.SIG_IGN)
        importlib.import_module(module).main()
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    finally:
        deadline = deadline or 0.0


def _is_importing(frame: FrameType | None) -> bool:
    """A library that is interrupted while it loads may swallow the exception, or report a broken install."""
    while frame and not frame.f_code.co_filename.startswith("<frozen importlib"):
        frame = frame.f_back
    return frame is not None
