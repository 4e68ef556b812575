"""Where an export may go without harming other models."""

from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np

from tilt_keras.errors import TiltError
from tilt_keras.export.candidates import WEIGHTS, holds_other_files
from tilt_keras.training.run_folder import RunFolder

SHIPPED_FOLDERS = ("default", "android", "underwater")


def default_folder(name: str) -> Path:
    """A run that happens to share its name with a shipped folder does not go there."""
    return Path("exports", f"{name}-run" if name.lower() in SHIPPED_FOLDERS else name)


def check_destination(folder: Path, names: Collection[str], arrays: Mapping[str, np.ndarray], overwrite: bool) -> None:
    """For an export of these weights, whose `.tflite` files have these names."""
    if RunFolder(folder).started:
        raise TiltError("Exporting into a run's folder would replace its weights. Name another with -o.")
    if not holds_other_files(folder, names, arrays):
        return
    present = {file.name for file in folder.glob("*.tflite")}
    if present and present.isdisjoint(names) and (folder / WEIGHTS).exists():
        raise TiltError(f"{folder} holds another kind of model. Name a new folder with -o.")
    if not overwrite:
        raise TiltError(f"{folder} holds another model. Name a new folder with -o, or add --overwrite.")
