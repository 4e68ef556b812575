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


def make_sample(photo: np.ndarray, tilt_deg: float, size: int, rng: np.random.Generator) -> np.ndarray:
    """[size, size, 3] uint8 from an upright RGB photo, with its content turned by `tilt_deg`.

    No random choice depends on the angle. The turn happens at twice the size, so that shrinking wipes out the
    pattern that interpolation leaves.
    """
    turn = _with_decoy_grid if rng.random() < DECOY_SHARE else turned_disc
    large = turn(photo, tilt_deg, 2 * size, rng)
    large = degradations.before_shrinking(large, rng)
    if rng.random() < 0.5:
        large = cv2.blur(large, (3, 3))  # with the box filter below, close to Pillow's bilinear shrink
    return degradations.after_shrinking(cv2.resize(large, (size, size), interpolation=cv2.INTER_AREA), rng)


def _with_decoy_grid(photo: np.ndarray, tilt_deg: float, size: int, rng: np.random.Generator) -> np.ndarray:
    """`turned_disc`, by way of a small JPEG whose pixels and blocks lie at an angle that says nothing of the tilt."""
    grid_deg = 0.0 if rng.random() < DECOYS_ALONG_THE_FRAME else rng.uniform(0, 360)
    sides = size * rng.uniform(0.55, 0.95) * np.array([LARGEST_STRETCH ** rng.uniform(-1, 1), 1])
    small = cv2.resize(turned_disc(photo, tilt_deg - grid_deg, size, rng), sides.astype(int).tolist())
    large = cv2.resize(degradations.saved_as_jpeg(small, rng), (size, size))
    if not grid_deg:
        return large
    matrix = cv2.getRotationMatrix2D(((size - 1) / 2,) * 2, grid_deg, 1)
    return cv2.warpAffine(large, matrix, (size, size), borderMode=cv2.BORDER_REPLICATE)


def turned_disc(photo: np.ndarray, tilt_deg: float, size: int, rng: np.random.Generator) -> np.ndarray:
    """A square whose inscribed disc lies wholly inside the photo, at a random place, scale, stretch and pitch."""
    cos, sin = np.cos(np.radians(tilt_deg)), np.sin(np.radians(tilt_deg))
    edge = (size - 1) / size
    to_unit_disc = np.array([[2 / size, 0, -edge], [0, 2 / size, -edge], [0, 0, 1]])
    turn = np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
    # This maps the unit disc onto itself, and keeps level lines and the middle vertical, as pitching a camera does.
    lean = rng.uniform(-LARGEST_KEYSTONE, LARGEST_KEYSTONE) if rng.random() < KEYSTONE_SHARE else 0.0
    keystone = np.array([[np.sqrt(1 - lean**2), 0, 0], [0, 1, lean], [0, lean, 1]])
    matrix = _placement(np.array(photo.shape[1::-1], np.float64), size, rng) @ keystone @ turn @ to_unit_disc
    interpolation = cv2.INTER_CUBIC if rng.random() < 0.1 else cv2.INTER_LINEAR
    warp, matrix = (cv2.warpPerspective, matrix) if lean else (cv2.warpAffine, matrix[:2])
    return warp(
        photo, matrix, (size, size), flags=interpolation | cv2.WARP_INVERSE_MAP, borderMode=cv2.BORDER_REPLICATE
    )


def _placement(sides: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """From the unit disc to an ellipse in the photo. Stretching along the photo's own axes keeps level lines level."""
    radii = np.array([LARGEST_STRETCH ** rng.uniform(-1, 1), 1.0])
    radii *= np.min(sides / radii) / 2
    if rng.random() > WHOLE_DISC_SHARE:
        smallest_radius = FEWEST_PHOTO_PIXELS_PER_INPUT_PIXEL * size / 4
        radii *= rng.uniform(np.clip(smallest_radius / radii.min(), SMALLEST_DISC, 1), 1)
    across, down = rng.beta(2, 2, size=2)
    centre = radii + np.array([0.5 if rng.random() < CENTRED_SHARE else across, down]) * (sides - 2 * radii) - 0.5
    return np.array([[radii[0] * rng.choice((-1, 1)), 0, centre[0]], [0, radii[1], centre[1]], [0, 0, 1]])
