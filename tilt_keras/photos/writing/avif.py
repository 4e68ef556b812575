"""AVIF: 8 bits through Pillow, and 10 or 12 through imagecodecs, which alone of the two keeps them."""

import struct
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from PIL import Image

from tilt_keras.photos.reading import check_memory, stated_orientation
from tilt_keras.photos.warping import warp_array
from tilt_keras.photos.writing.heif import (
    UNSPECIFIED,
    Colour,
    can_reorient,
    coded_size,
    reoriented,
    stated_colour,
    with_metadata,
)
from tilt_keras.photos.writing.heif_container import Container, parse_container
from tilt_keras.photos.writing.job import Job, matching_quality, saved

QUALITIES = (50, 55, 60, 65, 70, 74, 78, 82, 86, 90, 94, 97, 100)
SPEED = 7
# The output depends on whether there is one thread or more, so the machine must not choose.
THREADS = 2
# Bits of the third byte of the av1C property.
HIGH_DEPTH, TWELVE_BITS, MONOCHROME, HALF_WIDTH_COLOUR, HALF_HEIGHT_COLOUR = 0x40, 0x20, 0x10, 0x08, 0x04
SEQUENCE_HEADER = 1
SRGB_AS_RGB = (1, 13, 0)
LONGEST_HEADER = 256


def turn_avif(job: Job) -> bytes:
    source = parse_container(job.content)
    if job.exact_quarters is not None and can_reorient(source):
        return reoriented(job, source, job.exact_quarters)
    layout = _layout(source, job.content)
    depth = 12 if layout & TWELVE_BITS else 10 if layout & HIGH_DEPTH else 8
    if depth > 8 and getattr(job.image, "is_animated", False):
        # imagecodecs decodes every frame, even when it is asked for one.
        job.left_behind.append(f"{depth}-bit depth")
        depth = 8
    decoded = _decoded(job, depth)
    rate = (coded_size(source) or len(job.content)) / (decoded.shape[0] * decoded.shape[1])
    decoded = _clean_aperture(decoded, source)
    # Pillow reports irot and imir as the EXIF orientation, and neither decoder applies them.
    orientation = stated_orientation(job.image)
    turn = job.stored_levelling((decoded.shape[1], decoded.shape[0]), orientation)
    pixels = warp_array(decoded, turn, has_alpha=decoded.shape[2:] in ((2,), (4,)))
    pixels.clip(0, 2**depth - 1, out=pixels)
    encoded = partial(_encoded, layout=layout, depth=depth)
    quality = matching_quality(pixels, rate, QUALITIES, lambda *trial: coded_size(parse_container(encoded(*trial))))
    return with_metadata(encoded(pixels, quality), source, _colour(source), turn, job.left_behind)


def _layout(source: Container, content: bytes) -> int:
    configurations = [body for item in source.with_tiles() for body in item.bodies(b"av1C")]
    # A sequence without a still picture has the property in its track.
    return (configurations[0] if configurations else content[content.index(b"av1C") + 4 :])[2]


def _colour(source: Container) -> Colour | None:
    streams = [item.data for item in source.with_tiles() if item.kind == b"av01"]
    return stated_colour(source) or (stream_colour(streams[0]) if streams else None)


def _clean_aperture(pixels: np.ndarray, source: Container) -> np.ndarray:
    """The part that the file asks viewers to show: fractions for its size and for its offset from the centre."""
    for body in source.with_tiles()[0].bodies(b"clap") if source.items else ():
        fractions = np.reshape(struct.unpack(">8i", body), (4, 2))
        if fractions[:, 1].all():
            size, offset = (fractions[:, 0] / fractions[:, 1]).reshape(2, 2)
            left, top = np.round((pixels.shape[1::-1] - size) / 2 + offset).clip(0).astype(int)
            return pixels[top : top + round(size[1]), left : left + round(size[0])]
    return pixels


def _decoded(job: Job, depth: int) -> np.ndarray:
    if depth == 8:
        return np.asarray(job.image)
    import imagecodecs

    return imagecodecs.avif_decode(job.content, numthreads=THREADS)


def _encoded(pixels: np.ndarray, quality: int, layout: int, depth: int) -> bytes:
    check_memory("AVIF", (pixels.shape[1], pixels.shape[0]))  # libaom can crash when it runs out
    colour = "4:2:0" if layout & HALF_HEIGHT_COLOUR else "4:2:2" if layout & HALF_WIDTH_COLOUR else "4:4:4"
    if depth == 8:
        picture, sampling = Image.fromarray(pixels), "4:0:0" if layout & MONOCHROME else colour
        return saved(picture, "AVIF", quality=quality, subsampling=sampling, speed=SPEED, max_threads=THREADS)
    import imagecodecs

    options: dict[str, Any] = {"bitspersample": depth, "pixelformat": colour.replace(":", ""), "numthreads": THREADS}
    return bytes(imagecodecs.avif_encode(pixels, quality, speed=SPEED, **options))


def stream_colour(stream: bytes) -> Colour:
    """The codes in an AV1 sequence header (AV1 specification, 5.5), for files that state them nowhere else."""
    position = 0
    while position < len(stream):
        kind, has_extension, has_size = stream[position] >> 3 & 15, stream[position] >> 2 & 1, stream[position] & 2
        position += 1 + has_extension
        size = shift = 0
        while has_size:
            has_size, low_bits = divmod(stream[position], 128)
            size, shift, position = size | low_bits << shift, shift + 7, position + 1
        if kind == SEQUENCE_HEADER:
            return _header_colour(_Bits(stream[position : position + LONGEST_HEADER]))
        position += size
    raise ValueError("an AV1 stream has no sequence header")


def _header_colour(bits: Callable[..., int]) -> Colour:
    profile, _is_still, is_reduced = bits(3), bits(), bits()
    if is_reduced:
        bits(5)  # level
    else:
        _skip_operating_points(bits)
    bits(bits(4) + bits(4) + 2)  # largest width and height
    if not is_reduced and bits():
        bits(7)  # frame numbering
    bits(3)  # superblock size, intra tools
    if not is_reduced:
        bits(4)  # inter tools
        has_order_hint = bits()
        bits(2 * has_order_hint)
        if (bits() or bits()) and not bits():  # screen content tools, and a fixed choice of whole-pixel motion
            bits()
        bits(3 * has_order_hint)
    bits(3)  # super-resolution, filters
    if bits() and profile == 2:
        bits()  # twelve bits
    is_monochrome = profile != 1 and bits()
    codes = (bits(8), bits(8), bits(8)) if bits() else (UNSPECIFIED,) * 3
    return Colour(codes[0], codes[1], (codes == SRGB_AS_RGB and not is_monochrome) or bool(bits()))


def _skip_operating_points(bits: Callable[..., int]) -> None:
    delay_bits = 0
    if bits():  # timing
        bits(64)
        if bits():  # equal intervals, as a variable-length number
            zeros = 0
            while not bits():
                zeros += 1
            bits(zeros)
        if bits():  # decoder model
            delay_bits = bits(5) + 1
            bits(42)
    has_display_delay = bits()
    for _ in range(bits(5) + 1):
        bits(12)  # layers
        if bits(5) > 7:  # level, and for the higher ones a tier
            bits()
        if delay_bits and bits():
            bits(2 * delay_bits + 1)
        if has_display_delay and bits():
            bits(4)


class _Bits:
    def __init__(self, data: bytes) -> None:
        self._value, self._left = int.from_bytes(data), 8 * len(data)

    def __call__(self, count: int = 1) -> int:
        self._left -= count
        if self._left < 0:
            raise ValueError("an AV1 header ends too early")
        return self._value >> self._left & (1 << count) - 1
