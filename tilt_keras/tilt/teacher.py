"""The model that `train --teacher` distils from."""

from pathlib import Path

import numpy as np
import tensorflow as tf

from tilt_keras import angles
from tilt_keras.core.arguments import weights_file_of
from tilt_keras.core.shipped import SHIPPED_TILT_MODELS
from tilt_keras.models.weights import TiltWeights
from tilt_keras.tilt.estimator import LiteRtNetwork, model_file


class Teacher:
    """Weights run in the training step's own graph, and so on a GPU. A `.tflite` runs on the CPU, and fastest there."""

    def __init__(self, name: str) -> None:
        if name in SHIPPED_TILT_MODELS or Path(name).suffix.lower() == ".tflite":
            file = LiteRtNetwork(model_file(name))
            self.size, self.trained_from = file.size, file.description.get("trained_from", {})

            def logits(pixels: np.ndarray) -> np.ndarray:
                return angles.log_of(file(pixels)).astype(np.float32)

            self._logits = lambda pixels: tf.numpy_function(logits, [pixels], tf.float32, stateful=False)
        else:
            weights = TiltWeights.load(weights_file_of(Path(name)))
            self.size, self.trained_from, self._logits = weights.size, weights.trained_from, weights.network()

    def __call__(self, pixels: tf.Tensor) -> tf.Tensor:
        """[batch, 360] logits for the student's own samples, resized to the teacher's input."""
        resized = tf.image.resize(pixels, (self.size,) * 2, antialias=pixels.shape[1] > self.size)
        return tf.stop_gradient(tf.ensure_shape(self._logits(resized), (pixels.shape[0], angles.BINS)))
