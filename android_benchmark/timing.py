"""What to time and how often, and the rounds in which the models take turns, on a phone or on this computer."""

import hashlib
import os
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from absl import logging
from ai_edge_litert import schema_py_generated as schema
from tqdm import tqdm

from android_benchmark.device import Heat
from tilt_keras.core.errors import TiltError, UsageError

DEFAULT_THREADS = (1, 2, 4)
FILE_IDENTIFIER = b"TFL3"
# tilt_photo.tflite divides by its aspect and looks pixels up by the result, so it cannot take just any random number.
INPUT_RANGES = {"pixels": (0, 255), "aspect": (1, 2)}


@dataclass(frozen=True)
class Setting:
    """One way to run a model. On the "GPU" or "NPU", the threads run whatever that leaves."""

    threads: int
    chip: str = "CPU"

    def __str__(self) -> str:
        return f"CPU, {self.threads} thread{'s' * (self.threads > 1)}" if self.chip == "CPU" else self.chip


@dataclass(frozen=True)
class Plan:
    """`threads` of None is 1, 2 and 4, as far as there are cores. An empty tuple leaves the CPU out."""

    threads: tuple[int, ...] | None = None
    rounds: int = 5
    runs: int = 50
    warmup_s: float = 0.5
    timeout_s: float = 400

    def __post_init__(self) -> None:
        if min(self.rounds, self.runs, *(self.threads or ())) < 1:
            raise UsageError("Rounds, runs and threads must each be at least 1.")

    def settings(self, cores: int | None, accelerators: Sequence[str] = ()) -> list[Setting]:
        threads = self.threads
        if threads is None:
            threads = tuple(count for count in DEFAULT_THREADS if cores is None or count <= cores)
        settings = [Setting(count) for count in dict.fromkeys(threads)]
        settings += [Setting(1, chip) for chip in accelerators]
        if not settings:
            raise UsageError("With neither the CPU, the GPU nor the NPU there is nothing to time.")
        return settings


@dataclass(frozen=True)
class ModelFile:
    """`input_shapes` are by name, and only those of a file whose inputs have to lie in `INPUT_RANGES`."""

    number: int
    path: Path
    name: str
    size_bytes: int
    sha256: str
    input_shapes: dict[str, list[int]] = field(default_factory=dict, compare=False)


@dataclass(frozen=True)
class Timing:
    """What one process measured. None stands for a figure that it did not report."""

    runs: int
    mean_ms: float
    min_ms: float
    median_ms: float | None
    p95_ms: float | None
    startup_ms: float
    first_run_ms: float | None
    memory_mb: float | None
    delegates: dict[str, float | None] = field(default_factory=dict)

    @property
    def typical_ms(self) -> float:
        """The median, or the mean from a binary too old to print one."""
        return self.mean_ms if self.median_ms is None else self.median_ms


@dataclass(frozen=True)
class Trial:
    """One model in one setting in one round, with a timing or an error. `disturbed` is "throttled" or "busy"."""

    log: str
    timing: Timing | None = None
    error: str | None = None
    disturbed: str | None = None
    heat_before: Heat | None = None
    heat_after: Heat | None = None


Trials = dict[tuple[ModelFile, Setting], list[Trial]]


def run_rounds(
    models: Sequence[ModelFile],
    settings: Sequence[Setting],
    rounds: int,
    time_models: Callable[[Sequence[ModelFile], Setting], Iterable[Trial]],
) -> Trials:
    """A trial for each round, up to the first that failed. Interleaving lets drift fall on all the models alike."""
    trials: Trials = {(model, setting): [] for setting in settings for model in models}
    with tqdm(total=rounds * len(trials), desc="Timing", unit="trial", leave=False, disable=None) as progress:
        for number in range(rounds):
            if progress.disable:
                logging.info("Round %d of %d", number + 1, rounds)
            # Whoever goes first meets the coolest chip, so the models take turns at it.
            first = number % len(models)
            turns = (*models[first:], *models[:first])
            for setting in settings:
                order = [model for model in turns if not any(trial.error for trial in trials[model, setting])]
                progress.update(len(models) - len(order))
                for model, trial in zip(order, time_models(order, setting), strict=True):
                    trials[model, setting].append(trial)
                    progress.update()
    return trials


def read_models(paths: Sequence[str | os.PathLike[str]]) -> list[ModelFile]:
    """Checks the files, and gives them names that tell them apart."""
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
        digest = hashlib.sha256(content).hexdigest()
        models.append(ModelFile(number, file, name, len(content), digest, _photo_inputs(content)))
    return models


def _photo_inputs(content: bytes) -> dict[str, list[int]]:
    try:
        graph = schema.Model.GetRootAs(content).Subgraphs(0)
        tensors = map(graph.Tensors, graph.InputsAsNumpy().tolist())
        shapes = {tensor.Name().decode(): tensor.ShapeAsNumpy().tolist() for tensor in tensors}
    except Exception:  # damage can make the reader raise anything, and LiteRT will name it in the model's own row
        return {}
    return shapes if shapes.keys() == INPUT_RANGES.keys() else {}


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
