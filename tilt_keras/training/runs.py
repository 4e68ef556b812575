"""The folder that holds one run: its settings, metrics, curves, best weights and, until it ends, a checkpoint."""

import csv
import json
import math
import shutil
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import filelock
import keras
import tensorflow as tf
from matplotlib.figure import Figure

from tilt_keras.core.errors import TiltError
from tilt_keras.core.files import replacing, write_json
from tilt_keras.core.formats import WEIGHTS, check_stamp, from_record, stamp, upgraded
from tilt_keras.models.weights import assign_arrays, load_arrays, named_arrays, save_arrays

# `tf.summary.scalar` would need TensorBoard installed, only to mark a value in this way.
SCALAR = tf.compat.v1.SummaryMetadata(plugin_data={"plugin_name": "scalars"})


@dataclass
class Progress:
    """How far a run has come. `best_loss` belongs to the saved best weights, and `rows` are the metrics so far."""

    step: int = 0
    seconds: float = 0.0
    phase: int = -1
    best_loss: float | None = None
    rows: list[dict[str, float]] = field(default_factory=list)


@dataclass(frozen=True)
class Budget:
    """How long a run is, in minutes of training or in steps."""

    minutes: float | None = None
    steps: int | None = None

    def share_done(self, progress: Progress) -> float:
        return progress.step / self.steps if self.steps else progress.seconds / (60 * (self.minutes or math.inf))

    def is_under(self, minutes: float, steps: int) -> bool:
        return self.steps < steps if self.steps else (self.minutes or 0) < minutes


@dataclass(frozen=True)
class RunFolder:
    """`kind` is the format of its files."""

    path: Path
    kind: str = "run"

    @property
    def weights_file(self) -> Path:
        return self.path / WEIGHTS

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
        file = self.path / "held_out.json"
        return from_record(self._read_json(file.name).get("files"), list[str], file) if file.exists() else []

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

    def write_events(self, row: Mapping[str, float]) -> None:
        """For TensorBoard."""
        with closing(tf.summary.create_file_writer(str(self.path / "tensorboard"))) as events, events.as_default():
            for name, value in row.items():
                if name != "step" and math.isfinite(value):
                    tf.summary.write(name, tf.constant(value, tf.float32), int(row["step"]), SCALAR)

    def write_curves(self, rows: list[dict[str, float]], panels: Mapping[str, str]) -> None:
        """`panels` has each title, and what the names of its metrics contain."""
        shown = {title: names for title, part in panels.items() if (names := [n for n in rows[-1] if part in n])}
        thousands = [row["samples"] / 1000 for row in rows]
        figure = Figure(figsize=(4 * len(shown), 3.6), layout="constrained")
        for axes, (title, names) in zip(figure.subplots(1, len(shown), squeeze=False)[0], shown.items(), strict=True):
            for name in names:
                axes.plot(thousands, [row.get(name, math.nan) for row in rows], ".-", label=name)
            axes.set(title=title, xlabel="thousand samples")
            axes.grid(alpha=0.3)
            axes.legend(fontsize="small")
        with replacing(self.path / "curves.png") as partial:
            figure.savefig(partial, dpi=100)

    def finish(self, progress: Progress) -> None:
        self._write_json("finished.json", {"last_metrics": progress.rows[-1]})
        self._checkpoint.unlink(missing_ok=True)

    def _read_json(self, name: str) -> dict[str, Any]:
        try:
            record = dict(json.loads((self.path / name).read_bytes()))
        except (ValueError, TypeError) as error:
            raise TiltError(f"{self.path / name} is damaged: {error}") from error
        return upgraded(record, self.kind, self.path / name)

    def _write_json(self, name: str, record: Mapping[str, Any]) -> None:
        write_json(self.path / name, stamp(self.kind) | dict(record))


def runs_in(parent: Path, kind: str = "run") -> list[RunFolder]:
    """The runs of a kind directly under a folder, the most recently trained last."""
    folders = (RunFolder(file.parent, kind) for file in parent.glob("*/settings.json"))
    runs = (run for run in folders if not run.is_of_another_kind)
    return sorted(runs, key=lambda run: max(file.stat().st_mtime for file in run.path.glob("[!.]*")))
