"""One photo's straightening: what a user can set, the work that a worker process does, and what comes back."""

from dataclasses import asdict, dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from tilt_keras import angles
from tilt_keras.core.cache import file_version
from tilt_keras.photos.finding import is_raw
from tilt_keras.photos.reading import PhotoError, in_turn_if_heavy
from tilt_keras.photos.writing import reason_to_leave_whole, turn_file
from tilt_keras.tilt.decision import Decision, Rules, decide
from tilt_keras.tilt.estimator import TiltEstimator
from tilt_keras.tilt.straightening.edits import CROPPED, has_crop_inside


@dataclass(frozen=True)
class Options:
    """See `TiltEstimator` for the first three. `keep_frame` keeps the whole picture instead of cropping it.

    With `sidecars`, suffixes such as ".xmp", the turn goes into those files and no pixels are written. The user's own
    sidecars change only with `update_sidecars`.
    """

    model: Path | None = None
    fast: bool = False
    any_angle: bool = False
    rules: Rules = field(default_factory=Rules)
    keep_frame: bool = False
    changed_only: bool = False
    dry_run: bool = False
    sidecars: tuple[str, ...] = ()
    update_sidecars: bool = False


@dataclass(frozen=True)
class Outcome:
    """One photo's line of output.

    Attributes:
        turned_deg: The turn applied, counter-clockwise. 0 for a photo left alone.
        output: The file written, if one was.
        left_behind: What the output could not carry. The untouched original is then at `original`.
        companions: The files written beside `output`: the photo's sidecars and its video.
        done_before: An earlier run had written this output.
    """

    file: str
    tilt_deg: float = 0.0
    confidence: float = 0.0
    turned_deg: float = 0.0
    reason: str = ""
    output: str | None = None
    left_behind: tuple[str, ...] = ()
    original: str | None = None
    companions: tuple[str, ...] = ()
    done_before: bool = False
    error: str | None = None

    def record(self) -> dict[str, Any]:
        """The fields that `--json` prints."""
        if self.error:
            return {"file": self.file, "error": self.error}
        return {name: value for name, value in asdict(self).items() if name != "error"}

    def sentence(self, dry_run: bool = False) -> str:
        """What was done, and why."""
        if self.error:
            return self.error
        direction = "counter-clockwise" if self.turned_deg > 0 else "clockwise"
        turn = f"{'would turn' if dry_run else 'turned'} {abs(self.turned_deg):g}° {direction}"
        text = f"{turn if self.turned_deg else 'left alone'}, {self.reason}"
        text += f" (tilt {self.tilt_deg:+.1f}°, confidence {self.confidence:.2f})"
        if self.output and (saved := Path(self.output)).name != Path(self.file).name:
            text += f"; saved as {saved.name}" + ", because its name was taken" * self.file.endswith(saved.suffix)
        if self.companions:
            text += f"; with {', '.join(Path(file).name for file in self.companions)}"
        if self.original:
            lost = " and ".join(self.left_behind)
            text += (
                f"; the {lost} could not be carried over, so the original is beside it as {Path(self.original).name}"
            )
        return text + "; done in an earlier run" * self.done_before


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
            if is_raw(file) and file.is_file() and not self.options.sidecars:  # it is copied, whatever its tilt
                return Outcome(str(file), reason=f"not measured: {error}"), None
            return Outcome(str(file), error=str(error)), None

    def _straighten(self, file: Path, overruling: Decision | None) -> tuple[Outcome, bytes | None]:
        estimate = self.estimator.predict(file)
        decision = overruling or decide(estimate.advice, self.options.rules)
        if (self.options.sidecars or not overruling) and has_crop_inside(file):
            decision = Decision(0.0, f"{CROPPED} in its own XMP")
        turn_deg = round(float(angles.wrap(decision.turn_deg)), 3)
        outcome = Outcome(str(file), estimate.tilt_deg, estimate.confidence, turn_deg, decision.reason)
        if self.options.sidecars:
            return outcome, None
        is_asked_for = bool(overruling) or self.options.rules.eager
        if turn_deg and (reason := reason_to_leave_whole(file, turn_deg, is_asked_for)):
            return replace(outcome, turned_deg=0.0, reason=reason), None
        if not turn_deg or self.options.dry_run:
            return outcome, None
        turned = turn_file(file, turn_deg, self.options.keep_frame)
        return replace(outcome, left_behind=turned.left_behind), turned.content
