"""Tells a photo that has been edited from a new one at its path, as on a memory card that is used again."""

from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags

from tilt_keras.photos.reading import PhotoError, open_photo, read_photo, shown_size

SHORT_SIDE, RINGS, SPOKES = 128, 32, 720
# Where the times agree, the picture may have been retouched. They alone prove nothing: a clock can stand still.
LEAST_CORRELATION, LEAST_AT_THE_SAME_TIME = 0.98, 0.85


def is_same_photo(photo: Path, output: Path) -> bool:
    """Whether `output`, which keeps the times of what it was made from, came from an earlier version of `photo`."""
    agreements = [True] if photo.stat().st_mtime_ns == output.stat().st_mtime_ns else []
    try:
        if (taken := _time_taken(photo)) and (taken_before := _time_taken(output)):
            agreements.append(taken == taken_before)
        if agreements == [False]:
            return False
        is_same_time = agreements and all(agreements)
        return correlation(photo, output) > (LEAST_AT_THE_SAME_TIME if is_same_time else LEAST_CORRELATION)
    except PhotoError:
        return False


def correlation(photo: Path, output: Path) -> float:
    """Of the largest disc around the centre that both have, under the turn that fits best."""
    radius = min(*shown_size(photo), *shown_size(output)) / 2
    first, second = (np.fft.rfft(_unrolled(file, radius), axis=0) for file in (photo, output))
    return float(np.fft.irfft(first * second.conj(), axis=0).sum(axis=1).max())


def _unrolled(file: Path, radius: float) -> np.ndarray:
    """[spokes, rings], with a mean of 0 and a length of 1. A turn of the picture only rolls it."""
    grey = np.asarray(read_photo(file, SHORT_SIDE).convert("L"), np.float32)
    centre, reach = ((grey.shape[1] - 1) / 2, (grey.shape[0] - 1) / 2), radius * min(grey.shape) / min(shown_size(file))
    disc = cv2.warpPolar(
        cv2.blur(grey, (3, 3)), (RINGS, SPOKES), centre, reach, cv2.INTER_LINEAR | cv2.WARP_FILL_OUTLIERS
    )
    disc -= disc.mean()
    return disc / (np.linalg.norm(disc) or 1)


def _time_taken(file: Path) -> str | None:
    """None also for the stroke of midnight, which is what a clock that does not run gives."""
    with open_photo(file) as image:
        taken = str(image.getexif().get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.DateTimeOriginal, ""))
    return taken if taken[10:].strip(" :0\0") else None
