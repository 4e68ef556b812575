"""Runs an exported tilt model with LiteRT."""

import threading
from pathlib import Path

import numpy as np

from tilt_keras.angles import BINS
from tilt_keras.inference.model_file import open_model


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
