"""Turning one photo file into the bytes of another, with the same format, quality and metadata."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tilt_keras.photos.finding import is_raw
from tilt_keras.photos.geometry import split_turn
from tilt_keras.photos.reading import PhotoError, open_photo
from tilt_keras.photos.writing.avif import turn_avif
from tilt_keras.photos.writing.heif import heif_losses, turn_heic
from tilt_keras.photos.writing.job import Job
from tilt_keras.photos.writing.jpeg import jpeg_losses, turn_jpeg
from tilt_keras.photos.writing.plain import turn_bmp, turn_gif, turn_ppm
from tilt_keras.photos.writing.png import png_losses, turn_png
from tilt_keras.photos.writing.tiff import turn_tiff
from tilt_keras.photos.writing.webp import turn_webp

WRITERS = {
    "AVIF": turn_avif,
    "BMP": turn_bmp,
    "GIF": turn_gif,
    "HEIF": turn_heic,
    "JPEG": turn_jpeg,
    "PNG": turn_png,
    "PPM": turn_ppm,
    "TIFF": turn_tiff,
    "WEBP": turn_webp,
}
# What coding the picture anew would leave behind, found without doing so, for the formats that hold what is precious.
LOSSES: dict[str | None, Callable[[Job], list[str]]] = {
    "AVIF": heif_losses,
    "HEIF": heif_losses,
    "JPEG": jpeg_losses,
    "PNG": png_losses,
}
PRECIOUS = ("Apple gain map", "gain map", "motion", "depth", "portrait mattes")
# From here on a photo looks crooked to anyone, which is worse than a photo without its extras.
LARGE_TURN_DEG = 5.0
RAW_STAYS = "a RAW file is never rewritten, but --sidecars hands its turn to an editor"


@dataclass(frozen=True)
class TurnedFile:
    """A whole file, and short nouns for what the source holds and this file does not."""

    content: bytes
    left_behind: tuple[str, ...] = ()


def reason_to_leave_whole(source: Path, turn_deg: float, is_asked_for: bool = False) -> str | None:
    """Why this turn should not be made in the file's pixels, if it should not. Raises `PhotoError`."""
    if is_raw(source):
        return RAW_STAYS
    if is_asked_for or abs(turn_deg) >= LARGE_TURN_DEG:
        return None
    with open_photo(source) as image:
        find_losses = LOSSES.get(image.format)
        losses = find_losses(Job(source.read_bytes(), image, turn_deg, False, None)) if find_losses else []
    lost = " and ".join(noun for noun in PRECIOUS if noun in losses).replace("gain map", "HDR gain map")
    return f"so small a turn is not worth losing its {lost}" if lost else None


def turn_file(source: Path, turn_deg: float, keep_frame: bool = False) -> TurnedFile:
    """Turns the photo, as a viewer shows it, counter-clockwise. Writes nothing, and raises `PhotoError`."""
    if is_raw(source):
        raise PhotoError(RAW_STAYS)
    quarters, rest_deg = split_turn(turn_deg)
    with open_photo(source) as image:
        job = Job(source.read_bytes(), image, turn_deg, keep_frame, exact_quarters=None if rest_deg else quarters)
        content = WRITERS[str(image.format)](job)
    return TurnedFile(content, tuple(dict.fromkeys(job.left_behind)))
