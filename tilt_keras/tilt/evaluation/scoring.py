"""Runs an estimator over cases, and sums up its errors and how well its confidence foretells them."""

import io
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from tilt_keras import angles
from tilt_keras.angles import CONFIDENCE_RADIUS_DEG
from tilt_keras.core.errors import TiltError
from tilt_keras.photos.reading import PhotoError
from tilt_keras.tilt.estimator import TiltEstimator
from tilt_keras.tilt.evaluation.cases import Case

THRESHOLDS_DEG = (1, 2, 5, 10)


def error_scores(errors_deg: np.ndarray, interval_deg: float | None = None) -> dict[str, float]:
    """Mean and median error, and the share (0 to 1) within each threshold and the interval I."""
    limits = sorted({*THRESHOLDS_DEG, *([] if interval_deg is None else [interval_deg])})
    shares = {f"within_{limit:g}": float(np.mean(errors_deg <= limit)) for limit in limits}
    return {"mean_deg": float(np.mean(errors_deg)), "median_deg": float(np.median(errors_deg))} | shares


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


SCALE = 0.75
QUALITY = 70
RESAVE = f"resized to {SCALE:.0%} and saved as JPEG at quality {QUALITY}"


def resaved(picture: Image.Image) -> Image.Image:
    small = picture.resize([max(1, round(side * SCALE)) for side in picture.size], Image.Resampling.LANCZOS)
    small.save(file := io.BytesIO(), "JPEG", quality=QUALITY)
    return Image.open(file)


@dataclass(frozen=True)
class Answer:
    """`resaved_tilt_deg` is the answer to the leak probe's copy of the picture."""

    case: Case
    tilt_deg: float
    confidence: float
    resaved_tilt_deg: float

    @property
    def error_deg(self) -> float:
        return float(angles.angle_error(self.tilt_deg, self.case.tilt_deg))


@dataclass(frozen=True)
class Evaluation:
    """`failures` gives the reason for each file that could not be read."""

    answers: list[Answer]
    failures: dict[Path, str]

    @property
    def errors_deg(self) -> np.ndarray:
        return np.array([answer.error_deg for answer in self.answers])

    @property
    def confidences(self) -> np.ndarray:
        return np.array([answer.confidence for answer in self.answers])

    def summary(self) -> dict[str, Any]:
        tilts = [answer.case.tilt_deg for answer in self.answers]
        return {
            "pictures": len(self.answers),
            "unreadable": len(self.failures),
            "model": error_scores(self.errors_deg),
            "resaved": error_scores(angles.angle_error([answer.resaved_tilt_deg for answer in self.answers], tilts)),
            "always_0": error_scores(angles.angle_error(tilts, 0)),
            "calibration_error": Reliability.of(self.confidences, self.errors_deg).error,
        }

    def worst(self, count: int) -> list[Answer]:
        """The largest errors, with no photo twice."""
        by_file = {answer.case.file: answer for answer in sorted(self.answers, key=lambda answer: answer.error_deg)}
        return sorted(by_file.values(), key=lambda answer: -answer.error_deg)[:count]


def evaluate(estimator: TiltEstimator, cases: Iterable[Case]) -> Evaluation:
    answers, failures = [], {}
    for case in cases:
        try:
            picture = case.picture()
            estimate, again = estimator.predict(picture), estimator.predict(resaved(picture))
        except PhotoError as error:
            failures[case.file] = str(error)
        else:
            answers.append(Answer(case, estimate.tilt_deg, estimate.confidence, again.tilt_deg))
    if not answers:
        first = next((f" {file}: {reason}" for file, reason in failures.items()), "")
        raise TiltError(f"There is no readable photo to score.{first}")
    return Evaluation(answers, failures)
