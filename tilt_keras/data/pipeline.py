"""The tf.data pipeline. A batch depends only on the seed and its place in the stream, so a run resumes exactly."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import tensorflow as tf
from absl import logging

from tilt_keras.data.samples import make_sample
from tilt_keras.data.tilt_mix import UNIFORM, TiltMix
from tilt_keras.errors import TiltError

GOLDEN_RATIO = (5**0.5 - 1) / 2
MOST_MISSING_IN_A_ROW = 100


@dataclass(frozen=True)
class SampleStream:
    """An endless stream of turned samples from upright JPEG files, each drawn in proportion to its weight.

    `leans_deg` has each photo's own small tilt, and is empty if they count as level.
    """

    files: Sequence[str]
    cumulative_shares: np.ndarray
    seed: int
    leans_deg: Sequence[float] = ()
    mix: TiltMix = UNIFORM

    @classmethod
    def of(
        cls,
        files: Sequence[str],
        weights: Sequence[float],
        seed: int,
        leans_deg: Sequence[float] = (),
        mix: TiltMix = UNIFORM,
    ) -> "SampleStream":
        return cls(files, np.cumsum(weights) / np.sum(weights), seed, leans_deg, mix)

    def batch(self, first: int, count: int, size: int) -> tuple[np.ndarray, np.ndarray]:
        """Samples `first` to `first + count`: uint8 pixels [count, size, size, 3] and their tilts, 0 to 360."""
        pixels, tilts = np.empty((count, size, size, 3), np.uint8), np.empty(count, np.float32)
        for row, number in enumerate(range(first, first + count)):
            rng = np.random.default_rng((self.seed, number))
            # Steps of the golden ratio visit all photos evenly, and mix the folders in every batch, with no state.
            place = (number + self.seed * 7919) * GOLDEN_RATIO % 1
            photo, lean_deg = self._photo(int(np.searchsorted(self.cumulative_shares[:-1], place, side="right")))
            tilts[row] = self.mix.draw(rng)
            pixels[row] = make_sample(photo, lean_deg, float(tilts[row]), size, rng)
        return pixels, tilts

    def dataset(self, first: int, count: int, stride: int, size: int) -> tf.data.Dataset:
        """Batches of `count` samples that start at `first`, `first + stride`, and so on."""

        def load(start: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            pixels, tilts = tf.numpy_function(
                lambda start: self.batch(int(start), count, size), [start], (tf.uint8, tf.float32), stateful=False
            )
            return tf.ensure_shape(pixels, (count, size, size, 3)), tf.ensure_shape(tilts, (count,))

        return tf.data.Dataset.counter(first, stride).map(load, num_parallel_calls=tf.data.AUTOTUNE).prefetch(2)

    def _photo(self, index: int) -> tuple[np.ndarray, float]:
        """That photo and its lean, or the next one's if it has gone since the run began."""
        for place in ((index + ahead) % len(self.files) for ahead in range(MOST_MISSING_IN_A_ROW)):
            file = self.files[place]
            with contextlib.suppress(OSError, cv2.error):
                pixels = cv2.imdecode(np.frombuffer(Path(file).read_bytes(), np.uint8), cv2.IMREAD_COLOR_RGB)
                if pixels is not None:
                    return pixels, self.leans_deg[place] if self.leans_deg else 0.0
            logging.log_first_n(logging.WARNING, "Skipping %s: it was moved or changed during the run.", 10, file)
        raise TiltError(f"{file} and the photos before it have gone. The same command resumes the run.")
