"""Checks each photo once, and keeps a small upright copy of those that are tilted or slow to read.

A 12 MP original takes longer to decode than the network takes to learn from it, so training reads the copies.

It also knows how far each "upright" photo really leans. Photographers miss level by a degree or so, which is as much as
the network errs, and walls and posts tell the lean to a third of that.
"""

import struct
import zlib
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
from absl import logging
from PIL import ExifTags, Image

from tilt_keras.core.cache import FileIndex, cache_folder, file_key
from tilt_keras.core.files import replacing
from tilt_keras.core.splits import StoredPhoto, fingerprint
from tilt_keras.photos.reading import PhotoError, in_turn_if_heavy, open_photo, read_photo, stated_orientation
from tilt_keras.photos.turning import turn_image
from tilt_keras.tilt.data import panoramas
from tilt_keras.tilt.data.labels import Label

COPY_SHORT_SIDE = 448
COPY_QUALITY = 95
PANORAMA_SIZE = (1792, 896)
SMALLEST_SIDE = 32
LARGEST_IN_PLACE_PIXELS = 400_000


def store_photos(labels: Mapping[Path, Label]) -> Iterator[StoredPhoto]:
    """The readable photos, in order, each levelled by its label. The others are named in the log."""
    folder = cache_folder("photos-v1")
    index = FileIndex(
        folder,
        "photos_and_spheres",
        ("copied", "fingerprint", "taken_s", "sphere"),
        key=lambda file: _key(file, labels[file].tilt_deg),
        make=lambda key, file: _prepare(file, labels[file].tilt_deg, key, folder),
        is_usable=lambda key, row: not row[0] or _copy_path(folder, key).with_name(row[3] or f"{key}.jpg").exists(),
    )
    for (file, label), (key, row) in zip(labels.items(), index.rows(list(labels), "Checking photos"), strict=True):
        if row:
            copied, photo_fingerprint, taken_s, sphere = row
            jpeg = _copy_path(folder, key) if copied else file
            sphere = sphere and str(jpeg.with_name(sphere))
            yield StoredPhoto(str(file), str(jpeg), photo_fingerprint, taken_s, label.scene, label.is_listed, sphere)


def save_middle(photo: Image.Image, longest: int, file: Path) -> None:
    """Samples come from discs, so a panorama loses its ends rather than its resolution."""
    width, height = (min(side, longest) for side in photo.size)
    left, top = (photo.width - width) // 2, (photo.height - height) // 2
    photo.crop((left, top, left + width, top + height)).save(file, quality=COPY_QUALITY)


def measured_leans(files: Sequence[str]) -> list[float]:
    """The lean of each of the store's small photos. Each is measured once, and remembered in the cache."""
    from tilt_keras.tilt.photo_model.model import lean_finder

    def measure(_key: str, file: Path) -> tuple[float] | None:
        try:
            return (lean_of(file),)
        except PhotoError:
            return None  # it has gone since it was checked, and the sample stream will skip it

    lean_of, index = lean_finder(), FileIndex(cache_folder("leans-v2"), "leans", ("lean_deg",), file_key, measure)
    return [row[0] if row else 0.0 for _, row in index.rows(list(map(Path, files)), "Measuring leans")]


def _key(file: Path, tilt_deg: float) -> str:
    return file_key(file, f" {tilt_deg}" if tilt_deg else "")


def _copy_path(folder: Path, key: str) -> Path:
    return folder / key[:2] / f"{key}.jpg"


def _prepare(file: Path, tilt_deg: float, key: str, folder: Path) -> tuple[bool, bytes, float | None, str] | None:
    try:
        with open_photo(file) as image:
            if min(image.size) < SMALLEST_SIDE:
                raise PhotoError(f"smaller than {SMALLEST_SIDE} pixels")
            is_panorama = not tilt_deg and panoramas.is_panorama(file, image)
            copied, taken_s = is_panorama or bool(tilt_deg) or not _is_ready(image), _taken_s(image)
        with in_turn_if_heavy(file):
            small = read_photo(file, PANORAMA_SIZE[1] if is_panorama else COPY_SHORT_SIDE if copied else SMALLEST_SIDE)
    except PhotoError as error:
        logging.warning("Skipping %s: %s", file, error)
        return None
    sphere = ""
    if is_panorama and panoramas.ends_meet(panorama := np.asarray(small.resize(PANORAMA_SIZE))):
        tip_deg = zlib.crc32(fingerprint(small)) % 180
        with replacing(_copy_path(folder, key).with_name(sphere := panoramas.sphere_name(key, tip_deg))) as partial:
            Image.fromarray(panoramas.tipped(panorama, tip_deg)).save(partial, quality=panoramas.SPHERE_QUALITY)
        small = Image.fromarray(panoramas.panorama_view(panorama, (COPY_SHORT_SIDE,) * 2, 75, 0, 0, 0))
    if tilt_deg:
        small = turn_image(small, -tilt_deg)
    if copied:
        with replacing(_copy_path(folder, key)) as partial:
            save_middle(small, 3 * min(small.size), partial)
    return copied, fingerprint(small), taken_s, sphere


def _is_ready(image: Image.Image) -> bool:
    is_small = image.width * image.height <= LARGEST_IN_PLACE_PIXELS
    is_plain_jpeg = image.format == "JPEG" and image.mode in ("RGB", "L")
    return is_small and is_plain_jpeg and stated_orientation(image) == 1


def _taken_s(image: Image.Image) -> float | None:
    try:
        text = image.getexif().get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.DateTimeOriginal)
        return datetime.strptime(str(text)[:19], "%Y:%m:%d %H:%M:%S").replace(tzinfo=UTC).timestamp()
    except (ValueError, SyntaxError, struct.error):
        return None
