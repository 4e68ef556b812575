"""Runs an exported detector with LiteRT. Its input has one shape, and an image lies in the top left corner of it."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from tilt_keras.core.errors import TiltError
from tilt_keras.core.litert import Runner, blaming, read_model
from tilt_keras.core.shipped import shipped_file
from tilt_keras.detection.detections import Detections
from tilt_keras.detection.tiling import Magnifier
from tilt_keras.photos.reading import Photo, read_photo, shown_size

# ImageNet's mean colour, which the network sees as 0.
PADDING = (124, 116, 104)
SIDE_STEP = 32
# A few images of another shape do not widen the canvas for all. They are shrunk further.
FITTING_SHARE = 0.97
UNSHRUNK = 2**31

Outputs = Mapping[str, np.ndarray]
Network = Callable[[np.ndarray], Outputs]


@dataclass(frozen=True)
class Canvas:
    """An image's sides are scaled up to `long_side` and `short_side`, or less if the canvas is smaller."""

    width: int
    height: int
    long_side: int
    short_side: int

    @classmethod
    def for_images(cls, sizes: Sequence[tuple[int, int]], long_side: int, short_side: int) -> "Canvas":
        endless = cls(long_side, long_side, long_side, short_side)
        sides = np.quantile([endless.fitted(size) for size in sizes], FITTING_SHARE, axis=0, method="higher")
        width, height = (max(2, -(-int(side) // SIDE_STEP)) * SIDE_STEP for side in sides)
        return cls(width, height, long_side, short_side)

    def fitted(self, size: tuple[int, int]) -> tuple[int, int]:
        """The width and height that an image of this size has on the canvas."""
        width, height = size
        scale = min(self.long_side / max(size), self.short_side / min(size), self.width / width, self.height / height)
        return max(1, round(width * scale)), max(1, round(height * scale))

    def place(self, photo: Photo) -> tuple[np.ndarray, tuple[int, int]]:
        """[height, width, 3] uint8, and the photo's own width and height as a viewer shows it."""
        photo, size = _with_size(photo)
        image = photo if isinstance(photo, Image.Image) else read_photo(photo, min(self.fitted(size)))
        pixels = Image.new("RGB", (self.width, self.height), PADDING)
        pixels.paste(image.resize(self.fitted(size), Image.Resampling.BILINEAR))
        return np.asarray(pixels), size

    def detect(self, photo: Photo, network: Network) -> Detections:
        """One pass of a network with the exported file's input and outputs. Its boxes come back to the photo."""
        pixels, size = self.place(photo)
        outputs = network(pixels[None].astype(np.float32))
        boxes, scores, classes = (np.asarray(outputs[name])[0] for name in ("boxes", "scores", "classes"))
        boxes = (boxes * np.tile(np.divide(size, self.fitted(size)), 2)).clip(0, np.tile(size, 2))
        found = Detections(boxes, scores.astype(np.float64), classes.astype(np.int64))
        return found.where((scores > 0) & (boxes[:, 2:] > boxes[:, :2]).all(axis=1))

    def search(self, photo: Photo, network: Network, zoom: float | None = None) -> tuple[Detections, float]:
        """The finds at this zoom, in as many tiles as it takes, or else at the best zoom; and the zoom."""
        photo, size = _with_size(photo)
        scale, window = max(self.fitted(size)) / max(size), self.fitted((self.width, self.height))
        magnifier = Magnifier(photo, size, scale, window, partial(self.detect, network=network))
        return (magnifier.at(zoom), zoom) if zoom else magnifier.search()


def _with_size(photo: Photo) -> tuple[Photo, tuple[int, int]]:
    """A file stays one, to be decoded no larger than is needed. Anything else becomes an upright RGB image."""
    if isinstance(photo, np.ndarray | Image.Image):
        return (image := read_photo(photo, UNSHRUNK)), image.size
    return photo, shown_size(Path(photo))


MODEL = "detector.tflite"


class Detector:
    """One `.tflite` file, by default the shipped underwater one, on one thread. Calls from several take turns."""

    def __init__(self, model: str | os.PathLike[str] | None = None) -> None:
        file = Path(model) if model else shipped_file(MODEL, "underwater")
        content, self.description, _ = read_model(file, ["detector model"], "roiattn export")
        with blaming(file, "does not load"):
            self.canvas, names = Canvas(**self.description["canvas"]), self.description["class_names"]
            if not all(isinstance(side, int) and side > 0 for side in vars(self.canvas).values()):
                raise ValueError("its description has no valid canvas")
            if not (names and isinstance(names, list) and all(isinstance(name, str) for name in names)):
                raise ValueError("its description has no valid class_names")
            self.class_names: tuple[str, ...] = tuple(names)
            self._file, self._run = file, Runner(file, content)
            pixels, count = [1, self.canvas.height, self.canvas.width, 3], self._run.shapes["scores"][-1]
            self._run.check_shapes(pixels=pixels, boxes=[1, count, 4], scores=[1, count], classes=[1, count])

    def detect(self, photo: Photo, min_score: float = 0.0, zoom: float | None = None) -> Detections:
        """For a path, a PIL image or an RGB array. The file itself drops scores below 0.05.

        A large image is cut into tiles if that shows more animals. A `zoom` of 1 takes it whole, in one pass.
        """
        return self.search(photo, zoom)[0].above(min_score)

    def search(self, photo: Photo, zoom: float | None = None) -> tuple[Detections, float]:
        """Also gives the zoom that was used."""
        return self.canvas.search(photo, self._network, zoom)

    def _network(self, pixels: np.ndarray) -> Outputs:
        outputs = self._run(pixels=pixels)
        if not np.isin(outputs["classes"], range(len(self.class_names))).all():
            raise TiltError(f"{self._file} does not run: it gives a class that its description does not name")
        return outputs
