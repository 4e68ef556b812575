"""The files to time, checked and given names that tell them apart."""

import hashlib
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tilt_keras.core.errors import TiltError, UsageError

FILE_IDENTIFIER = b"TFL3"


@dataclass(frozen=True)
class ModelFile:
    number: int
    path: Path
    name: str
    size_bytes: int
    sha256: str


def read_models(paths: Sequence[str | os.PathLike[str]]) -> list[ModelFile]:
    files = [Path(path) for path in paths]
    if not files:
        raise UsageError("Name at least one .tflite file.")
    models = []
    for number, (file, name) in enumerate(zip(files, _distinct_names(files), strict=True), start=1):
        if not file.is_file():
            raise TiltError(f"There is no model file {file}. `tilt-keras export` makes one from a run.")
        content = file.read_bytes()
        if content[4:8] != FILE_IDENTIFIER:
            raise TiltError(f"{file} is not a .tflite file. `tilt-keras export` makes one from a run.")
        models.append(ModelFile(number, file, name, len(content), hashlib.sha256(content).hexdigest()))
    return models


def _distinct_names(files: Sequence[Path]) -> list[str]:
    namesakes = Counter(file.name for file in set(files))
    seen: Counter[str] = Counter()
    names = []
    for file in files:
        name = str(file) if namesakes[file.name] > 1 else file.name
        name = "".join(character if character.isprintable() else "?" for character in name)
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return names
