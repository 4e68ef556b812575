"""What every export does: tries its schemes in turn, keeps the first that passes its gate, and reports on it."""

import hashlib
import json
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from absl import logging

from tilt_keras.core.errors import TiltError
from tilt_keras.core.files import replacing
from tilt_keras.core.formats import stamp
from tilt_keras.export.conversion import Scheme
from tilt_keras.export.phone_checks import PhoneChecks
from tilt_keras.training.runs import RunFolder

WEIGHTS, REPORT = "weights.npz", "export.json"


@dataclass(frozen=True)
class Candidate:
    """One conversion.

    `comparison` is a gate's dataclass, with `passes` and `passes_outright`. It is None if the file would not run
    where it must, and then `fault` says why.
    """

    scheme: Scheme
    content: bytes
    phone: PhoneChecks
    comparison: Any
    fault: str = ""

    def __str__(self) -> str:
        return f"{self.scheme}, {len(self.content) / 1e6:.2f} MB: {self.comparison or self.fault}"


def best_of(
    schemes: Iterable[Scheme], convert: Callable[[Scheme], Candidate]
) -> tuple[Candidate | None, list[Candidate]]:
    """The first scheme that passes outright, or else the first that passes at all, and all that were tried."""
    tried = []
    for scheme in schemes:
        tried.append(candidate := convert(scheme))
        logging.info("Tried %s", candidate)
        if candidate.comparison and candidate.comparison.passes_outright:
            return candidate, tried
    return next((one for one in tried if one.comparison and one.comparison.passes), None), tried


def refusal(name: str, tried: list[Candidate]) -> str:
    if any(candidate.fault for candidate in tried):
        return f"Not written: {name} ({'. '.join(map(str, tried))})."
    return f"Not written, for being worse than the Keras model: {name}."


def write_files(
    folder: Path, chosen: Mapping[str, Candidate | None], arrays: Mapping[str, np.ndarray], report_kind: str
) -> None:
    """Writes the files that passed and the report. An older file in the place of one that failed is removed."""
    files = {}
    for name, candidate in chosen.items():
        if candidate is None:
            (folder / name).unlink(missing_ok=True)
            continue
        with replacing(folder / name) as partial:
            partial.write_bytes(candidate.content)
        entry = {"scheme": candidate.scheme, "bytes": len(candidate.content)}
        files[name] = entry | asdict(candidate.comparison) | {"phone": candidate.phone.record()}
    with replacing(folder / REPORT) as partial:
        report = stamp(report_kind) | {"weights_sha256": _digest(arrays), "files": files}
        partial.write_text(json.dumps(report, indent=2) + "\n")


def holds_other_files(folder: Path, names: Iterable[str], arrays: Mapping[str, np.ndarray]) -> bool:
    """Whether exporting there would replace files that did not come from these weights."""
    if not any((folder / name).exists() for name in (*names, WEIGHTS)):
        return False
    report = folder / REPORT
    return not (report.is_file() and _digest(arrays).encode() in report.read_bytes())


def _digest(arrays: Mapping[str, np.ndarray]) -> str:
    return hashlib.sha256(b"".join(array.tobytes() for _, array in sorted(arrays.items()))).hexdigest()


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
