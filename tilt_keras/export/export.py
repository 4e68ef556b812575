"""The export of any task: it tries each file's schemes in turn, gates them, and writes the folder as a whole."""

import hashlib
import os
import shutil
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import tensorflow as tf
from absl import logging

from tilt_keras.core.errors import TiltError
from tilt_keras.core.files import write_json, write_whole
from tilt_keras.core.formats import WEIGHTS, stamp
from tilt_keras.core.native_logs import hidden_native_logs
from tilt_keras.export.conversion import Scheme
from tilt_keras.export.phone_checks import PhoneChecks, check_for_phones
from tilt_keras.export.terms import terms_of
from tilt_keras.models.weights import Weights
from tilt_keras.photos.training_record import RECORD, TrainingRecord
from tilt_keras.training.runs import RunFolder

REPORT = "export.json"
SHIPPED_FOLDERS = ("default", "mini", "underwater", "android", "web", "reference")
# A file that loses exactly a gate's allowance fails about one time in 400.
STANDARD_ERRORS = 3.0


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


class Exporter(ABC):
    """What a task supplies. `FILES` has each file's schemes, fastest first. `FOR_GPUS` must suit a phone's GPU."""

    FILES: ClassVar[Mapping[str, tuple[Scheme, ...]]]
    FOR_GPUS: ClassVar[tuple[str, ...]] = ()
    REPORT_FORMAT: ClassVar[str]

    weights: Weights

    def schemes(self, name: str, chosen: Mapping[str, Candidate]) -> tuple[Scheme, ...]:
        """Those to try for a file, given the files that have passed so far."""
        return self.FILES[name]

    @abstractmethod
    def convert(self, name: str, scheme: Scheme) -> bytes:
        """The file, with its description."""

    @abstractmethod
    def compare(self, file: Path) -> Any:
        """The file against Keras, on the same validation pictures. Raises `TiltError` if it does not run."""


def default_folder(name: str) -> Path:
    """A run that happens to share its name with a shipped folder does not go there."""
    return Path("exports", f"{name}-run" if name.lower() in SHIPPED_FOLDERS else name)


def check_destination(folder: Path, exporter: type[Exporter], weights: Weights, overwrite: bool) -> None:
    """Refuses a folder where the export would harm another model, or could not be written."""
    if RunFolder(folder).started:
        raise TiltError("Exporting into a run's folder would replace its weights. Name another with -o.")
    if not ((nearest := next(filter(Path.exists, (folder, *folder.absolute().parents)))).is_dir()):
        raise TiltError(f"{nearest} is a file. Name a folder with -o.")
    if not os.access(nearest, os.W_OK):
        raise TiltError(f"{nearest} cannot be written. Name another folder with -o.")
    is_same_model = (folder / REPORT).is_file() and _digest(weights).encode() in (folder / REPORT).read_bytes()
    if is_same_model or not any((folder / name).exists() for name in (*exporter.FILES, WEIGHTS)):
        return
    present = {file.name for file in folder.glob("*.tflite")}
    if present and present.isdisjoint(exporter.FILES) and (folder / WEIGHTS).exists():
        raise TiltError(f"{folder} holds another kind of model. Name a new folder with -o.")
    if not overwrite:
        raise TiltError(f"{folder} holds another model. Name a new folder with -o, or add --overwrite.")


def export(exporter: Exporter, folder: Path, record: TrainingRecord | None = None) -> dict[str, Candidate]:
    """Writes the files that pass the gate, the weights as float16, a report and the record. Raises if one fails."""
    chosen: dict[str, Candidate] = {}
    refusals = []
    for name in exporter.FILES:
        tried = list(_candidates(exporter, name, exporter.schemes(name, chosen)))
        passing = [one for one in tried if one.comparison and one.comparison.passes]
        if passing:
            chosen[name] = max(passing, key=lambda one: one.comparison.passes_outright)
        elif any(one.fault for one in tried):
            refusals.append(f"Not written: {name} ({'. '.join(map(str, tried))}).")
        else:
            refusals.append(f"Not written, for being worse than the Keras model: {name}.")
    if chosen:
        with _as_a_whole(folder, [REPORT, RECORD, WEIGHTS, *exporter.FILES]) as stage:
            _write(stage, exporter, chosen)
            if record:
                record.save(stage, [stage / name for name in (WEIGHTS, *chosen)])
        logging.warning("Terms of this model: %s", terms_of(exporter.weights.trained_from))
    if refusals:
        raise TiltError(" ".join(refusals) + f" The rest are in {folder}." * bool(chosen))
    return chosen


def _candidates(exporter: Exporter, name: str, schemes: tuple[Scheme, ...]) -> Iterator[Candidate]:
    """Up to the first that passes without the benefit of the doubt."""
    for scheme in schemes:
        with hidden_native_logs(), tempfile.TemporaryDirectory() as scratch:
            try:
                write_whole(file := Path(scratch, name), content := exporter.convert(name, scheme))
            except tf.errors.ResourceExhaustedError as error:  # how TensorFlow says that its temporary files do not fit
                raise TiltError(f"Cannot convert {name}: {' '.join(error.message.split())}") from error
            phone = check_for_phones(content)
            try:
                if faults := phone.faults(needs_gpu=name in exporter.FOR_GPUS):
                    raise TiltError(f"not fit for phones: {'; '.join(faults)}")
                candidate = Candidate(scheme, content, phone, exporter.compare(file))
            except (TiltError, RuntimeError) as error:
                candidate = Candidate(scheme, content, phone, None, str(error).replace(str(file), "the file"))
        logging.info("Tried %s", candidate)
        yield candidate
        if candidate.comparison and candidate.comparison.passes_outright:
            return


def _write(folder: Path, exporter: Exporter, chosen: Mapping[str, Candidate]) -> None:
    exporter.weights.save(folder / WEIGHTS, np.float16)
    files = {
        name: {"scheme": one.scheme, "bytes": len(one.content), **asdict(one.comparison), "phone": one.phone.record()}
        for name, one in chosen.items()
    }
    about = {"weights_sha256": _digest(exporter.weights), "terms": terms_of(exporter.weights.trained_from)}
    write_json(folder / REPORT, stamp(exporter.REPORT_FORMAT) | about | {"files": files})
    for name, one in chosen.items():
        write_whole(folder / name, one.content)


@contextmanager
def _as_a_whole(folder: Path, names: list[str]) -> Iterator[Path]:
    """Yields a hidden folder to fill. It then becomes `folder`, or else its files take the place of all `names` there.

    A folder that exists may hold other things, so its files are swapped one by one, and swapped back after an error.
    All the old ones leave before the first new one arrives, and the first name leaves last and arrives first. So even
    a kill in that instant leaves files of one model only, with the report that says which.
    """
    is_new = not folder.exists()
    work = folder.with_name(f".{folder.name}.part") if is_new else folder / ".export.part"
    shutil.rmtree(work, ignore_errors=True)  # left by a kill
    (stage := work / "new").mkdir(parents=True)
    done: list[tuple[Path, Path]] = []
    try:
        yield stage
        swaps = [(folder / name, work / name) for name in reversed(names)] + [(stage / n, folder / n) for n in names]
        for source, target in [(stage, folder)] if is_new else swaps:
            if os.path.lexists(source):
                done.append((source, target))
                source.rename(target)
    except BaseException:
        for source, target in reversed(done):
            if os.path.lexists(target) and not os.path.lexists(source):
                target.rename(source)
        raise
    finally:
        shutil.rmtree(work)


def _digest(weights: Weights) -> str:
    return hashlib.sha256(b"".join(array.tobytes() for _, array in sorted(weights.arrays.items()))).hexdigest()
