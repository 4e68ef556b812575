"""The reliability plot and error against coverage. Pillow draws them, because `eval` runs without matplotlib."""

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw, ImageFont

from tilt_keras.evaluation.calibration import COVERAGES, Reliability, surest_errors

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
