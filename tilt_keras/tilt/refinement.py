"""The network says which way is up, to a degree or two. Geometry sharpens that peak, and leaves the rest alone."""

import cv2
import numpy as np
from PIL import Image

from tilt_keras import angles
from tilt_keras.tilt.horizon import find_horizon, horizon_votes
from tilt_keras.tilt.surround import scene_mask
from tilt_keras.tilt.verticals import detect_segments, vertical_votes

WORKING_PIXELS = 800 * 600
LARGEST_ZOOM = 2.0
FINE_BINS = 3600
REACH_DEG = 8.0
DISTRUST = 0.7
CAUTION = 1.5
# Above the first value, confidences are squeezed so that 1 becomes the second.
SURE, SUREST = 0.65, 0.92


def refine(image: Image.Image, distribution: np.ndarray) -> np.ndarray:
    """A distribution in tenths of a degree, from the network's and the picture's verticals and horizon.

    Probability only moves within 8° of the peak: lines cannot tell up from down, or a wall from a leaning ladder.
    """
    rough_deg = float(angles.decode(distribution)[0])
    offsets = angles.offsets_from(rough_deg, FINE_BINS)
    near = np.abs(offsets) <= REACH_DEG

    pixels = _at_working_size(image)
    scene = scene_mask(pixels)
    votes = vertical_votes(detect_segments(pixels, scene), rough_deg, offsets[near])
    if horizon := find_horizon(pixels, scene, rough_deg):
        votes += horizon_votes(horizon, rough_deg, offsets[near])
    return reweigh(distribution, near, votes)


def reweigh(distribution: np.ndarray, near: np.ndarray, votes: np.ndarray) -> np.ndarray:
    """The distribution in finer steps, with the entries that `near` marks multiplied by exp(votes) and rescaled."""
    places = np.arange(FINE_BINS) * (angles.BINS / FINE_BINS)
    log_fine = np.interp(places, np.arange(angles.BINS), angles.log_of(distribution), period=angles.BINS)
    fine = angles.from_logits(log_fine)
    # Where the network sees no scene to level, as in a portrait or a meal, lines are often a box's or a sleeve's.
    distrust = DISTRUST * (1 - angles.decode(distribution)[1]) ** 2
    voted = fine[near].sum() * angles.from_logits(log_fine[near] + votes)
    fine[near] = distrust * fine[near] + (1 - distrust) * voted
    return fine


def cautious_confidence(tilt_deg: float, refined: np.ndarray, distribution: np.ndarray) -> float:
    """The probability that a refined tilt is within 2°, given the network's `distribution` too.

    Lines agree sharply even on things that stand crooked. So the less sure the network is of the scene, the more its
    own opinion of the answer counts. And where all agree, a whole scene may still slope, as a hillside does.
    """
    by_lines, by_network = (
        angles.mass_within(belief, tilt_deg, angles.CONFIDENCE_RADIUS_DEG) for belief in (refined, distribution)
    )
    doubt = CAUTION * (1 - angles.decode(distribution)[1])
    confidence = np.interp(doubt, (0, 1), (by_lines, by_network))
    return float(np.interp(confidence, (0, SURE, 1), (0, SURE, SUREST)))


def _at_working_size(image: Image.Image) -> np.ndarray:
    scale = min(LARGEST_ZOOM, (WORKING_PIXELS / (image.width * image.height)) ** 0.5)
    size = [max(1, round(side * scale)) for side in image.size]
    return cv2.resize(np.asarray(image), size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC)
