"""The folder that holds one run: its settings, metrics, curves, best weights and, until it ends, a checkpoint."""

import csv
import itertools
import json
import math
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

import filelock
import keras
from absl import logging
from matplotlib.figure import Figure

from tilt_keras.core.errors import TiltError
from tilt_keras.core.files import replacing
from tilt_keras.core.formats import check_stamp, stamp
from tilt_keras.models.weights import assign_arrays, load_arrays, named_arrays, save_arrays

RUNS = Path("runs")


@dataclass
class Progress:
    """How far a run has come. `best_loss` belongs to the saved best weights, and `rows` are the metrics so far."""

    step: int = 0
    seconds: float = 0.0
    phase: int = -1
    best_loss: float | None = None
    rows: list[dict[str, float]] = field(default_factory=list)


@dataclass(frozen=True)
class RunFolder:
    """`kind` is the format of its files."""

    path: Path
    kind: str = "run"

    @property
    def weights_file(self) -> Path:
        return self.path / "weights.npz"

    @property
    def started(self) -> bool:
        return (self.path / "settings.json").is_file()

    @property
    def finished(self) -> bool:
        return (self.path / "finished.json").is_file()

    @property
    def is_of_another_kind(self) -> bool:
        """Damaged settings do not count: whoever reads them names the damage."""
        with suppress(ValueError, TypeError, KeyError):
            return bool(json.loads((self.path / "settings.json").read_bytes())["format"] != stamp(self.kind)["format"])
        return False

    @property
    def has_checkpoint(self) -> bool:
        return self._checkpoint.is_file()

    @property
    def _checkpoint(self) -> Path:
        return self.path / "checkpoint.npz"

    def read_settings(self) -> dict[str, Any]:
        if not self.started:
            raise TiltError(f"{self.path} is not a run folder: it has no settings.json.")
        return self._read_json("settings.json")

    def read_held_out(self) -> list[str]:
        """The validation files as they were when the run began, so that no later score counts a trained one."""
        return self._read_json("held_out.json")["files"] if (self.path / "held_out.json").exists() else []

    def read_held_out_digests(self) -> dict[str, str]:
        """The SHA-256 of some of those files, by name. Runs before version 4 have none."""
        return self._read_json("held_out.json").get("sha256", {}) if (self.path / "held_out.json").exists() else {}

    def write_held_out(self, names: list[str], digests: Mapping[str, str] | None = None) -> None:
        self._write_json("held_out.json", {"files": names} | ({"sha256": digests} if digests else {}))

    def write_settings(self, settings: Mapping[str, Any]) -> None:
        self._write_json("settings.json", settings)

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Holds the folder for this process. A finished run, or a folder of other things, is refused."""
        if self.finished:
            raise TiltError(
                f"{self.path} is a finished run, and is never overwritten. Name another folder; to go on from its "
                f"weights, add --init {self.path}."
            )
        if not self.started and self.path.exists() and any(p.name[0] != "." for p in self.path.iterdir()):
            raise TiltError(f"{self.path} holds other files. Name a new or empty folder for the run.")
        is_new = not self.path.exists()
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            claim = filelock.FileLock(self.path / ".lock").acquire(blocking=False)
        except filelock.Timeout:
            raise TiltError(f"Another process is training in {self.path}.") from None
        try:
            with claim:
                for left_by_a_kill in self.path.glob(".part-*"):
                    left_by_a_kill.unlink()
                yield
        finally:
            if is_new and not self.started:
                shutil.rmtree(self.path)

    def save_checkpoint(self, model: keras.Model, optimizer: keras.Optimizer, progress: Progress) -> None:
        slots = {f"optimizer/{index}": variable.numpy() for index, variable in enumerate(optimizer.variables)}
        record = stamp(self.kind) | {"progress": asdict(progress)}
        save_arrays(self._checkpoint, named_arrays(model) | slots, record)

    def restore_checkpoint(self, model: keras.Model, optimizer: keras.Optimizer) -> Progress:
        arrays, record = load_arrays(self._checkpoint)
        check_stamp(record, self.kind, self._checkpoint)
        assign_arrays(model, arrays, str(self._checkpoint))
        optimizer.set_weights([arrays[f"optimizer/{index}"] for index in range(len(optimizer.variables))])
        return Progress(**record["progress"])

    def read_metrics(self) -> list[dict[str, float]]:
        with (self.path / "metrics.csv").open(newline="") as stream:
            return [{name: float(value) for name, value in row.items()} for row in csv.DictReader(stream)]

    def write_metrics(self, rows: list[dict[str, float]]) -> None:
        with replacing(self.path / "metrics.csv") as partial, partial.open("w", newline="") as stream:
            writer = csv.DictWriter(stream, list(rows[-1]), restval="nan")
            writer.writeheader()
            writer.writerows({name: round(value, 5) for name, value in row.items()} for row in rows)
        with replacing(self.path / "curves.png") as partial:
            plot_curves(rows, partial)

    def finish(self, progress: Progress) -> None:
        self._write_json("finished.json", {"last_metrics": progress.rows[-1]})
        self._checkpoint.unlink(missing_ok=True)

    def _read_json(self, name: str) -> dict[str, Any]:
        try:
            record = dict(json.loads((self.path / name).read_bytes()))
        except (ValueError, TypeError) as error:
            raise TiltError(f"{self.path / name} is damaged: {error}") from error
        check_stamp(record, self.kind, self.path / name)
        return record

    def _write_json(self, name: str, record: Mapping[str, Any]) -> None:
        with replacing(self.path / name) as partial:
            partial.write_text(json.dumps(stamp(self.kind) | dict(record), indent=2) + "\n")


def runs_in(parent: Path, kind: str = "run") -> list[RunFolder]:
    """The runs of a kind directly under a folder, the most recently trained last."""
    folders = (RunFolder(file.parent, kind) for file in parent.glob("*/settings.json"))
    runs = (run for run in folders if not run.is_of_another_kind)
    return sorted(runs, key=lambda run: max(file.stat().st_mtime for file in run.path.glob("[!.]*")))


def trained_run(path: Path | None, parent: Path, kind: str) -> RunFolder:
    """A run that has weights: the one at `path`, or for None the last under `parent`."""
    runs = [RunFolder(path, kind)] if path else [run for run in runs_in(parent, kind) if run.weights_file.exists()]
    if not runs:
        raise TiltError(f"There is no trained run under {parent}/. Train one first, or name its folder with --run.")
    run = runs[-1]
    run.read_settings()  # names the trouble if this is no run, or one of another kind
    if not run.weights_file.exists():
        raise TiltError(f"{run.path} has no weights yet. They appear with its first validation.")
    logging.info("Using the best weights of %s%s.", run.path, "" if run.finished else ", which is unfinished")
    return run


# A panel's title, and what the names of its metrics contain.
PANELS = {
    "Loss": "loss",
    "Share of validation samples": "within",
    "Error, degrees": "_deg",
    "Attention α": "alpha",
    "Average precision": "AP",
}


def plot_curves(rows: list[dict[str, float]], file: Path) -> None:
    panels = {title: names for title, part in PANELS.items() if (names := [n for n in rows[-1] if part in n])}
    thousands = [row["samples"] / 1000 for row in rows]
    figure = Figure(figsize=(4 * len(panels), 3.6), layout="constrained")
    for axes, (title, names) in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True):
        for name in names:
            axes.plot(thousands, [row.get(name, math.nan) for row in rows], ".-", label=name)
        axes.set(title=title, xlabel="thousand samples")
        axes.grid(alpha=0.3)
        axes.legend(fontsize="small")
    figure.savefig(file, dpi=100)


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
