"""The figures of a finished comparison, as results.json stores them."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from tilt_keras.paper.intervals import Interval
from tilt_keras.paper.plan import ROWS, Plan, Row


@dataclass(frozen=True)
class Score:
    """One run, or its lead over another. `accuracy` is the percentage within I."""

    accuracy: Interval
    error_deg: Interval


@dataclass(frozen=True)
class Cost:
    parameters: int
    multiply_adds: int
    latency_ms: float


@dataclass(frozen=True)
class Findings:
    """`scores` and `gains` have a list by seed for each preset. A gain is over the row's baseline, photo by photo."""

    plan: Plan
    photos: int
    turns: int
    scores: dict[str, list[Score]]
    gains: dict[str, list[Score]]
    costs: dict[str, Cost]
    timed_on: str

    @classmethod
    def of(
        cls, plan: Plan, errors: Mapping[str, list[np.ndarray]], costs: dict[str, Cost], timed_on: str
    ) -> "Findings":
        """`errors` has, for each preset and seed, the angle errors [photos, turns] on the same pictures."""

        def figures(preset: str) -> np.ndarray:
            return np.array([(100.0 * (seed <= plan.interval), seed) for seed in errors[preset]])

        def scores(seeds: np.ndarray) -> list[Score]:
            return [Score(*map(Interval.of, seed)) for seed in seeds]

        def gain(row: Row) -> list[Score]:
            return scores(figures(row.preset) - figures(row.baseline))

        photos, turns = errors[ROWS[0].preset][0].shape
        by_preset = {row.preset: scores(figures(row.preset)) for row in ROWS}
        gains = {row.preset: gain(row) for row in ROWS if row.baseline}
        return cls(plan, photos, turns, by_preset, gains, costs, timed_on)
