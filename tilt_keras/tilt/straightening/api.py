"""`straighten` for Python programs."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import Image

from tilt_keras.core.errors import UsageError
from tilt_keras.core.outputs import Source
from tilt_keras.photos.reading import Photo, PhotoError, open_photo
from tilt_keras.photos.turning import turn_array, turn_image
from tilt_keras.tilt.decision import Rules, decide
from tilt_keras.tilt.straightening.job import Options, estimator_for
from tilt_keras.tilt.straightening.library import straighten_files

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Straightened:
    """
    Attributes:
        turned_deg: The turn applied, counter-clockwise. 0 for a photo left alone.
        output: The file written, if an output folder was named.
        original: A copy of the untouched file, written only when `output` could not carry all of it.
    """

    tilt_deg: float
    confidence: float
    turned_deg: float
    reason: str
    _make_image: Callable[[], Image.Image | np.ndarray] = field(repr=False, compare=False)
    output: Path | None = None
    original: Path | None = None

    @cached_property
    def image(self) -> Image.Image | np.ndarray:
        """The result at full size: an array for an array, and otherwise a PIL image with EXIF orientation applied."""
        return self._make_image()


def straighten(
    photo: Photo,
    output_folder: PathLike | None = None,
    *,
    model: PathLike | None = None,
    fast: bool = False,
    any_angle: bool = False,
    max_angle: float = 180.0,
    min_confidence: float | None = None,
    quarter_turns_only: bool = False,
    eager: bool = False,
    keep_frame: bool = False,
) -> Straightened:
    """Levels a path, a PIL image or an RGB array, if that is likely to improve it. The input is never changed.

    With a path and an `output_folder`, the file is also written there as `tilt-keras straighten` writes it, with its
    format, quality and metadata. The other arguments are that command's flags.
    """
    rules = Rules(max_angle, min_confidence, quarter_turns_only, eager)
    options = Options(Path(model) if model else None, fast, any_angle, rules, keep_frame)
    if output_folder is not None:
        if not isinstance(photo, str | os.PathLike):
            raise UsageError("Only a file can be written to an output folder. Save the result's `image` instead.")
        return _write(Path(photo), Path(output_folder), options)
    estimate = estimator_for(options).predict(photo)
    decision = decide(estimate.advice, rules)
    image = _turned(photo, decision.turn_deg, keep_frame)
    return Straightened(estimate.tilt_deg, estimate.confidence, decision.turn_deg, decision.reason, lambda: image)


def _write(file: Path, folder: Path, options: Options) -> Straightened:
    (done,) = straighten_files([Source(file, Path(file.name))], folder, options)
    if done.error or not done.output:
        raise PhotoError(done.error)
    output, original = Path(done.output), Path(done.original) if done.original else None
    numbers = (done.tilt_deg, done.confidence, done.turned_deg)
    return Straightened(*numbers, done.reason, lambda: _turned(output, 0.0, keep_frame=False), output, original)


def _turned(photo: Photo, turn_deg: float, keep_frame: bool) -> Image.Image | np.ndarray:
    if isinstance(photo, np.ndarray):
        return turn_array(photo, turn_deg, keep_frame)
    if isinstance(photo, Image.Image):
        return turn_image(photo, turn_deg, keep_frame)
    with open_photo(Path(photo)) as image:
        return turn_image(image, turn_deg, keep_frame)
