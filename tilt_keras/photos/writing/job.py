"""What every format's writer is given, and the steps that several of them take."""

import io
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from PIL import Image

from tilt_keras.photos.geometry import Levelling, levelling
from tilt_keras.photos.reading import PhotoError
from tilt_keras.photos.warping import image_levelling

PATCH = 128
PATCHES_PER_SIDE = 4
# A second generation needs more bits than the first to look the same.
HEADROOM = 1.2


@dataclass(frozen=True)
class Job:
    """One file to turn, as bytes and opened. Writers add to `left_behind` what they cannot carry over."""

    content: bytes
    image: Image.Image
    turn_deg: float
    keep_frame: bool
    exact_quarters: int | None  # 0 to 3 if the turn is nothing but quarter turns
    left_behind: list[str] = field(default_factory=list)

    def decoded_levelling(self) -> Levelling:
        """Decodes the picture, and gives the map from the pixels as Pillow delivers them."""
        return image_levelling(self.image, self.turn_deg, self.keep_frame)

    def stored_levelling(self, size: tuple[int, int], orientation: int = 1) -> Levelling:
        return levelling(*size, self.turn_deg, self.keep_frame, orientation)


def check_sides(turn: Levelling, longest: int, format_name: str) -> None:
    if max(turn.size) > longest:
        raise PhotoError(f"the whole frame would be {turn.width} × {turn.height}, and {format_name} stops at {longest}")


def saved(image: Image.Image, format_name: str, **options: Any) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, format_name, **options)
    return buffer.getvalue()


def matching_quality(
    pixels: np.ndarray, bytes_per_pixel: float, qualities: Sequence[int], coded_size: Callable[[np.ndarray, int], int]
) -> int:
    """The lowest of the rising `qualities` that spends a little more on a pixel than the source did, or the highest.

    Trials run on a mosaic of patches from all over the picture, so that their cost does not grow with its size.
    """
    mosaic = np.ascontiguousarray(pixels[np.ix_(_sampled(pixels.shape[0]), _sampled(pixels.shape[1]))])
    budget = HEADROOM * bytes_per_pixel * mosaic.shape[0] * mosaic.shape[1]
    return qualities[bisect_left(qualities, budget, hi=len(qualities) - 1, key=lambda one: coded_size(mosaic, one))]


def _sampled(length: int) -> np.ndarray:
    if length <= PATCH * PATCHES_PER_SIDE:
        return np.arange(length)
    centres = (np.arange(PATCHES_PER_SIDE) + 0.5) * length / PATCHES_PER_SIDE
    return (centres.astype(int)[:, None] + np.arange(PATCH) - PATCH // 2).ravel()
