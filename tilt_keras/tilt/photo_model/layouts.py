"""Pictures that are level whatever the photo in them shows: screenshots, captions, collages and 360° panoramas."""

import keras
from keras import ops

from tilt_keras.models.int8 import Tensor
from tilt_keras.tilt.photo_model.frame import SIDE, Frame

SEGMENTS = 8
# Levelling crops a thin border away.
RIM = 10
# A row is compared with those that lie this far from it.
NEIGHBOURS = (2, 5)
HIDDEN_UNITS = 12

NARROWEST_PANORAMA = 1.9
SEAM_RATIO, SEAM_NOISE = 1.6, 0.3


class LayoutDetector(keras.layers.Layer):
    """Looks for what a camera does not make: sharp edges exactly along the rows or columns, and flat areas beside them.

    In a photo that is off by a degree, a straight edge spreads over nine rows.
    """

    def __init__(self, name: str = "layout") -> None:
        super().__init__(name=name)
        self.hidden = keras.layers.Dense(HIDDEN_UNITS, "leaky_relu", name="hidden")
        self.rows = keras.layers.Dense(HIDDEN_UNITS, "leaky_relu", name="rows")
        self.judge = keras.layers.Dense(1, name="judge")

    @staticmethod
    def measure(frame: Frame) -> Tensor:
        """[2 · SEGMENTS, rows, 3]: for each piece of each row, and then of each column, the share of it that steps to
        the next one at all, clearly, and strongly."""
        profiles = []
        for plane in (ops.transpose(frame.grey), frame.grey):
            steps = ops.abs(plane[:, RIM + 1 : -RIM] - plane[:, RIM : -RIM - 1])
            pieces = ops.reshape(steps, (SEGMENTS, SIDE // SEGMENTS, -1))
            profiles.append(
                ops.stack([ops.mean(ops.minimum(pieces, top), axis=1) / top for top in (1.0, 8.0, 64.0)], -1)
            )
        return ops.concatenate(profiles)

    def call(self, profiles: Tensor) -> Tensor:
        """[batch] logits. A layout that is mirrored or on its side gets the same."""
        rows, traits = profiles.shape[2] - 2 * NEIGHBOURS[-1], []
        own = profiles[:, :, NEIGHBOURS[-1] : -NEIGHBOURS[-1]]
        for away in NEIGHBOURS:
            before, after = (
                profiles[:, :, start : start + rows] for start in (NEIGHBOURS[-1] - away, NEIGHBOURS[-1] + away)
            )
            traits += [own - ops.maximum(before, after), own - ops.minimum(before, after)]
        pieces = self.hidden(4 * ops.concatenate([own - 0.5, *traits], axis=-1))
        pieces = ops.reshape(pieces, (-1, SEGMENTS, rows, HIDDEN_UNITS))
        whole = self.rows(ops.concatenate([ops.mean(pieces, axis=1), ops.min(pieces, axis=1)], axis=-1))
        whole = ops.reshape(whole, (-1, 2 * rows, HIDDEN_UNITS))
        return self.judge(ops.concatenate([ops.max(whole, axis=1), 4 * ops.mean(whole, axis=1)], axis=-1))[:, 0]


def wraps_around(frame: Frame) -> Tensor:
    """Whether the photo is wide, and its two ends are as alike as neighbouring columns."""
    first, second, last_but_one, last = (frame.grey[:, column] for column in (0, 1, -2, -1))
    neighbours = ops.mean(ops.abs(first - second) + ops.abs(last - last_but_one)) / 2
    meets = ops.mean(ops.abs(first - last)) < SEAM_RATIO * neighbours + SEAM_NOISE
    return ops.logical_and(meets, frame.width >= NARROWEST_PANORAMA)
