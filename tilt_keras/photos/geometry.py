"""Where each point of a photo lands when it is turned, and how large the result is.

Coordinates are continuous: x runs right, y runs down, and pixel (0, 0) covers the square from (0, 0) to (1, 1).
"""

import math
from dataclasses import dataclass
from functools import reduce

import numpy as np

# How each EXIF orientation maps the stored axes to the shown ones.
AXES_BY_ORIENTATION = {
    1: ((1, 0), (0, 1)),
    2: ((-1, 0), (0, 1)),
    3: ((-1, 0), (0, -1)),
    4: ((1, 0), (0, -1)),
    5: ((0, 1), (1, 0)),
    6: ((0, -1), (1, 0)),
    7: ((0, -1), (-1, 0)),
    8: ((0, 1), (-1, 0)),
}
# The orientations that are one plain step. The quarter turn is counter-clockwise.
MIRRORED, FLIPPED, QUARTER_TURN = 2, 4, 8
# Far below a pixel on the longest side that a photo has, and far above rounding error.
NEGLIGIBLE_DEG = 1e-9


@dataclass(frozen=True, eq=False)
class Levelling:
    """The size of the turned photo, and the 2×3 affine map from the source to it."""

    width: int
    height: int
    matrix: np.ndarray
    source_size: tuple[int, int]

    @property
    def size(self) -> tuple[int, int]:
        return self.width, self.height

    @property
    def orientation(self) -> int | None:
        """The EXIF orientation that moves the axes in the same way, if they stay parallel to the edges."""
        return _orientation_of(self.matrix[:, :2])

    @property
    def swaps_axes(self) -> bool:
        """Whether the source's rows end up nearer to vertical than to horizontal."""
        return bool(abs(self.matrix[0, 1]) > abs(self.matrix[0, 0]))

    def moved(self, x: float, y: float) -> np.ndarray:
        return self.matrix @ (x, y, 1)

    def inverse(self) -> np.ndarray:
        """The 2×3 map from the turned photo back to the source."""
        return np.linalg.inv(np.vstack([self.matrix, (0, 0, 1)]))[:2]


def levelling(width: int, height: int, turn_deg: float, keep_frame: bool = False, orientation: int = 1) -> Levelling:
    """Turns a picture counter-clockwise about its centre, at scale 1.

    The result is the largest crop with no empty corner, in the aspect ratio that the nearest quarter turn gives, or
    with `keep_frame` the smallest frame that holds everything. For a picture that is stored with an EXIF
    `orientation`, the size and the map's source are the stored ones, and the turn applies to what a viewer shows.
    """
    if min(width, height) < 1:
        raise ValueError(f"a picture of {width} × {height} has no pixels")
    quarters, rest_deg = split_turn(turn_deg)
    axes = np.array(AXES_BY_ORIENTATION[turned_orientation(orientation, quarters)])
    cos, sin = math.cos(math.radians(rest_deg)), math.sin(math.radians(rest_deg))
    frame = np.abs(axes) @ (width, height)
    bounds = cos * frame + abs(sin) * frame[::-1]
    size = np.ceil(bounds) if keep_frame else np.floor(frame * (frame / bounds).min()).clip(1)
    linear = np.array([[cos, sin], [-sin, cos]]) @ axes
    shift = (size - linear @ (width, height)) / 2
    return Levelling(int(size[0]), int(size[1]), np.column_stack([linear, shift]), (width, height))


def rescaled(turn: Levelling, layer_size: tuple[int, int]) -> Levelling:
    """The same turn and crop for a layer that covers the picture at another resolution, such as a gain map."""
    layer_scale = np.divide(layer_size, turn.source_size)
    # Each output axis gets the resolution of the stored axis that it follows most closely.
    size = np.round((layer_scale[::-1] if turn.swaps_axes else layer_scale) * turn.size).clip(1)
    matrix = (size / turn.size)[:, None] * turn.matrix / (*layer_scale, 1)
    return Levelling(int(size[0]), int(size[1]), matrix, layer_size)


def split_turn(turn_deg: float) -> tuple[int, float]:
    """The nearest number of quarter turns, 0 to 3, and the rest, -45° to 45°."""
    if not math.isfinite(turn_deg):
        raise ValueError(f"cannot turn by {turn_deg} degrees")
    wrapped = math.remainder(turn_deg, 360)
    quarters = round(wrapped / 90)
    rest_deg = wrapped - 90 * quarters
    return quarters % 4, rest_deg if abs(rest_deg) > NEGLIGIBLE_DEG else 0.0


def turned_orientation(orientation: int, quarters: int) -> int:
    """The EXIF orientation that shows the same stored pixels turned counter-clockwise by so many quarter turns."""
    return combined_orientation(orientation, *[QUARTER_TURN] * (quarters % 4))


def combined_orientation(*steps: int) -> int:
    """The EXIF orientation that does what these do, one after the other."""
    axes = reduce(lambda done, step: AXES_BY_ORIENTATION[step] @ done, steps, np.eye(2))
    return _orientation_of(axes) or 1


def oriented(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """A view of stored pixels, [height, width, ...], as they are shown."""
    axes = AXES_BY_ORIENTATION[orientation]
    x_step, y_step = map(sum, axes)
    return (pixels if axes[0][0] else pixels.swapaxes(0, 1))[::y_step, ::x_step]


def known_orientation(tag: object) -> int:
    """Viewers show a picture as stored when its orientation is absent or none of the eight."""
    return next((orientation for orientation in AXES_BY_ORIENTATION if orientation == tag), 1)


def _orientation_of(linear: np.ndarray) -> int | None:
    return next((number for number, axes in AXES_BY_ORIENTATION.items() if np.array_equal(linear, axes)), None)
