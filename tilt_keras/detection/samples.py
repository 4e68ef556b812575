"""The stream of training samples. Each depends only on the seed and its number, so a run resumes exactly."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from tilt_keras.core.errors import TiltError
from tilt_keras.detection.detections import areas_of
from tilt_keras.detection.detector import PADDING, Canvas
from tilt_keras.detection.labels.annotations import LabelledImage
from tilt_keras.models.int8 import Tensor
from tilt_keras.photos.degradations import after_shrinking
from tilt_keras.photos.reading import PhotoError, read_photo

LARGEST_ZOOM, LARGEST_STRETCH = 1.45, 1.12
# Less than this of an object inside a window is not asked for, and is no background either.
SMALLEST_VISIBLE_SHARE = 0.4
# The class of a box that is no object to learn and no background either: a crowd, say, or padding.
IGNORED = -1


class Batch(NamedTuple):
    """`boxes` and `classes` are padded with ignored ones. `seeds` choose among anchors and regions."""

    pixels: Tensor
    boxes: Tensor
    classes: Tensor
    seeds: Tensor


class BoxSamples:
    """Every image once per epoch, in a new order each time. See `Preset` for `window`."""

    def __init__(self, images: Sequence[LabelledImage], canvas: Canvas, window: int | None, seed: int) -> None:
        self.images, self.canvas, self.window, self.seed = images, canvas, window, seed
        self.most_boxes = max(1, *(len(image.boxes) for image in images))

    def batch(self, first: int, count: int) -> Batch:
        return Batch(*map(np.stack, zip(*map(self._sample, range(first, first + count)), strict=True)))

    @property
    def _sides(self) -> tuple[int, int]:
        return (self.window, self.window) if self.window else (self.canvas.width, self.canvas.height)

    def _sample(self, number: int) -> tuple[np.ndarray, ...]:
        epoch, place = divmod(number, len(self.images))
        image = self.images[_order(len(self.images), self.seed, epoch)[place]]
        rng = np.random.default_rng((self.seed, number, 1))
        size, corner = np.array(self.canvas.fitted(image.size)), np.zeros(2, int)
        if self.window:
            zoom = LARGEST_ZOOM ** rng.uniform(-1, 1) * LARGEST_STRETCH ** (rng.uniform(-1, 1) * np.array([0.5, -0.5]))
            size = np.maximum(size * zoom, 1).round().astype(int)
            # Windows are drawn to the edges, or the middle of an image would be seen far more often.
            corner = ((self.window - size) * rng.uniform(-0.25, 1.25, 2).clip(0, 1)).round().astype(int)
        pixels = _read(image, size)
        whole = image.boxes.clip(0, np.tile(image.size, 2)) * np.tile(size / image.size, 2)
        if rng.random() < 0.5:
            pixels = cv2.flip(pixels, 1)
            whole[:, [0, 2]] = size[0] - whole[:, [2, 0]]
        frame = Image.new("RGB", self._sides, PADDING)
        frame.paste(Image.fromarray(after_shrinking(pixels, rng) if self.window else pixels), tuple(corner.tolist()))
        visible = (whole + np.tile(corner, 2)).clip(0, np.tile(self._sides, 2))
        is_object = (areas_of(visible) > SMALLEST_VISIBLE_SHARE * areas_of(whole)) & image.is_demanded

        boxes, classes = np.zeros((self.most_boxes, 4), np.float32), np.full(self.most_boxes, IGNORED, np.int32)
        shown = np.flatnonzero(areas_of(visible) > 0)
        boxes[: len(shown)], classes[: len(shown)] = visible[shown], np.where(is_object, image.classes, IGNORED)[shown]
        return np.asarray(frame), boxes, classes, rng.integers(2**30, size=2, dtype=np.int32)


@lru_cache(4)
def _order(count: int, seed: int, epoch: int) -> np.ndarray:
    return np.random.default_rng((seed, epoch)).permutation(count)


def _read(image: LabelledImage, size: np.ndarray) -> np.ndarray:
    try:
        return np.asarray(read_photo(image.file, int(size.min())).resize(size.tolist(), Image.Resampling.BILINEAR))
    except PhotoError as error:
        raise TiltError(
            f"{image.file}: {error}. Mend it, or take it out with its labels, and run this again."
        ) from None
