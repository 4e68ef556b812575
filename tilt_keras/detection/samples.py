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
from tilt_keras.detection.presets import Preset
from tilt_keras.models.int8 import Tensor
from tilt_keras.photos.degradations import after_shrinking
from tilt_keras.photos.reading import PhotoError, read_photo

LARGEST_STRETCH = 1.12
# With negatives, one follows each so many labelled images, however many there are of either.
IMAGES_PER_NEGATIVE = 4
# What green, turquoise, blue and clear water leave of red, green and blue light.
WATERS = np.array([(0.5, 1.4, 0.6), (0.4, 1.35, 1.15), (0.45, 1.0, 1.45), (1.0, 1.0, 1.0)])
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
    """Every image once per epoch, in a new order each time. `negatives` take turns in the same way."""

    def __init__(
        self,
        images: Sequence[LabelledImage],
        canvas: Canvas,
        recipe: Preset,
        seed: int,
        negatives: Sequence[LabelledImage] = (),
    ) -> None:
        self.images, self.negatives, self.canvas, self.seed = images, negatives, canvas, seed
        self.recipe, self.window = recipe, recipe.window
        self.most_boxes = max(1, *(len(image.boxes) for image in images))

    def batch(self, first: int, count: int) -> Batch:
        return Batch(*map(np.stack, zip(*map(self._sample, range(first, first + count)), strict=True)))

    @property
    def _sides(self) -> tuple[int, int]:
        return (self.window, self.window) if self.window else (self.canvas.width, self.canvas.height)

    def _image(self, number: int) -> LabelledImage:
        images = self.images
        if self.negatives:
            rounds, turn = divmod(number, IMAGES_PER_NEGATIVE + 1)
            images, number = (self.negatives, rounds) if turn == IMAGES_PER_NEGATIVE else (images, number - rounds)
        epoch, place = divmod(number, len(images))
        return images[_order(len(images), self.seed, epoch)[place]]

    def _sample(self, number: int) -> tuple[np.ndarray, ...]:
        image = self._image(number)
        rng = np.random.default_rng((self.seed, number, 1))
        size, corner = np.array(self.canvas.fitted(image.size)), np.zeros(2, int)
        if self.window:
            zoom = self.recipe.largest_zoom ** rng.uniform(-1, 1)
            zoom = zoom * LARGEST_STRETCH ** (rng.uniform(-1, 1) * np.array([0.5, -0.5]))
            size = np.maximum(size * zoom, 1).round().astype(int)
            # Windows are drawn to the edges, or the middle of an image would be seen far more often.
            corner = ((self.window - size) * rng.uniform(-0.25, 1.25, 2).clip(0, 1)).round().astype(int)
        pixels = _read(image, size)
        # A generator of its own leaves the samples of a run without recolouring as they were.
        if (
            self.window
            and (water := np.random.default_rng((self.seed, number, 2))).random() < self.recipe.recoloured_share
        ):
            pixels = in_other_water(pixels, water)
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


def samples_per_epoch(images: int, has_negatives: bool) -> int:
    return images + has_negatives * (images // IMAGES_PER_NEGATIVE)


def in_other_water(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Moves the mean colour towards some water's, and changes the contrast as murk does.

    Photos of land get this too, so that a detector cannot tell them from the sea floor by colour alone.
    """
    mean = np.maximum(pixels.mean(axis=(0, 1)), 1)
    wanted = mean + rng.random() * (mean.mean() * (rng.dirichlet([0.4] * len(WATERS)) @ WATERS) - mean)
    # A channel that the water has all but removed holds only noise, so it is shifted more than it is amplified.
    gains = np.minimum(wanted / mean, 1.5) * np.exp(rng.uniform(-0.5, 0.35))
    return cv2.transform(pixels, np.c_[np.diag(gains), wanted - gains * mean])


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
