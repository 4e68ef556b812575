"""From a photo to its tilt."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from tilt_keras import angles
from tilt_keras.inference.litert_network import LiteRtNetwork
from tilt_keras.inference.prior import log_prior
from tilt_keras.inference.refinement import cautious_confidence, refine
from tilt_keras.inference.views import Network, all_views, one_view
from tilt_keras.photos.reading import Photo, read_photo
from tilt_keras.shipped import shipped_file

SHORT_SIDE = 600
# The views see much the same pixels, so they are worth little more than one, but their average errs less than one does.
VIEWS_WORTH = 1.1


@dataclass(frozen=True)
class Estimate:
    """
    Attributes:
        tilt_deg: How far the content is turned counter-clockwise from level, in (-180, 180].
        confidence: The estimated probability that `tilt_deg` is right to within 2°.
        distribution: The probability of each tilt, in equal steps from 0 around the circle.
    """

    tilt_deg: float
    confidence: float
    distribution: np.ndarray = field(repr=False, compare=False)

    @classmethod
    def of(cls, distribution: np.ndarray) -> "Estimate":
        tilt_deg, confidence = angles.decode(distribution)
        # The second rounding undoes the wrap's floating-point dust, and adding 0 turns -0.0 into 0.0.
        return cls(round(float(angles.wrap(tilt_deg.round(2))), 2) + 0.0, round(float(confidence), 3), distribution)


class TiltEstimator:
    """Measures photos with an exported model, without TensorFlow.

    Args:
        model: A `.tflite` file from `tilt-keras export`. The default is the shipped one.
        fast: One pass of the network, as on a phone. Otherwise fourteen views, refined by lines and the horizon.
        any_angle: Expect all angles equally, instead of photos that are mostly near level.
    """

    def __init__(
        self, model: str | os.PathLike[str] | Network | None = None, *, fast: bool = False, any_angle: bool = False
    ) -> None:
        model = shipped_file("tilt_int8.tflite") if model is None else model
        self.network = LiteRtNetwork(Path(model)) if isinstance(model, str | os.PathLike) else model
        self.fast = fast
        self._log_prior = np.zeros(angles.BINS) if any_angle else log_prior()

    def predict(self, photo: Photo) -> Estimate:
        """Takes a path, a PIL image or an RGB array. Raises `PhotoError` if it cannot be read."""
        image = read_photo(photo, SHORT_SIDE)
        if self.fast:
            return Estimate.of(angles.from_logits(one_view(self.network, image) + self._log_prior))
        evidence = all_views(self.network, image, self._log_prior)
        distribution = angles.from_logits(VIEWS_WORTH * evidence + self._log_prior)
        refined = Estimate.of(refine(image, distribution))
        confidence = cautious_confidence(refined.tilt_deg, refined.distribution, distribution)
        return replace(refined, confidence=round(confidence, 3))
