"""Runs an estimator over cases and sums up its errors."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tilt_keras import angles
from tilt_keras.errors import TiltError
from tilt_keras.evaluation.calibration import Reliability
from tilt_keras.evaluation.cases import Case
from tilt_keras.evaluation.leak_probe import resaved
from tilt_keras.inference.estimator import TiltEstimator
from tilt_keras.photos.reading import PhotoError
from tilt_keras.scores import error_scores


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
