"""How far each "upright" photo really leans. Photographers miss level by a degree or so, which is as much as the
network errs, and walls and posts tell the lean to a third of that."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from tilt_keras import angles
from tilt_keras.core.cache import FileIndex, cache_folder, file_key
from tilt_keras.photos.reading import PhotoError, read_photo
from tilt_keras.tilt.data.store import COPY_SHORT_SIDE
from tilt_keras.tilt.surround import scene_mask
from tilt_keras.tilt.verticals import detect_segments, vertical_votes

WORKING_PIXELS = 110_000
LEANS_DEG = np.linspace(-8, 8, 65)
# Student's t with 2 degrees of freedom and a scale of 1°.
LOG_PRIOR = -1.5 * np.log1p(np.square(LEANS_DEG) / 2)


def lean_of(pixels: np.ndarray) -> float:
    """The expected tilt of an RGB photo that was meant to be level. Without clear verticals, it is close to 0."""
    if (scale := (WORKING_PIXELS / pixels[..., 0].size) ** 0.5) < 1:
        pixels = cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    votes = vertical_votes(detect_segments(pixels, scene_mask(pixels)), 0.0, LEANS_DEG)
    return round(float(angles.from_logits(votes + LOG_PRIOR) @ LEANS_DEG), 3)


def measured_leans(files: Sequence[str]) -> list[float]:
    """`lean_of` each of the store's small photos. Each is measured once, and remembered in the cache."""
    index = FileIndex(cache_folder("leans-v1"), "leans", ("lean_deg",), file_key, _measure)
    return [row[0] if row else 0.0 for _, row in index.rows(list(map(Path, files)), "Measuring leans")]


def _measure(_key: str, file: Path) -> tuple[float] | None:
    try:
        return (lean_of(np.asarray(read_photo(file, COPY_SHORT_SIDE))),)
    except PhotoError:
        return None  # it has gone since it was checked, and the sample stream will skip it
