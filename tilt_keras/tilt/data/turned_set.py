"""Upright photos at seeded angles, for scoring."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import Image

from tilt_keras.core.errors import TiltError
from tilt_keras.photos.reading import PhotoError, read_photo
from tilt_keras.tilt.views import centre_square

BATCH = 16


def seeded_tilts(photos: int, turns: int, seed: int = 0) -> np.ndarray:
    """[photos, turns] angles, uniform around the circle."""
    return np.random.default_rng(seed).uniform(-180, 180, (photos, turns))


@dataclass(frozen=True)
class TurnedSet:
    files: Sequence[str]
    tilts: np.ndarray

    @classmethod
    def of(cls, files: Sequence[str], samples: int, turns: int) -> "TurnedSet":
        """About `samples` pictures: an even spread of the photos at `turns` angles each, or at more if they are few."""
        count = min(len(files), max(1, samples // turns))
        chosen = [files[index] for index in np.linspace(0, len(files) - 1, count).round().astype(int)]
        return cls(chosen, seeded_tilts(count, max(turns, samples // count)))

    def batches(self, size: int) -> Iterator[np.ndarray]:
        """uint8 [up to 16, size, size, 3], in the order of `tilts.ravel()`."""
        photos = (_read(file, 3 * size) for file in self.files)
        squares = (
            centre_square(photo, size, tilt) for photo, row in zip(photos, self.tilts, strict=True) for tilt in row
        )
        while batch := list(islice(squares, BATCH)):
            yield np.stack(batch)


def _read(file: str, short_side: int) -> Image.Image:
    try:
        return read_photo(Path(file), short_side)
    except PhotoError as error:
        raise TiltError(f"The validation photo {file} has changed: {error}. Run the same command again.") from error
