"""The angle convention, and everything that follows from it.

`tilt_deg` is how far a picture's content is turned counter-clockwise from level, in (-180, 180]. A distribution is
an array whose last axis goes once around the circle from 0. The network's has 360 entries, where entry k is the
probability of a tilt of k degrees. A refined one has more.
"""

import numpy as np
from numpy.typing import ArrayLike

BINS = 360
CONVENTION = "tilt_deg is counter-clockwise from level; output k is the probability of a tilt of k degrees"

CONFIDENCE_RADIUS_DEG = 2.0
PEAK_RADIUS_DEG = 4.0
PEAK_STEPS = 3
SMALLEST_PROBABILITY = 1e-12


def wrap(angle_deg: ArrayLike) -> np.ndarray:
    """The same direction, in (-180, 180]."""
    wrapped = 180 - (180 - np.asarray(angle_deg, np.float64)) % 360
    return np.where(wrapped == -180, 180.0, wrapped)


def angle_error(first_deg: ArrayLike, second_deg: ArrayLike) -> np.ndarray:
    """The shorter way round between two angles, from 0 to 180."""
    return np.abs(wrap(np.subtract(first_deg, second_deg)))


def nearest_quarter(angle_deg: ArrayLike) -> np.ndarray:
    """0, 90, 180 or -90."""
    return wrap(90 * np.round(np.divide(angle_deg, 90)))


def offsets_from(angle_deg: ArrayLike, bins: int = BINS) -> np.ndarray:
    """[…, bins]: the signed distance from each angle to every entry of a distribution."""
    return wrap(np.arange(bins) * (360 / bins) - np.asarray(angle_deg)[..., None])


def mass_within(distribution: np.ndarray, angle_deg: ArrayLike, radius_deg: float) -> np.ndarray:
    """The probability of a tilt within `radius_deg` of the angle, with each entry spread over its own width."""
    return np.sum(distribution * window(offsets_from(angle_deg, distribution.shape[-1]), radius_deg), axis=-1)


def decode(distribution: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The tilt, and the probability that it is right to within 2°.

    The tilt is the weighted mean around the heaviest peak, so that a second peak half a turn away does not pull it.
    """
    bins = distribution.shape[-1]
    reach = round(CONFIDENCE_RADIUS_DEG * bins / 360)
    nearby = sum(np.roll(distribution, shift, axis=-1) for shift in range(-reach, reach + 1))
    tilt = np.argmax(nearby, axis=-1) * (360 / bins)
    for _ in range(PEAK_STEPS):
        offsets = offsets_from(tilt, bins)
        weights = distribution * window(offsets, PEAK_RADIUS_DEG)
        tilt = tilt + np.sum(weights * offsets, axis=-1) / np.sum(weights, axis=-1)
    return wrap(tilt), np.minimum(mass_within(distribution, tilt, CONFIDENCE_RADIUS_DEG), 1.0)


def from_logits(logits: np.ndarray) -> np.ndarray:
    """Softmax over the last axis."""
    weights = np.exp(logits - np.max(logits, axis=-1, keepdims=True), dtype=np.float64)
    return weights / np.sum(weights, axis=-1, keepdims=True)


def log_of(distribution: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(distribution, SMALLEST_PROBABILITY))


def undo_view(distribution: np.ndarray, quarter_turns: int, mirrored: bool) -> np.ndarray:
    """A photo's distribution, from that of a view which was mirrored and then turned counter-clockwise."""
    unturned = np.roll(distribution, -90 * quarter_turns, axis=-1)
    return np.roll(unturned[..., ::-1], 1, axis=-1) if mirrored else unturned


def window(offsets: np.ndarray, radius_deg: float) -> np.ndarray:
    """The share of each entry that lies within the radius, for the result of `offsets_from`."""
    return np.clip((radius_deg - np.abs(offsets)) * (offsets.shape[-1] / 360) + 0.5, 0, 1)
