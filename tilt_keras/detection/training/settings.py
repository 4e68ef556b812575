"""What a detector run was asked to do. It is stored with the run, so later releases resume it as it was."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tilt_keras.detection.detector import Canvas
from tilt_keras.detection.presets import Preset
from tilt_keras.training.loop import Budget


@dataclass(frozen=True)
class Request:
    """The command line's choices, with None for those left to the preset. With no `data`, it is built-in scenes."""

    data: str | None = None
    validation: str | None = None
    preset: str = "compact"
    minutes: float | None = None
    steps: int | None = None
    epochs: int | None = None
    init: str = "imagenet"
    seed: int = 0
    variant: str | None = None
    memory_slots: int | None = None
    depth: int | None = None
    size: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None


@dataclass(frozen=True)
class Settings:
    """The request, as the preset and the data stood when the run began. `start` describes the first weights."""

    request: Request
    recipe: Preset
    budget: Budget
    class_names: tuple[str, ...]
    canvas: Canvas
    start: Any

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Settings":
        """The inverse of `dataclasses.asdict`."""
        return cls(
            Request(**record["request"]),
            Preset.from_record(record["recipe"]),
            Budget(**record["budget"]),
            tuple(record["class_names"]),
            Canvas(**record["canvas"]),
            record["start"],
        )
