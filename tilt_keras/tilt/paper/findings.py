"""What is compared and on what budget, and the figures that come of it, as results.json stores them."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from tilt_keras.tilt.task import TiltRequest
from tilt_keras.training.runs import Budget

BATCH_SIZE = 16
PAPER_SIZE = 224

RESAMPLES = 2000
LEVEL = 0.95


@dataclass(frozen=True)
class Row:
    """A row with a `baseline` is that preset with attention added. The pairs that `repeat` run on every seed."""

    preset: str
    title: str
    baseline: str = ""
    repeat: bool = False


ROWS = (
    Row("mobilenet", "MobileNetV3", repeat=True),
    Row("paper", "SA-MobileNet", baseline="mobilenet", repeat=True),
    Row("resnet50", "ResNet-50"),
    Row("mobilenet-regression", "MobileNetV3, regression"),
    Row("paper-regression", "SA-MobileNet, regression", baseline="mobilenet-regression"),
    Row("default-no-attention", "Our default, no attention", repeat=True),
    Row("default", "Our default", baseline="default-no-attention", repeat=True),
)


@dataclass(frozen=True)
class Plan:
    """Every row sees the same `samples`, in the same order and the same batches."""

    data: str | None
    samples: int
    size: int
    interval: float
    seeds: int
    pictures: int
    source_weights: Mapping[str, float]
    batch_size: int = BATCH_SIZE

    @property
    def steps(self) -> int:
        return -(-self.samples // self.batch_size)

    def runs(self) -> list[tuple[Row, int]]:
        """Each row and seed. The first seed's come first, so that a table is whole as early as can be."""
        return [(row, seed) for seed in range(self.seeds) for row in ROWS if seed == 0 or row.repeat]

    def request(self, row: Row, seed: int) -> TiltRequest:
        shared = {name: getattr(self, name) for name in ("data", "source_weights", "batch_size", "interval", "size")}
        return TiltRequest(preset=row.preset, budget=Budget(steps=self.steps), seed=seed, **shared)


def run_name(preset: str, seed: int) -> str:
    return f"{preset}-seed-{seed}"


@dataclass(frozen=True)
class Interval:
    mean: float
    low: float
    high: float

    @classmethod
    def of(cls, values: np.ndarray) -> "Interval":
        """From [photos, turns]. The bootstrap draws whole photos, since one photo's turns fail together."""
        by_photo, rng = values.mean(axis=1), np.random.default_rng(0)
        means = [rng.choice(by_photo, len(by_photo)).mean() for _ in range(RESAMPLES)]
        return cls(float(by_photo.mean()), *np.quantile(means, [(1 - LEVEL) / 2, (1 + LEVEL) / 2]).tolist())

    def text(self, form: str) -> str:
        return f"{self.mean:{form}} ({self.low:{form}} to {self.high:{form}})"


def shared_sign(differences: list[Interval]) -> int:
    """1 or -1 if every interval lies on that side of 0, and otherwise 0."""
    return all(interval.low > 0 for interval in differences) - all(interval.high < 0 for interval in differences)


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
