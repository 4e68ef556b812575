"""What a user can set for a straightening job, and what comes back for each photo."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from tilt_keras.tilt.decision import Rules


@dataclass(frozen=True)
class Options:
    """See `TiltEstimator` for the first three. `keep_frame` keeps the whole picture instead of cropping it."""

    model: Path | None = None
    fast: bool = False
    any_angle: bool = False
    rules: Rules = field(default_factory=Rules)
    keep_frame: bool = False
    changed_only: bool = False
    dry_run: bool = False


@dataclass(frozen=True)
class Outcome:
    """One photo's line of output.

    Attributes:
        turned_deg: The turn applied, counter-clockwise. 0 for a photo left alone.
        output: The file written, if one was.
        left_behind: What the output could not carry. The untouched original is then at `original`.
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
        if self.output and Path(self.output).name != Path(self.file).name:
            text += f"; saved as {Path(self.output).name}, because its name was taken"
        if self.original:
            lost = " and ".join(self.left_behind)
            text += (
                f"; the {lost} could not be carried over, so the original is beside it as {Path(self.original).name}"
            )
        return text + "; done in an earlier run" * self.done_before
