"""Evidence from straight edges: the scene's verticals all point at one vanishing point, and its direction is the tilt.

Verticals converge when the camera looks up or down, so their mean lean misleads. The vote is over both the tilt and
the vanishing point's inverse distance, and the distance is then summed out.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from tilt_keras import angles

SHORTEST_PIXELS = 14
MOST_SEGMENTS = 200
LARGEST_LEAN_DEG = 25.0
# In inverse half-diagonals. 0.6 is a wide lens pitched by about 40°. They crowd around 0, as cameras' pitches do.
INVERSE_DISTANCES = 0.6 * np.sinh(np.linspace(-2, 2, 61, dtype=np.float32)) / np.float32(np.sinh(2))

# A true vertical's error: what builders and lenses add, and what a short segment's pixels do.
SCENE_ERROR_DEG = 0.4
PIXEL_ERROR_DEG = 25.0
# How much likelier a segment is at 1° of error if it is a true vertical than if it is clutter, and how far one
# segment counts as independent evidence.
INLIER_ODDS = 6.0
VOTE_WEIGHT = 0.7
SUPPORT_WIDTH = 3.5
# Many scenes have no true verticals, and a few edges always agree by chance. Votes below this count for little.
DOUBT = 10.0


@dataclass(frozen=True)
class Segments:
    """Lines as `lean_deg`, counter-clockwise from the picture's vertical, through `middles`: x right and y up from the
    picture's centre, in half-diagonals."""

    lean_deg: np.ndarray
    middles: np.ndarray
    length_pixels: np.ndarray


def detect_segments(pixels: np.ndarray, scene: np.ndarray) -> Segments:
    """The straight edges of an RGB picture whose middles lie on the `scene` mask."""
    found = cv2.createLineSegmentDetector(cv2.LSD_REFINE_STD).detect(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY))[0]
    ends = np.zeros((0, 2, 2), np.float32) if found is None else found.reshape(-1, 2, 2)
    sides = np.array(scene.shape[::-1])
    middles, (right, down) = ends.mean(axis=1), (ends[:, 1] - ends[:, 0]).T
    lengths = np.hypot(right, down)
    columns, rows = middles.round().clip(0, sides - 1).astype(int).T
    kept = (lengths >= SHORTEST_PIXELS) & (scene[rows, columns] == 1)
    centred = (middles - (sides - 1) / 2) * (1, -1) / (np.hypot(*sides) / 2)
    return Segments(np.degrees(np.arctan2(right, down))[kept], centred[kept], lengths[kept])


def vertical_votes(segments: Segments, rough_deg: float, offsets_deg: np.ndarray) -> np.ndarray:
    """The log-likelihood of each tilt `rough_deg + offsets_deg`, up to a constant."""
    lean = angles.wrap(2 * (segments.lean_deg - rough_deg)) / 2  # a line has no head or tail
    upright = np.flatnonzero(np.abs(lean) <= LARGEST_LEAN_DEG)
    chosen = upright[np.argsort(-segments.length_pixels[upright])[:MOST_SEGMENTS]]
    lean, (x, y), lengths = lean[chosen], segments.middles[chosen].T, segments.length_pixels[chosen]

    # A line that passes `aside` to the right of the centre meets a vanishing point at inverse distance k if the tilt
    # is its lean minus asin(k · aside).
    direction = np.radians(lean + rough_deg)
    aside = x * np.cos(direction) + y * np.sin(direction)
    implied = lean - np.degrees(np.arcsin(INVERSE_DISTANCES[:, None] * aside))  # [distances, segments]

    errors = np.hypot(SCENE_ERROR_DEG, PIXEL_ERROR_DEG / lengths).astype(np.float32)
    misses = (offsets_deg.astype(np.float32)[:, None, None] - implied.astype(np.float32)) / errors
    support = np.log1p(INLIER_ODDS / errors / np.square(1 + np.square(misses) / 3))  # Student's t with 3 degrees
    # What a segment that leans any way adds on average does not count.
    by_chance = np.log1p(INLIER_ODDS / errors) * errors * (SUPPORT_WIDTH / (2 * LARGEST_LEAN_DEG))
    votes = VOTE_WEIGHT * (support - by_chance) @ np.sqrt(lengths / 40).astype(np.float32)  # [offsets, distances]
    return np.logaddexp(np.logaddexp.reduce(votes.astype(np.float64), axis=1), DOUBT)
