"""WebP. Browsers ignore its orientation tag, so even a quarter turn moves the pixels."""

import struct
from collections.abc import Iterator

import numpy as np
from PIL import Image

from tilt_keras.photos.warping import warp_image
from tilt_keras.photos.writing.exif import turned_exif
from tilt_keras.photos.writing.job import Job, check_sides, matching_quality, saved
from tilt_keras.photos.writing.xmp import turned_xmp

LONGEST_SIDE = 16_383
QUALITIES = (50, 60, 70, 75, 80, 84, 87, 90, 92, 94, 96, 98, 100)
LOSSY = b"VP8 "
STANDARD_CHUNKS = (b"VP8X", LOSSY, b"VP8L", b"ALPH", b"ICCP", b"EXIF", b"XMP ", b"ANIM", b"ANMF")
FILE_HEADER, FRAME_HEADER = 12, 16


def turn_webp(job: Job) -> bytes:
    turn = job.decoded_levelling()
    check_sides(turn, LONGEST_SIDE, "WebP")
    turned = warp_image(job.image, turn)
    if getattr(job.image, "is_animated", False):
        job.left_behind.append("animation")
    for name, _ in _chunks(_body(job.content)):
        if name not in STANDARD_CHUNKS:
            job.left_behind.append("content credentials" if name == b"C2PA" else "private chunks")
    metadata = {
        "icc_profile": job.image.info.get("icc_profile"),
        "exif": turned_exif(job.image.info.get("exif", b""), turn, job.left_behind),
        "xmp": turned_xmp(job.image.info.get("xmp", b""), turn, job.left_behind),
    }
    lossy_size = _lossy_size(job.content)
    if lossy_size is None:
        return saved(turned, "WEBP", lossless=True, exact=True, **metadata)
    rate = lossy_size / (job.image.width * job.image.height)
    quality = matching_quality(np.asarray(turned), rate, QUALITIES, _trial_size)
    return saved(turned, "WEBP", quality=quality, **metadata)


def _trial_size(pixels: np.ndarray, quality: int) -> int:
    return _lossy_size(saved(Image.fromarray(pixels), "WEBP", quality=quality)) or 0


def _lossy_size(content: bytes) -> int | None:
    """The bytes that the first frame's colours take, or None if it is lossless."""
    for name, data in _chunks(_body(content)):
        for inner_name, inner in _chunks(data[FRAME_HEADER:]) if name == b"ANMF" else [(name, data)]:
            if inner_name in (LOSSY, b"VP8L"):
                return len(inner) if inner_name == LOSSY else None
    raise ValueError("a WebP has no picture data")


def _body(content: bytes) -> memoryview:
    return memoryview(content)[FILE_HEADER : 8 + int.from_bytes(content[4:8], "little")]


def _chunks(data: memoryview) -> Iterator[tuple[bytes, memoryview]]:
    position = 0
    while position + 8 <= len(data):
        name, size = struct.unpack_from("<4sI", data, position)
        yield name, data[position + 8 : position + 8 + size]
        position += 8 + size + size % 2
