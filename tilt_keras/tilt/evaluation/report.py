"""An evaluation for people: a table, a sheet of the worst answers, and plots of the confidence.

Pillow draws the plots, because `eval` runs without matplotlib.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw, ImageFont, ImageOps

from tilt_keras.tilt.evaluation.scoring import COVERAGES, RESAVE, Answer, Reliability, surest_errors

ROWS = ("model", "resaved", "always_0")
LEFT_OUT = {"training_photos_left_out": "photos that the model learned from", "unlisted": "photos that the table omits"}


def as_text(summary: Mapping[str, Any]) -> str:
    method = "one pass" if summary["fast"] else "all views and geometry"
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


CELL, CAPTION, COLUMNS, GAP = 220, 38, 6, 6
TRUE_COLOUR, ANSWER_COLOUR = "#00e0ff", "#ff8c00"
NAME_LENGTH = 32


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


# Drawn at twice the size and shrunk, for smooth lines.
SIDE, MARGIN, TICKS = 720, 140, 5
BLUE, ORANGE, GREY, GRID = "#1f77b4", "#d95f02", "#777777", "#e4e4e4"


def draw_confidence(confidences: np.ndarray, errors_deg: np.ndarray) -> Image.Image:
    picture = Image.new("RGB", (2 * SIDE + 3 * MARGIN, SIDE + 2 * MARGIN), "white")
    reliability = Reliability.of(confidences, errors_deg)
    title = f"Share within 2° (calibration error {reliability.error:.3f})"
    left = _Panel(picture, MARGIN, title, "Confidence. Dots grow with their number of answers")
    left.line([0, 1], [0, 1], GREY)
    radii = 5 + 25 * np.sqrt(reliability.counts / reliability.counts.sum())
    left.line(reliability.confidences, reliability.hit_rates, BLUE, radii)

    right = _Panel(
        picture, SIDE + 2 * MARGIN, "Share of wrong answers", "Coverage: the most confident share of answers"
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
        return self.left + x * SIDE, MARGIN + (1 - y) * SIDE
