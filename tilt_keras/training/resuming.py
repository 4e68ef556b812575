"""The same command resumes its run, and another command never does."""

import itertools
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any

from absl import logging

from tilt_keras.errors import TiltError
from tilt_keras.training.run_folder import RunFolder, runs_in


def run_for(parent: Path, kind: str, name: str, is_same_request: Callable[[dict[str, Any]], bool]) -> RunFolder:
    """The latest unfinished run under `parent` that began with this request, or else the next free name there."""
    for run in reversed(runs_in(parent, kind)):
        try:
            stored = run.read_settings().get("request")
            if stored and not run.finished and is_same_request(stored):
                return run
        except TiltError as error:
            logging.warning("Passing over a run: %s", error)
    paths = (parent / f"{name}-{number}" for number in itertools.count(1))
    return RunFolder(next(path for path in paths if not path.exists()), kind)


def check_same_request(run: RunFolder, stored: Any, request: Any) -> None:
    """Refuses a request, which is a dataclass, that differs from the one that the run began with."""
    names = (field.name for field in fields(request))
    if differences := [name.replace("_", " ") for name in names if getattr(stored, name) != getattr(request, name)]:
        raise TiltError(
            f"{run.path} is a run with another {' and '.join(differences)} (see its settings.json). "
            "Resume it with the command that began it, or name another folder."
        )
