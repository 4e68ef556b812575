"""The one number that is baked into a file so that its confidence means what it says."""

import numpy as np

from tilt_keras import angles

# A regression head's bell has a fixed width, and may have to widen a long way.
COARSE = np.geomspace(0.125, 1024, 53)
# Factors that reach the coarse neighbours in steps of 1%. A step of 6% moves the mean confidence by over a point.
FINE = np.geomspace(COARSE[0] / COARSE[1], COARSE[1] / COARSE[0], 35)


def fit_temperature(logits: np.ndarray, tilts_deg: np.ndarray) -> float:
    """The divisor of the logits under which the confidence best predicts which answers are within 2°."""
    answers = angles.decode(angles.from_logits(logits))[0]
    hits = angles.angle_error(answers, tilts_deg) <= angles.CONFIDENCE_RADIUS_DEG
    near = angles.window(angles.offsets_from(answers), angles.CONFIDENCE_RADIUS_DEG)

    def surprise(temperature: float) -> float:
        confidences = np.sum(angles.from_logits(logits / temperature) * near, axis=-1)
        # The floor keeps one sure miss, such as a mislabelled photo, from flattening every answer.
        return float(-np.mean(np.log(np.where(hits, confidences, 1 - confidences).clip(0) + 0.01)))

    return float(min(FINE * min(COARSE, key=surprise), key=surprise))
