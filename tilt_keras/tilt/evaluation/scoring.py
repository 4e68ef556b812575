"""Runs an estimator over cases, and reports its errors: a table, a sheet of the worst, and plots of the confidence.

Pillow draws the plots, because `eval` runs without matplotlib.
"""

import io
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw, ImageFont, ImageOps

from tilt_keras import angles
from tilt_keras.core.errors import TiltError
from tilt_keras.photos.reading import PhotoError
from tilt_keras.tilt.estimator import TiltEstimator
from tilt_keras.tilt.evaluation.cases import Case

THRESHOLDS_DEG = (1, 2, 5, 10)

CONFIDENCE_BINS = 10
COVERAGES = np.linspace(0.05, 1, 20)

RESAVE_SCALE, RESAVE_QUALITY = 0.75, 70
RESAVE = f"resized to {RESAVE_SCALE:.0%} and saved as JPEG at quality {RESAVE_QUALITY}"

ROWS = ("model", "resaved", "always_0")
LEFT_OUT = {"training_photos_left_out": "photos that the model learned from", "unlisted": "photos that the table omits"}

CELL, CAPTION, COLUMNS, GAP = 220, 38, 6, 6
TRUE_COLOUR, ANSWER_COLOUR = "#00e0ff", "#ff8c00"
NAME_LENGTH = 32

# Drawn at twice the size and shrunk, for smooth lines.
PLOT_SIDE, MARGIN, TICKS = 720, 140, 5
BLUE, ORANGE, GREY, GRID = "#1f77b4", "#d95f02", "#777777", "#e4e4e4"


def error_scores(errors_deg: np.ndarray, interval_deg: float | None = None) -> dict[str, float]:
    """Mean and median error, and the share (0 to 1) within each threshold and the interval I."""
    limits = sorted({*THRESHOLDS_DEG, *([] if interval_deg is None else [interval_deg])})
    shares = {f"within_{limit:g}": float(np.mean(errors_deg <= limit)) for limit in limits}
    return {"mean_deg": float(np.mean(errors_deg)), "median_deg": float(np.median(errors_deg))} | shares


@dataclass(frozen=True)
class Reliability:
    """For each tenth of the confidence scale that has answers: their number, mean confidence and share within 2°."""

    counts: np.ndarray
    confidences: np.ndarray
    hit_rates: np.ndarray

    @classmethod
    def of(cls, confidences: np.ndarray, errors_deg: np.ndarray) -> "Reliability":
        tenths = np.minimum(confidences * CONFIDENCE_BINS, CONFIDENCE_BINS - 1).astype(int)
        _, bins, counts = np.unique(tenths, return_inverse=True, return_counts=True)
        hits = errors_deg <= angles.CONFIDENCE_RADIUS_DEG
        return cls(counts, np.bincount(bins, confidences) / counts, np.bincount(bins, hits) / counts)

    @property
    def error(self) -> float:
        """The expected calibration error. A perfect confidence scores about 1 / √answers by chance."""
        return float(np.average(np.abs(self.confidences - self.hit_rates), weights=self.counts))


def surest_errors(confidences: np.ndarray, errors_deg: np.ndarray) -> list[np.ndarray]:
    """For each of `COVERAGES`, the errors of that share of the answers, the most confident first."""
    ranked = errors_deg[np.argsort(-confidences, kind="stable")]
    return [ranked[: max(1, round(coverage * len(ranked)))] for coverage in COVERAGES]


def resaved(picture: Image.Image) -> Image.Image:
    small = picture.resize([max(1, round(side * RESAVE_SCALE)) for side in picture.size], Image.Resampling.LANCZOS)
    small.save(file := io.BytesIO(), "JPEG", quality=RESAVE_QUALITY)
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


def as_text(summary: Mapping[str, Any]) -> str:
    method = "one pass" if summary["fast"] else "the whole estimator"
    titles = (
        name.removesuffix("_deg").replace("_", " ") + "°" * name.startswith("within") for name in summary["model"]
    )
    lines = [
        f"{summary['pictures']} pictures, {method}, {'any angle' if summary['any_angle'] else 'default prior'}",
        " " * 8 + "".join(f"{title:>12}" for title in titles),
    ]
    for row in ROWS:
        cells = (f"{value:.2f}°" if name.endswith("_deg") else f"{value:.1%}" for name, value in summary[row].items())
        lines.append(f"{row.replace('_', ' '):8}" + "".join(f"{cell:>12}" for cell in cells))
    change = 100 * (summary["resaved"]["within_10"] - summary["model"]["within_10"])
    lines += [
        f"Leak probe: {change:+.1f} points within 10° when {RESAVE}",
        f"Calibration error: {summary['calibration_error']:.3f}. Reliability plot: {summary['confidence_plot']}",
        f"Worst cases: {summary['sheet']}",
    ]
    lines += [f"Left out: {count} {what}." for name, what in LEFT_OUT.items() if (count := summary.get(name))]
    return "\n".join(lines)


def draw_sheet(answers: Sequence[Answer]) -> Image.Image:
    """Each picture with two needles: the true way up, and the model's."""
    rows = -(-len(answers) // COLUMNS)
    sheet = Image.new("RGB", (COLUMNS * (CELL + GAP) + GAP, rows * (CELL + CAPTION) + CAPTION), "#202020")
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(13)
    draw.text((GAP, 10), "True way up", TRUE_COLOUR, font)
    draw.text((GAP + 100, 10), "The model's answer", ANSWER_COLOUR, font)
    for index, answer in enumerate(answers):
        left, top = GAP + index % COLUMNS * (CELL + GAP), CAPTION + index // COLUMNS * (CELL + CAPTION)
        sheet.paste(ImageOps.pad(answer.case.picture(), (CELL, CELL), color="#202020"), (left, top))
        centre = np.array([left, top]) + CELL / 2
        for tilt_deg, colour in ((answer.case.tilt_deg, TRUE_COLOUR), (answer.tilt_deg, ANSWER_COLOUR)):
            tip = centre - 0.42 * CELL * np.array([np.sin(np.radians(tilt_deg)), np.cos(np.radians(tilt_deg))])
            draw.line([*centre, *tip], colour, width=3)
            draw.circle(tip.tolist(), 5, colour)
        name = (answer.case.name or f"{answer.case.file.parent.name}/{answer.case.file.name}")[-NAME_LENGTH:]
        caption = f"off by {answer.error_deg:.1f}°, confidence {answer.confidence:.2f}\n{ascii(name)[1:-1]}"
        draw.text((left, top + CELL + 2), caption, "white", font)
    return sheet


def draw_confidence(confidences: np.ndarray, errors_deg: np.ndarray) -> Image.Image:
    picture = Image.new("RGB", (2 * PLOT_SIDE + 3 * MARGIN, PLOT_SIDE + 2 * MARGIN), "white")
    reliability = Reliability.of(confidences, errors_deg)
    title = f"Share within 2° (calibration error {reliability.error:.3f})"
    left = _Panel(picture, MARGIN, title, "Confidence. Dots grow with their number of answers")
    left.line([0, 1], [0, 1], GREY)
    radii = 5 + 25 * np.sqrt(reliability.counts / reliability.counts.sum())
    left.line(reliability.confidences, reliability.hit_rates, BLUE, radii)

    right = _Panel(
        picture, PLOT_SIDE + 2 * MARGIN, "Share of wrong answers", "Coverage: the most confident share of answers"
    )
    for number, (limit, colour) in enumerate(((2, BLUE), (10, ORANGE))):
        right.line(COVERAGES, [np.mean(kept > limit) for kept in surest_errors(confidences, errors_deg)], colour)
        right.label(0.05, 0.93 - 0.07 * number, f"Off by over {limit}°", "lm", colour)
    return picture.reduce(2)


class _Panel:
    """Square axes from 0 to 1."""

    def __init__(self, picture: Image.Image, left: int, title: str, caption: str) -> None:
        self.draw, self.left, self.font = ImageDraw.Draw(picture), left, ImageFont.load_default(28)
        for tick in np.linspace(0, 1, TICKS + 1):
            self.line([tick, tick], [0, 1], GRID)
            self.line([0, 1], [tick, tick], GRID)
            self.label(tick, -0.02, f"{tick:.1f}", "ma")
            self.label(-0.03, tick, f"{tick:.1f}", "rm")
        self.label(0.5, 1.05, title, "md")
        self.label(0.5, -0.09, caption, "ma")

    def line(self, x: ArrayLike, y: ArrayLike, colour: str, radii: ArrayLike = ()) -> None:
        points = [self._at(*point) for point in np.column_stack([x, y])]
        self.draw.line(points, colour, width=4, joint="curve")
        for point, radius in zip(points, np.asarray(radii), strict=False):
            self.draw.circle(point, radius, colour)

    def label(self, x: float, y: float, text: str, anchor: str, colour: str = "black") -> None:
        self.draw.text(self._at(x, y), text, colour, self.font, anchor)

    def _at(self, x: float, y: float) -> tuple[float, float]:
        return self.left + x * PLOT_SIDE, MARGIN + (1 - y) * PLOT_SIDE
