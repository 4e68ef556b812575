"""From a photo to its tilt."""

import os
import threading
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from tilt_keras import angles
from tilt_keras.angles import BINS
from tilt_keras.core.litert import open_model
from tilt_keras.core.shipped import shipped_file
from tilt_keras.photos.reading import Photo, read_photo
from tilt_keras.tilt.refinement import cautious_confidence, refine
from tilt_keras.tilt.views import Network, all_views, one_view


class LiteRtNetwork:
    """One `.tflite` file, on one thread. Calls from several threads take turns."""

    def __init__(self, file: Path) -> None:
        self._interpreter, self.description = open_model(file, "model", "tilt-keras export")
        pixels = self._interpreter.get_input_details()[0]
        self.size = int(pixels["shape"][1])
        self._input, self._output = pixels["index"], self._interpreter.get_output_details()[0]["index"]
        self._turn = threading.Lock()

    def __call__(self, squares: np.ndarray) -> np.ndarray:
        """[count, size, size, 3] uint8 to [count, 360] probabilities."""
        distributions = np.empty((len(squares), BINS))
        with self._turn:
            for row, square in enumerate(squares):
                self._interpreter.set_tensor(self._input, square[None].astype(np.float32))
                self._interpreter.invoke()
                distributions[row] = self._interpreter.get_tensor(self._output)[0]
        return distributions


# The share of photos near each quarter turn. Around each, the density is a Cauchy bell, whose heavy tail leaves room
# for banking drones and Dutch angles.
QUARTER_SHARES = {0: 0.93, 90: 0.025, -90: 0.025, 180: 0.02}
SCALE_DEG = 8.0


def log_prior(bins: int = angles.BINS) -> np.ndarray:
    """Up to a constant. It is too broad to pull a measurement towards 0: `decision` has the case of a level photo."""
    bells = (
        share / (1 + np.square(angles.offsets_from(quarter, bins) / SCALE_DEG))
        for quarter, share in QUARTER_SHARES.items()
    )
    return np.log(sum(bells))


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
