"""One training sample: a disc of an upright photo, turned, with nothing but its content to tell the angle."""

import cv2
import numpy as np

from tilt_keras.data import degradations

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


def make_sample(photo: np.ndarray, lean_deg: float, tilt_deg: float, size: int, rng: np.random.Generator) -> np.ndarray:
    """[size, size, 3] uint8 with its content at `tilt_deg`, from an RGB photo that is upright but for `lean_deg`.

    No random choice depends on the angle. The turn happens at twice the size, so that shrinking wipes out the
    pattern that interpolation leaves.
    """
    turn = _with_decoy_grid if rng.random() < DECOY_SHARE else turned_disc
    large = turn(photo, lean_deg, tilt_deg, 2 * size, rng)
    large = degradations.before_shrinking(large, rng)
    if rng.random() < 0.5:
        large = cv2.blur(large, (3, 3))  # with the box filter below, close to Pillow's bilinear shrink
    return degradations.after_shrinking(cv2.resize(large, (size, size), interpolation=cv2.INTER_AREA), rng)


def _with_decoy_grid(
    photo: np.ndarray, lean_deg: float, tilt_deg: float, size: int, rng: np.random.Generator
) -> np.ndarray:
    """`turned_disc`, by way of a small JPEG whose pixels and blocks lie at an angle that says nothing of the tilt."""
    grid_deg = 0.0 if rng.random() < DECOYS_ALONG_THE_FRAME else rng.uniform(0, 360)
    sides = size * rng.uniform(0.55, 0.95) * np.array([LARGEST_STRETCH ** rng.uniform(-1, 1), 1])
    small = cv2.resize(turned_disc(photo, lean_deg, tilt_deg - grid_deg, size, rng), sides.astype(int).tolist())
    large = cv2.resize(degradations.saved_as_jpeg(small, rng), (size, size))
    if not grid_deg:
        return large
    matrix = cv2.getRotationMatrix2D(((size - 1) / 2,) * 2, grid_deg, 1)
    return cv2.warpAffine(large, matrix, (size, size), borderMode=cv2.BORDER_REPLICATE)


def turned_disc(photo: np.ndarray, lean_deg: float, tilt_deg: float, size: int, rng: np.random.Generator) -> np.ndarray:
    """A square whose inscribed disc lies wholly inside the photo, at a random place, scale, stretch and pitch."""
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
