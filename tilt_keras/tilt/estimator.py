"""From a photo to its tilt, with an exported file and without TensorFlow."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from PIL import Image

from tilt_keras import angles
from tilt_keras.core.litert import Runner, blaming, read_model
from tilt_keras.core.shipped import SHIPPED_TILT_MODELS, shipped_file
from tilt_keras.photos.reading import Photo, open_photo, read_photo
from tilt_keras.tilt import splicing
from tilt_keras.tilt.decision import Reason, advise

PHOTO_MODEL, ONE_PASS_MODEL = "tilt_photo.tflite", "tilt_int8.tflite"
ONE_PASS_FORMAT, PHOTO_FORMAT = "model", "photo model"
SHORT_SIDE = 600

# The share of photos near each quarter turn. Around each, the density is a Cauchy bell, whose heavy tail leaves room
# for banking drones and Dutch angles.
QUARTER_SHARES = {0: 0.93, 90: 0.025, -90: 0.025, 180: 0.02}
SCALE_DEG = 8.0


@dataclass(frozen=True)
class Estimate:
    """
    Attributes:
        tilt_deg: How far the content is turned counter-clockwise from level, in (-180, 180].
        confidence: The estimated probability that `tilt_deg` is right to within 2°.
        distribution: The probability of each tilt, in equal steps from 0 around the circle.
        advice: The photo file's other outputs, such as `turn_deg` and `eager_turn_deg`.
    """

    tilt_deg: float
    confidence: float
    distribution: np.ndarray = field(repr=False, compare=False)
    advice: Mapping[str, float] = field(repr=False, compare=False)

    @classmethod
    def of(cls, distribution: np.ndarray, outputs: Mapping[str, Any] | None = None) -> "Estimate":
        # Rounding undoes floating-point dust, and adding 0 turns -0.0 into 0.0.
        advice = {name: round(float(value), 3) + 0.0 for name, value in (outputs or advise(distribution)).items()}
        return cls(advice["tilt_deg"], advice["confidence"], distribution, advice)


class Network(Protocol):
    size: int

    def __call__(self, squares: np.ndarray) -> np.ndarray:
        """[count, size, size, 3] uint8 to [count, 360] probabilities."""


class TiltEstimator:
    """
    Args:
        model: Any `.tflite` file from `tilt-keras export`, of any release, or "mini". The default is the shipped one.
        fast: One pass of the network, as for a camera preview. Otherwise all that `tilt_photo.tflite` does.
        any_angle: Expect all angles equally, instead of photos that are mostly near level.
    """

    def __init__(self, model: Any = None, *, fast: bool = False, any_angle: bool = False) -> None:
        # `eval --run` passes Keras's counterpart of `LiteRtNetwork` or `LiteRtPhotoModel` instead of a file.
        if model is None or isinstance(model, str | os.PathLike):
            file = model_file(model)
            model = LiteRtNetwork(file) if fast else LiteRtPhotoModel(file, any_angle)
        self.network, self.fast = model, fast
        self._log_prior = 0 if any_angle else log_prior()

    def predict(self, photo: Photo) -> Estimate:
        """Takes a path, a PIL image or an RGB array. Raises `PhotoError` if it cannot be read."""
        size = self.network.size
        if self.fast:
            (seen,) = self.network(centre_square(read_photo(photo, SHORT_SIDE), size)[None])
            distribution = angles.from_logits(angles.log_of(seen) + self._log_prior)
            outputs = advise(distribution)
        else:
            outputs = {name: value[0] for name, value in self.network(**stretched(photo, size)).items()}
            distribution = outputs.pop("probabilities")
        if reason := _tagged_as(photo):
            outputs |= {"turn_deg": 0, "reason": reason}
        return Estimate.of(distribution, outputs)


class LiteRtNetwork:
    """A one-pass file, or the network of a photo file."""

    def __init__(self, file: Path) -> None:
        content, self.description, is_photo_model = _read(file)
        with blaming(file, "does not load"):
            self._run = Runner(file, splicing.network_of(content) if is_photo_model else content)
            self.size = self._run.shapes["pixels"][1]
            self._run.check_shapes(pixels=[1, self.size, self.size, 3], probabilities=[1, angles.BINS])

    def __call__(self, squares: np.ndarray) -> np.ndarray:
        """[count, size, size, 3] uint8 to [count, 360] probabilities."""
        return np.array(
            [self._run(pixels=np.asarray(one[None], np.float32))["probabilities"][0] for one in squares], np.float64
        )


class LiteRtPhotoModel:
    """A photo file, or the shipped one around the network of a one-pass file."""

    def __init__(self, file: Path, any_angle: bool = False) -> None:
        content, self.description, is_photo_model = _read(file)
        if not is_photo_model:
            LiteRtNetwork(file)  # names what is wrong with it
        with blaming(file, "does not load"):
            if not is_photo_model:
                content = splicing.with_network(_read(shipped_file(PHOTO_MODEL))[0], content)
            self._run = Runner(file, splicing.without_prior(content) if any_angle else content)
            self.size = self._run.shapes["pixels"][1]
            self._run.check_shapes(pixels=[1, self.size, self.size, 3], aspect=[1], turn_deg=[1])

    def __call__(self, pixels: np.ndarray, aspect: np.ndarray) -> dict[str, np.ndarray]:
        return self._run(pixels=pixels, aspect=aspect)


def model_file(model: str | os.PathLike[str] | None) -> Path:
    """A path, or the file of the shipped model with that name."""
    name = "default" if model is None else os.fspath(model).lower()
    if name not in SHIPPED_TILT_MODELS or (model and Path(model).is_file()):
        return Path(model or name)
    return shipped_file(PHOTO_MODEL if name == "default" else ONE_PASS_MODEL, name)


def log_prior() -> np.ndarray:
    """Up to a constant. It is too broad to pull a measurement towards 0: `decision` has the case of a level photo."""
    bells = (share / (1 + np.square(angles.offsets_from(at) / SCALE_DEG)) for at, share in QUARTER_SHARES.items())
    return np.log(sum(bells))


def stretched(photo: Photo, size: int) -> dict[str, np.ndarray]:
    """A photo file's inputs."""
    image = read_photo(photo, size)
    square = image.resize((size, size), Image.Resampling.BILINEAR)
    return {
        "pixels": np.asarray(square, np.float32)[None],
        "aspect": np.asarray([image.width / image.height], np.float32),
    }


def centre_square(image: Image.Image, size: int, turn_deg: float = 0.0) -> np.ndarray:
    """[size, size, 3] uint8: the largest centred square, turned counter-clockwise and then shrunk.

    A turn leaves the corners empty. They lie outside the disc that the network looks at.
    """
    side = min(image.size)
    left, top = (image.width - side) / 2, (image.height - side) / 2
    box = (left, top, left + side, top + side)
    if not turn_deg:
        return np.asarray(image.resize((size, size), Image.Resampling.BILINEAR, box))
    # Turning at a larger size, and shrinking afterwards, leaves no trace of the angle in the resampling.
    large = image.resize((max(side, 2 * size),) * 2, Image.Resampling.BICUBIC, box)
    return centre_square(large.rotate(turn_deg, Image.Resampling.BICUBIC), size)


def _read(file: Path) -> tuple[bytes, dict[str, Any], bool]:
    content, description, kind = read_model(file, (ONE_PASS_FORMAT, PHOTO_FORMAT), "tilt-keras export")
    return content, description, kind == PHOTO_FORMAT


def _tagged_as(photo: Photo) -> Reason | None:
    """Phones mark their screenshots in a comment, and panoramas carry the tags that a viewer unrolls them by."""
    if isinstance(photo, np.ndarray):
        return None
    if not isinstance(photo, Image.Image):
        with open_photo(Path(photo)) as image:
            return _tagged_as(image)
    tags = b"".join(photo.info[key] for key in ("xmp", "exif") if isinstance(photo.info.get(key), bytes))
    if re.search(rb"GPano:ProjectionType\W{1,4}(equirectangular|cylindrical)", tags):
        return Reason.A_360_DEGREE_PANORAMA
    is_screenshot = re.search(rb"(ASCII\0{3}|\0{8}|UserComment[^/]{0,120}?>)Screenshot", tags)
    return Reason.A_SCREENSHOT_OR_OTHER_LAYOUT if is_screenshot else None
