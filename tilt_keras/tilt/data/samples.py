"""Training samples: discs of upright photos or panoramas, turned, with nothing but their content to tell the angle."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from absl import logging

from tilt_keras import angles
from tilt_keras.core.errors import TiltError
from tilt_keras.photos import degradations
from tilt_keras.tilt.data import panoramas

NEAR_LEVEL_SIGMA_DEG = 12.0

SMALLEST_DISC = 0.5
WHOLE_DISC_SHARE = 0.4
LARGEST_STRETCH = 1.18
# Beside the middle of a photo that looks up or down, verticals lean although the camera is level.
CENTRED_SHARE = 0.6
# In inverse radii of the disc. 0.2 is an ordinary wide lens pitched by about 20°.
KEYSTONE_SHARE, LARGEST_KEYSTONE = 0.35, 0.2
# Near its own resolution, a photo shows its pixels and JPEG blocks, and they give the angle away.
FEWEST_PHOTO_PIXELS_PER_INPUT_PIXEL = 1.2
DECOY_SHARE = 0.55
# Users' files have their blocks along the frame. If all decoys did, any other grid would be the photo's own.
DECOYS_ALONG_THE_FRAME = 0.4

GOLDEN_RATIO = (5**0.5 - 1) / 2
MOST_MISSING_IN_A_ROW = 100

# Draws a square of some size, whose disc shows one scene at some tilt.
Disc = Callable[[float, int, np.random.Generator], np.ndarray]


class Batch(NamedTuple):
    """uint8 [count, size, size, 3], tilts from 0 to 360, and whether each is exact."""

    pixels: np.ndarray
    tilts_deg: np.ndarray
    are_exact: np.ndarray


@dataclass(frozen=True)
class TiltMix:
    """`level_share` of the tilts lie near level, as most users' photos do. The rest lie anywhere around the circle."""

    level_share: float = 0.0

    def draw(self, rng: np.random.Generator) -> float:
        """From 0 to 360."""
        if self.level_share and rng.random() < self.level_share:
            return rng.normal(0, NEAR_LEVEL_SIGMA_DEG) % 360
        return rng.uniform(0, 360)

    def log_odds(self) -> np.ndarray:
        """[360]: how much likelier each degree is than among uniform tilts.

        Training adds this to the logits, so the network need not learn it, and favours no angle afterwards.
        """
        bell = np.exp(-0.5 * np.square(angles.offsets_from(0.0) / NEAR_LEVEL_SIGMA_DEG))
        return np.log(1 - self.level_share + self.level_share * bell / bell.mean()).astype(np.float32)


UNIFORM = TiltMix()


def make_sample(disc: Disc, tilt_deg: float, size: int, rng: np.random.Generator) -> np.ndarray:
    """[size, size, 3] uint8 with its content at `tilt_deg`.

    No random choice depends on the angle. The turn happens at twice the size, so that shrinking wipes out the
    pattern that interpolation leaves.
    """
    draw = partial(_with_decoy_grid, disc) if rng.random() < DECOY_SHARE else disc
    large = degradations.before_shrinking(draw(tilt_deg, 2 * size, rng), rng)
    if rng.random() < 0.5:
        large = cv2.blur(large, (3, 3))  # with the box filter below, close to Pillow's bilinear shrink
    return degradations.after_shrinking(cv2.resize(large, (size, size), interpolation=cv2.INTER_AREA), rng)


def _with_decoy_grid(disc: Disc, tilt_deg: float, size: int, rng: np.random.Generator) -> np.ndarray:
    """The disc, by way of a small JPEG whose pixels and blocks lie at an angle that says nothing of the tilt."""
    grid_deg = 0.0 if rng.random() < DECOYS_ALONG_THE_FRAME else rng.uniform(0, 360)
    sides = size * rng.uniform(0.55, 0.95) * np.array([LARGEST_STRETCH ** rng.uniform(-1, 1), 1])
    small = cv2.resize(disc(tilt_deg - grid_deg, size, rng), sides.astype(int).tolist())
    large = cv2.resize(degradations.saved_as_jpeg(small, rng), (size, size))
    if not grid_deg:
        return large
    matrix = cv2.getRotationMatrix2D(((size - 1) / 2,) * 2, grid_deg, 1)
    return cv2.warpAffine(large, matrix, (size, size), borderMode=cv2.BORDER_REPLICATE)


def turned_disc(photo: np.ndarray, lean_deg: float, tilt_deg: float, size: int, rng: np.random.Generator) -> np.ndarray:
    """A square whose inscribed disc lies wholly inside the photo, at a random place, scale, stretch and pitch.

    The photo is upright but for `lean_deg`.
    """
    edge = (size - 1) / size
    to_unit_disc = np.array([[2 / size, 0, -edge], [0, 2 / size, -edge], [0, 0, 1]])
    # This maps the unit disc onto itself, and keeps level lines and the middle vertical, as pitching a camera does.
    pitch = rng.uniform(-LARGEST_KEYSTONE, LARGEST_KEYSTONE) if rng.random() < KEYSTONE_SHARE else 0.0
    keystone = np.array([[np.sqrt(1 - pitch**2), 0, 0], [0, 1, pitch], [0, pitch, 1]])
    placement = _placement(np.array(photo.shape[1::-1], np.float64), lean_deg, size, rng)
    matrix = placement @ keystone @ _turn(tilt_deg) @ to_unit_disc
    interpolation = cv2.INTER_CUBIC if rng.random() < 0.1 else cv2.INTER_LINEAR
    warp, matrix = (cv2.warpPerspective, matrix) if pitch else (cv2.warpAffine, matrix[:2])
    return warp(
        photo, matrix, (size, size), flags=interpolation | cv2.WARP_INVERSE_MAP, borderMode=cv2.BORDER_REPLICATE
    )


def _placement(sides: np.ndarray, lean_deg: float, size: int, rng: np.random.Generator) -> np.ndarray:
    """From the unit disc to an ellipse in the photo. Stretching along the scene's own axes keeps level lines level."""
    axes = _turn(-lean_deg)[:2, :2] * (LARGEST_STRETCH ** rng.uniform(-1, 1), 1.0)
    axes *= np.min(sides / np.linalg.norm(axes, axis=1)) / 2
    if rng.random() > WHOLE_DISC_SHARE:
        smallest_radius = FEWEST_PHOTO_PIXELS_PER_INPUT_PIXEL * size / 4
        axes *= rng.uniform(np.clip(smallest_radius / np.linalg.norm(axes, axis=0).min(), SMALLEST_DISC, 1), 1)
    reach = np.linalg.norm(axes, axis=1)
    across, down = rng.beta(2, 2, size=2)
    centre = reach + np.array([0.5 if rng.random() < CENTRED_SHARE else across, down]) * (sides - 2 * reach) - 0.5
    return np.vstack([np.column_stack([axes * (rng.choice((-1, 1)), 1), centre]), (0, 0, 1)])


def _turn(angle_deg: float) -> np.ndarray:
    """From a place in a picture whose content was turned counter-clockwise, to where it was before."""
    cos, sin = np.cos(np.radians(angle_deg)), np.sin(np.radians(angle_deg))
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


@dataclass(frozen=True)
class TiltSamples:
    """An endless stream of turned samples from upright JPEG files and spheres, each drawn in proportion to its weight.

    `leans_deg` has each photo's own small tilt, and is empty if they count as level.
    """

    files: Sequence[str]
    cumulative_shares: np.ndarray
    seed: int
    leans_deg: Sequence[float] = ()
    mix: TiltMix = UNIFORM

    @classmethod
    def of(
        cls,
        files: Sequence[str],
        weights: Sequence[float],
        seed: int,
        leans_deg: Sequence[float] = (),
        mix: TiltMix = UNIFORM,
    ) -> "TiltSamples":
        return cls(files, np.cumsum(weights) / np.sum(weights), seed, leans_deg, mix)

    def batch(self, first: int, count: int, size: int) -> Batch:
        """Samples `first` to `first + count`."""
        batch = Batch(np.empty((count, size, size, 3), np.uint8), np.empty(count, np.float32), np.empty(count, bool))
        for row, number in enumerate(range(first, first + count)):
            rng = np.random.default_rng((self.seed, number))
            # Steps of the golden ratio visit all photos evenly, and mix the folders in every batch, with no state.
            place = (number + self.seed * 7919) * GOLDEN_RATIO % 1
            disc, batch.are_exact[row] = self._disc(int(np.searchsorted(self.cumulative_shares[:-1], place, "right")))
            batch.tilts_deg[row] = self.mix.draw(rng)
            batch.pixels[row] = make_sample(disc, float(batch.tilts_deg[row]), size, rng)
        return batch

    def _disc(self, index: int) -> tuple[Disc, bool]:
        """That photo's, or the next one's if it has gone since the run began, and whether its tilt is exact."""
        for place in ((index + ahead) % len(self.files) for ahead in range(MOST_MISSING_IN_A_ROW)):
            file = self.files[place]
            with contextlib.suppress(OSError, cv2.error):
                if file.endswith(panoramas.SPHERE_SUFFIX):
                    return panoramas.views_of(file), True
                pixels = cv2.imdecode(np.frombuffer(Path(file).read_bytes(), np.uint8), cv2.IMREAD_COLOR_RGB)
                if pixels is not None:
                    return partial(turned_disc, pixels, self.leans_deg[place] if self.leans_deg else 0.0), False
            logging.log_first_n(logging.WARNING, "Skipping %s: it was moved or changed during the run.", 10, file)
        raise TiltError(f"{file} and the photos before it have gone. The same command resumes the run.")
