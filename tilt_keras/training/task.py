"""What a task supplies to be trained, and what it is given: a request, and the weights that `--init` names."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

import keras
import numpy as np
import tensorflow as tf

from tilt_keras.core.arguments import STARTS
from tilt_keras.core.errors import TiltError
from tilt_keras.core.formats import WEIGHTS
from tilt_keras.core.shipped import shipped_file
from tilt_keras.models import imagenet
from tilt_keras.models.backbones import Backbone
from tilt_keras.models.weights import Weights
from tilt_keras.training.runs import Budget


@dataclass(frozen=True, kw_only=True)
class Request:
    """The command line's choices, with None for those left to the preset. A task adds its own.

    `data` is an absolute path, a public set's name, or None for built-in scenes.
    """

    preset: str
    data: str | None = None
    init: str = "imagenet"
    seed: int = 0
    size: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None

    @property
    def sources(self) -> dict[str, str | None]:
        """The fields that say where data is. Each worker has its own."""
        return {"data": self.data}


TaskRequest = TypeVar("TaskRequest", bound=Request)
Recipe = TypeVar("Recipe")


@dataclass(frozen=True)
class Settings(Generic[TaskRequest, Recipe]):
    """Stored with a run, so that later releases resume and export it as it was.

    `recipe` is the preset as it stood when the run began, with the request applied. `start` describes the first
    weights.
    """

    request: TaskRequest
    recipe: Recipe
    start: Any

    @property
    def is_fine_tuning(self) -> bool:
        return isinstance(self.start, dict)  # a trained model's origin, and no backbone's name


@dataclass(frozen=True)
class StartingPoint:
    """Either a task's `trained` weights to fine-tune, or a backbone's `arrays`, which are empty for a random start."""

    description: Any
    trained: Any = None
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    file: Path | None = None

    @classmethod
    def named(cls, init: str, backbone: Backbone, kind: type[Weights]) -> "StartingPoint":
        if init == "none":
            return cls("random weights")
        if init == "imagenet":
            arrays = imagenet.from_timm(imagenet.download(backbone), backbone)
            return cls(imagenet.SOURCES[backbone].repository, arrays=arrays)
        path = shipped_file(WEIGHTS, kind.shipped_for(backbone)) if init == "shipped" else Path(init)
        if not path.exists():
            raise TiltError(f"--init {init} is neither a run, a weights file, nor one of {', '.join(STARTS)}.")
        if path.suffix.lower() == ".safetensors":
            return cls(path.name, arrays=imagenet.from_timm(path, backbone))
        weights = kind.load(file := path / WEIGHTS if path.is_dir() else path)
        return cls(weights.trained_from, trained=weights, file=file)


class Task(ABC):
    """The class sets a run up, and an instance holds its network.

    A phase is a stretch of the run with one input shape and one kind of arithmetic. `splits` is for `make_step`,
    and `PANELS` for `RunFolder.write_curves`.
    """

    RUN_FORMAT: ClassVar[str]
    RUNS: ClassVar[Path]
    PRESETS: ClassVar[Mapping[str, Any]]
    SETTINGS: ClassVar[type[Settings[Any, Any]]]
    WEIGHTS: ClassVar[type[Weights]]
    PANELS: ClassVar[Mapping[str, str]]

    model: keras.Model
    optimizer: keras.Optimizer
    variables: list[keras.Variable]
    budget: Budget
    batch_size: int
    splits: int
    phase_starts: list[float]

    @staticmethod  # noqa: B027
    def check_request(request: Any) -> None:
        """Refuses a wrong request before the data is read, which takes long."""

    @staticmethod
    @abstractmethod
    def load_data(request: Any, held_out: list[str]) -> Any:
        """Training and validation data, whose own `held_out` names the latter. Given those names, it keeps to them.

        Its `originals` are the user's files of each side.
        """

    @staticmethod
    @abstractmethod
    def new_settings(request: Any, preset: Any, start: StartingPoint, data: Any) -> Settings[Any, Any]: ...

    @staticmethod  # noqa: B027
    def check_data(settings: Any, data: Any) -> None:
        """Refuses data that a run with these settings cannot go on with."""

    @abstractmethod
    def __init__(self, settings: Any, data: Any) -> None: ...

    @abstractmethod
    def initialize(self, start: StartingPoint) -> None:
        """Sets the weights of a new run."""

    @abstractmethod
    def enter_phase(self, phase: int, resumed: bool) -> None: ...

    def enter_start(self, start: StartingPoint) -> None:
        """Readies the trained weights that the run starts from to be scored, as step 0."""
        self.enter_phase(0, resumed=False)

    @abstractmethod
    def batch(self, first: int, count: int) -> tuple[np.ndarray, ...]:
        """Samples `first` to `first + count`. Each depends only on the seed and its number, so runs resume exactly."""

    @abstractmethod
    def losses(self, batch: Any) -> tf.Tensor:
        """One loss per sample."""

    @abstractmethod
    def learning_rate(self, step: int, share_done: float) -> float: ...

    @abstractmethod
    def validate(self) -> tuple[dict[str, float], float]:
        """The scores to record, and the figure whose lowest value marks the best weights."""

    def is_worse(self, scores: Mapping[str, float], start: Mapping[str, float]) -> bool:
        """Whether these scores rule the weights out against those of step 0, whatever their figure."""
        return False

    def describe(self, name: str, score: float) -> str:
        return f"{name} {score:.3f}"

    @abstractmethod
    def weights(self, progress: Mapping[str, float]) -> Weights:
        """The network as it stands. `progress` has the samples and minutes so far, for `trained_from`."""
