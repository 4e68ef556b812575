"""Whether a confidence means what it says: the probability that the answer is within 2°."""

from dataclasses import dataclass

import numpy as np

from tilt_keras.angles import CONFIDENCE_RADIUS_DEG

BINS = 10
COVERAGES = np.linspace(0.05, 1, 20)


@dataclass(frozen=True)
class Reliability:
    """For each tenth of the confidence scale that has answers: their number, mean confidence and share within 2°."""

    counts: np.ndarray
    confidences: np.ndarray
    hit_rates: np.ndarray

    @classmethod
    def of(cls, confidences: np.ndarray, errors_deg: np.ndarray) -> "Reliability":
        tenths = np.minimum(confidences * BINS, BINS - 1).astype(int)
        _, bins, counts = np.unique(tenths, return_inverse=True, return_counts=True)
        hits = errors_deg <= CONFIDENCE_RADIUS_DEG
        return cls(counts, np.bincount(bins, confidences) / counts, np.bincount(bins, hits) / counts)

    @property
    def error(self) -> float:
        """The expected calibration error. A perfect confidence scores about 1 / √answers by chance."""
        return float(np.average(np.abs(self.confidences - self.hit_rates), weights=self.counts))


def surest_errors(confidences: np.ndarray, errors_deg: np.ndarray) -> list[np.ndarray]:
    """For each of `COVERAGES`, the errors of that share of the answers, the most confident first."""
    ranked = errors_deg[np.argsort(-confidences, kind="stable")]
    return [ranked[: max(1, round(coverage * len(ranked)))] for coverage in COVERAGES]
