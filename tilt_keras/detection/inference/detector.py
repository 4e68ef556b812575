"""Runs an exported detector with LiteRT."""

import os
import threading
from pathlib import Path

import numpy as np

from tilt_keras.detection.canvas import Canvas, Outputs
from tilt_keras.detection.detections import Detections
from tilt_keras.errors import TiltError
from tilt_keras.inference.model_file import open_model
from tilt_keras.photos.reading import Photo
from tilt_keras.shipped import PACKAGE

MODEL = "detector.tflite"
SHIPPED_FOLDER = PACKAGE.parent / "exports" / "underwater"


class Detector:
    """One `.tflite` file, by default the shipped underwater one, on one thread. Calls from several take turns."""

    def __init__(self, model: str | os.PathLike[str] | None = None) -> None:
        file = Path(model) if model else shipped_file(MODEL)
        interpreter, self.description = open_model(file, "detector model", "roiattn export")
        self.class_names: tuple[str, ...] = tuple(self.description["class_names"])
        self.canvas = Canvas(**self.description["canvas"])
        self._signature = interpreter.get_signature_runner()
        self._turn = threading.Lock()

    def detect(self, photo: Photo, min_score: float = 0.0) -> Detections:
        """For a path, a PIL image or an RGB array. The file itself drops scores below 0.05."""
        found = self.canvas.detect(photo, self._network)
        return found.where(found.scores >= min_score)

    def _network(self, pixels: np.ndarray) -> Outputs:
        with self._turn:
            return self._signature(pixels=pixels)


def shipped_file(name: str) -> Path:
    if not (SHIPPED_FOLDER / name).is_file():
        raise TiltError(
            f"The underwater detector is not part of the installed package. Name exports/underwater/{name} of a "
            "clone of tilt-keras, or a file of your own."
        )
    return SHIPPED_FOLDER / name
