"""Evidence from a horizon: one straight step from light to dark that crosses most of the picture."""

from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np

LONG_SIDE = 320
STEP_PIXELS = 4
FAINTEST_STEP = 8.0
TOLERANCE_PIXELS = 3.0
COARSE_SLOPES_DEG = np.arange(-7.5, 8)
FINE_SLOPES_DEG = np.linspace(-0.7, 0.7, 15)
SHORTEST = 0.5

# Below the first share of its length in view, a line is no horizon. From the second on, it counts in full.
COVERAGE_RAMP = (0.25, 0.65)
FULL_ODDS = 100.0
ERROR_DEG = 0.5


@dataclass(frozen=True)
class Horizon:
    """`coverage` is the share of the line, from one side of the picture to the other, along which the step is seen."""

    tilt_deg: float
    coverage: float


def find_horizon(pixels: np.ndarray, scene: np.ndarray, rough_deg: float) -> Horizon | None:
    """The direction, within 8° of the rough tilt, along which the picture's steps from light to dark line up best.

    Plain, distant hills and haze lie in layers, and a line through the strongest steps would cross from one to the
    next. So all steps set the direction, and the strongest ones only say how much of a horizon there is.
    """
    blue, inside = _levelled(pixels, scene, rough_deg)
    # Sky is lighter than land in the blue channel above all.
    kernel = np.concatenate([np.arange(1, STEP_PIXELS + 1), [0], -np.arange(STEP_PIXELS, 0, -1)])[:, None]
    steps = cv2.filter2D(blue, cv2.CV_32F, kernel / kernel.clip(0).sum()) * inside
    columns = np.flatnonzero(steps.max(axis=0) >= FAINTEST_STEP)
    if len(columns) < COVERAGE_RAMP[0] * SHORTEST * LONG_SIDE:
        return None
    coarse = max(COARSE_SLOPES_DEG, key=partial(_sharpness, steps))
    slope_deg = max(coarse + FINE_SLOPES_DEG, key=partial(_sharpness, steps))

    rise = np.tan(np.radians(slope_deg)) * np.arange(len(inside))
    heights = np.sort(steps.argmax(axis=0)[columns] + rise[columns])
    crowds = np.searchsorted(heights, heights + 2 * TOLERANCE_PIXELS) - np.arange(len(heights))
    rows = (heights[crowds.argmax()] + TOLERANCE_PIXELS - rise).round().clip(0, len(inside) - 1).astype(int)
    crossing = inside[rows, np.arange(len(inside))].sum()
    return Horizon(rough_deg + float(slope_deg), float(min(crowds.max() / max(crossing, SHORTEST * LONG_SIDE), 1)))


def horizon_votes(horizon: Horizon, rough_deg: float, offsets_deg: np.ndarray) -> np.ndarray:
    """The log-likelihood of each tilt `rough_deg + offsets_deg`. It is bounded: the line may be a shore or a roof."""
    odds = FULL_ODDS ** np.interp(horizon.coverage, COVERAGE_RAMP, (0, 1)) - 1
    return np.log1p(odds * np.exp(-0.5 * np.square((rough_deg + offsets_deg - horizon.tilt_deg) / ERROR_DEG)))


def _levelled(pixels: np.ndarray, scene: np.ndarray, rough_deg: float) -> tuple[np.ndarray, np.ndarray]:
    """The blue channel and the mask, shrunk and turned level on a canvas that holds all of them."""
    size = np.maximum(1, np.round(np.array(scene.shape[::-1]) * LONG_SIDE / max(scene.shape))).astype(int)
    side = int(np.hypot(*size)) + 2
    matrix = cv2.getRotationMatrix2D(((size - 1) / 2).tolist(), -rough_deg, 1)
    matrix[:, 2] += (side - size) / 2
    blue, inside = (
        cv2.warpAffine(cv2.resize(plane, size.tolist(), interpolation=cv2.INTER_AREA), matrix, (side, side))
        for plane in (np.ascontiguousarray(pixels[..., 2]), scene * 255)
    )
    return blue, cv2.erode((inside == 255).astype(np.uint8), np.ones((2 * STEP_PIXELS + 3, 3), np.uint8))


def _sharpness(steps: np.ndarray, slope_deg: float) -> float:
    """How much the steps reinforce each other when summed along lines of this slope."""
    slope = np.tan(np.radians(slope_deg))
    sheared = cv2.warpAffine(steps, np.array([[1, 0, 0], [slope, 1, -slope * len(steps) / 2]]), steps.shape)
    return float(np.square(sheared.sum(axis=1).clip(0)).sum())
