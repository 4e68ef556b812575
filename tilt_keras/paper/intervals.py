"""Confidence intervals over validation photos."""

from dataclasses import dataclass

import numpy as np

RESAMPLES = 2000
LEVEL = 0.95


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
