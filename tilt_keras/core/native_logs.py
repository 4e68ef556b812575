"""TensorFlow and LiteRT print notices from C++ that no logging setting reaches."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from absl import logging

STDERR = 2

_allowed = False


def allow_hiding() -> None:
    """For our own processes. In a program that imports the library, stderr is not ours to touch."""
    global _allowed
    _allowed = True


@contextmanager
def hidden_native_logs() -> Iterator[None]:
    """Discards what the process writes to stderr, unless --verbosity asks for debugging. Errors still raise."""
    if not _allowed or logging.level_debug():
        yield
        return
    sys.stderr.flush()
    kept = os.dup(STDERR)
    try:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), STDERR)
        yield
    finally:
        sys.stderr.flush()
        os.dup2(kept, STDERR)
        os.close(kept)
