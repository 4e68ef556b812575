"""What a tilt run was asked to do. It is stored with the run, so later releases resume and export it as it was."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tilt_keras.tilt.presets import Preset
from tilt_keras.training.loop import Budget


@dataclass(frozen=True)
class Request:
    """The command line's choices. `data` is an absolute path, a public set's name, or None for built-in scenes."""

    data: str | None
    preset: str
    budget: Budget
    init: str
    seed: int
    source_weights: Mapping[str, float]
    batch_size: int | None = None
    interval: float | None = None
    size: int | None = None
    learning_rate: float | None = None
    measure_leans: bool = False

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Request":
        return cls(**{**record, "budget": Budget(**record["budget"])})


@dataclass(frozen=True)
class Settings:
    """`recipe` is the preset as it stood when the run began, with the request applied. `start` describes
    the first weights."""

    request: Request
    recipe: Preset
    start: Any

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Settings":
        """The inverse of `dataclasses.asdict`."""
        return cls(Request.from_record(record["request"]), Preset.from_record(record["recipe"]), record["start"])
