"""The work on one photo that a worker process does: measure, decide, and turn it in memory."""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from tilt_keras import angles
from tilt_keras.core.cache import file_version
from tilt_keras.photos.reading import PhotoError, in_turn_if_heavy
from tilt_keras.photos.writing import turn_file
from tilt_keras.tilt.decision import Decision, decide
from tilt_keras.tilt.estimator import TiltEstimator
from tilt_keras.tilt.straightening.options import Options, Outcome


def estimator_for(options: Options) -> TiltEstimator:
    """Loads a model once, however many photos are straightened one by one."""
    return _estimator(options.model, options.model and file_version(options.model), options.fast, options.any_angle)


@lru_cache(maxsize=4)
def _estimator(model: Path | None, model_version: object, fast: bool, any_angle: bool) -> TiltEstimator:
    return TiltEstimator(model, fast=fast, any_angle=any_angle)


class PhotoJob:
    def __init__(self, options: Options) -> None:
        self.options = options
        self.estimator = estimator_for(options)

    def __call__(self, order: tuple[Path, Decision | None]) -> tuple[Outcome, bytes | None]:
        """Takes a file and the user's own decision, if any. Returns the turned file's content, if it was turned."""
        file, overruling = order
        try:
            with in_turn_if_heavy(file):
                return self._straighten(file, overruling)
        except PhotoError as error:
            return Outcome(str(file), error=str(error)), None

    def _straighten(self, file: Path, overruling: Decision | None) -> tuple[Outcome, bytes | None]:
        estimate = self.estimator.predict(file)
        decision = overruling or decide(estimate, self.options.rules)
        turn_deg = round(float(angles.wrap(decision.turn_deg)), 3)
        outcome = Outcome(str(file), estimate.tilt_deg, estimate.confidence, turn_deg, decision.reason)
        if not turn_deg or self.options.dry_run:
            return outcome, None
        turned = turn_file(file, turn_deg, self.options.keep_frame)
        return replace(outcome, left_behind=turned.left_behind), turned.content
