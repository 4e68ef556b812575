"""The angle convention, and everything that follows from it.

`tilt_deg` is how far a picture's content is turned counter-clockwise from level, in (-180, 180]. A distribution is
an array whose last axis goes once around the circle from 0. The network's has 360 entries, where entry k is the
probability of a tilt of k degrees. A refined one has more.

Functions that take `xp` are also part of `tilt_photo.tflite`. For that, `xp` is `keras.ops` in the place of NumPy.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

BINS = 360
CONVENTION = "tilt_deg is counter-clockwise from level; output k is the probability of a tilt of k degrees"

CONFIDENCE_RADIUS_DEG = 2.0
PEAK_RADIUS_DEG = 4.0
PEAK_STEPS = 3
SMALLEST_PROBABILITY = 1e-12


def wrap(angle_deg: ArrayLike, xp: Any = np) -> np.ndarray:
    """The same direction, in (-180, 180]."""
    wrapped = 180 - (180 - _floats(angle_deg, xp)) % 360
    return xp.where(wrapped == -180, 180.0, wrapped)


def angle_error(first_deg: ArrayLike, second_deg: ArrayLike) -> np.ndarray:
    """The shorter way round between two angles, from 0 to 180."""
    return np.abs(wrap(np.subtract(first_deg, second_deg)))


def nearest_quarter(angle_deg: ArrayLike, xp: Any = np) -> np.ndarray:
    """0, 90, 180 or -90."""
    return wrap(90 * xp.round(xp.divide(angle_deg, 90)), xp)


def offsets_from(angle_deg: ArrayLike, bins: int = BINS, xp: Any = np) -> np.ndarray:
    """[…, bins]: the signed distance from each angle to every entry of a distribution."""
    return wrap(_entries_deg(bins, xp) - _floats(angle_deg, xp)[..., None], xp)


def mass_within(distribution: np.ndarray, angle_deg: ArrayLike, radius_deg: float, xp: Any = np) -> np.ndarray:
    """The probability of a tilt within `radius_deg` of the angle, with each entry spread over its own width."""
    return xp.sum(distribution * window(offsets_from(angle_deg, distribution.shape[-1], xp), radius_deg, xp), axis=-1)


def decode(distribution: np.ndarray, xp: Any = np) -> tuple[np.ndarray, np.ndarray]:
    """The tilt, and the probability that it is right to within 2°.

    The tilt is the weighted mean around the heaviest peak, so that a second peak half a turn away does not pull it.
    """
    bins = distribution.shape[-1]
    reach = round(CONFIDENCE_RADIUS_DEG * bins / 360)
    ring = xp.concatenate([distribution[..., -reach:], distribution, distribution[..., :reach]], axis=-1)
    nearby = sum(ring[..., start : start + bins] for start in range(2 * reach, -1, -1))
    # Keras's argmax converts to an op that TFLite lacks.
    tilt = xp.min(xp.where(nearby == xp.max(nearby, axis=-1, keepdims=True), _entries_deg(bins, xp), 360.0), axis=-1)
    for _ in range(PEAK_STEPS):
        offsets = offsets_from(tilt, bins, xp)
        weights = distribution * window(offsets, PEAK_RADIUS_DEG, xp)
        tilt = tilt + xp.sum(weights * offsets, axis=-1) / xp.sum(weights, axis=-1)
    return wrap(tilt, xp), xp.minimum(mass_within(distribution, tilt, CONFIDENCE_RADIUS_DEG, xp), 1.0)


def from_logits(logits: np.ndarray) -> np.ndarray:
    """Softmax over the last axis."""
    weights = np.exp(logits - np.max(logits, axis=-1, keepdims=True), dtype=np.float64)
    return weights / np.sum(weights, axis=-1, keepdims=True)


def log_of(distribution: np.ndarray, xp: Any = np) -> np.ndarray:
    return xp.log(xp.maximum(distribution, SMALLEST_PROBABILITY))


def window(offsets: np.ndarray, radius_deg: float, xp: Any = np) -> np.ndarray:
    """The share of each entry that lies within the radius, for the result of `offsets_from`."""
    return xp.clip((radius_deg - xp.abs(offsets)) * (offsets.shape[-1] / 360) + 0.5, 0, 1)


def _entries_deg(bins: int, xp: Any) -> np.ndarray:
    return _floats(np.arange(bins) * (360 / bins), xp)


def _floats(values: Any, xp: Any) -> np.ndarray:
    return np.asarray(values, np.float64) if xp is np else xp.cast(values, "float32")
