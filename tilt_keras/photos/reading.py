"""From a file, PIL image or array to upright 8-bit RGB, decoding no more than is needed.

Pillow's size limit and its list of formats belong to the host program, so files are opened past `Image.open`.
"""

import itertools
import logging
import math
import os
import re
import struct
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, UnidentifiedImageError
from PIL.AvifImagePlugin import AvifImageFile
from PIL.BmpImagePlugin import BmpImageFile
from PIL.GifImagePlugin import GifImageFile
from PIL.PpmImagePlugin import PpmImageFile
from PIL.TiffImagePlugin import TiffImageFile
from PIL.WebPImagePlugin import WebPImageFile

from tilt_keras.core.errors import TiltError
from tilt_keras.core.workers import one_at_a_time
from tilt_keras.photos.decoders import JpegFile, PngFile, TiffFile, WebPStream
from tilt_keras.photos.finding import NEEDS_RAWPY, can_read_raw, is_raw
from tilt_keras.photos.geometry import AXES_BY_ORIENTATION, known_orientation, oriented

Photo = str | os.PathLike[str] | Image.Image | np.ndarray

MAX_PIXELS = 260_000_000
HEAVY_PIXELS = 60_000_000
TOO_LITTLE_MEMORY = "too large for this computer's memory"
# Bounds on what a codec takes for itself: bytes for its threads and code, and bytes a pixel, 8 unless listed.
CODEC_BYTES, CODEC_BYTES_PER_PIXEL = 64 << 20, {"AVIF": 48, "HEIF": 32, "WEBP": 32}
# Cameras write odd EXIF all the time, and it does not harm the pixels.
IGNORE_ODD_METADATA = ("ignore", None, UserWarning, re.compile(r"PIL\."), 0)
# Averaging whole blocks first is several times faster. This leaves the filter as much to do as a JPEG's decoder does.
REDUCING_GAP = 1.4
BACKDROP = (255, 255, 255)
# Pillow's name for each orientation but 1: the transposition that does the same to six different pixels.
_SIX_PIXELS = np.arange(6, dtype=np.uint8).reshape(2, 3)
UPRIGHT_BY_ORIENTATION = {
    orientation: method
    for orientation, method in itertools.product(AXES_BY_ORIENTATION, Image.Transpose)
    if Image.fromarray(_SIX_PIXELS).transpose(method) == Image.fromarray(oriented(_SIX_PIXELS, orientation))
}
# The TIFF compressions that a predictor applies to: LZW, Deflate, the older Deflate, LZMA and Zstandard.
WITH_PREDICTOR = (5, 8, 32946, 34925, 50000)


class PhotoError(TiltError):
    """One photo cannot be used. The message gives the reason and leaves naming the file to the caller."""


def read_photo(photo: Photo, short_side: int) -> Image.Image:
    """The photo as a viewer shows it, in RGB, shrunk to `short_side` if it is larger.

    An array is [height, width] or [height, width, 1, 3 or 4], in RGB order: uint8, uint16, or floats up to 1 or 255.
    """
    if isinstance(photo, np.ndarray):
        return _upright_rgb(_from_array(photo), short_side)
    if isinstance(photo, Image.Image):
        with _decoding(photo.format, photo.size):
            return _upright_rgb(photo, short_side)
    with open_photo(Path(photo)) as image:
        if _has_deep_planes(image):
            return _upright_rgb(_read_deep_planes(Path(photo), image), short_side)
        image.draft(None, (short_side, short_side))
        return _upright_rgb(image, short_side)


@contextmanager
def open_photo(path: Path) -> Iterator[Image.Image]:
    """Opens a file without decoding it. Failures, also of decoding inside the block, become `PhotoError`."""
    with _decoding():
        if path.is_dir():
            raise PhotoError("is a folder that cannot be listed" if not os.access(path, os.R_OK) else "is a folder")
        if path.stat().st_size == 0:
            raise PhotoError("the file is empty")
        # Given a name, Pillow maps an uncompressed TIFF into memory, with the wrong width if it lies on its side.
        with path.open("rb") as stream, _open(path, stream) as image, _decoding(image.format, image.size):
            yield image


def open_stream(stream: BinaryIO) -> Image.Image:
    """Like `Image.open`, with this package's formats and size limit."""
    header = stream.read(30)
    if header.startswith(b"RIFF") and header[8:15] == b"WEBPVP8":
        # Opening a WebP already takes the memory for its pixels.
        with _decoding("WEBP", _within_limit(_webp_size(header))):
            return WebPImageFile(WebPStream(header + stream.read()))
    is_heif = header[4:8] == b"ftyp" and pillow_heif.get_file_mimetype(header)
    others = (JpegFile, PngFile, TiffFile, BmpImageFile, PpmImageFile, GifImageFile)
    for opener in (AvifImageFile, pillow_heif.HeifImageFile) if is_heif else others:
        stream.seek(0)
        with suppress(SyntaxError):  # how each says that the file is not its kind
            image = opener(stream)
            _within_limit(image.size)
            return image
    raise UnidentifiedImageError


def check_memory(format_name: str | None, size: tuple[int, int]) -> None:
    """Raises `PhotoError` unless a codec could have its working memory now. The memory is never touched."""
    try:
        np.empty(CODEC_BYTES + CODEC_BYTES_PER_PIXEL.get(format_name or "", 8) * math.prod(size), np.uint8)
    except MemoryError:
        raise PhotoError(TOO_LITTLE_MEMORY) from None


@contextmanager
def in_turn_if_heavy(file: Path) -> Iterator[None]:
    """Lets one worker at a time work on a photo that takes gigabytes. Raises `PhotoError` if it does not open."""
    with open_photo(file) as image:
        is_heavy = image.width * image.height > HEAVY_PIXELS
    with one_at_a_time() if is_heavy else nullcontext():
        yield


def shown_size(file: Path) -> tuple[int, int]:
    """Width and height after the EXIF orientation, from the header alone. Raises `PhotoError`."""
    with open_photo(file) as image:
        # Pillow has already swapped a TIFF's sides, unless only its XMP states the orientation.
        is_swapped = ExifTags.Base.Orientation in getattr(image, "tag_v2", ())
        is_on_its_side = not is_swapped and stated_orientation(image) >= 5
        return (image.height, image.width) if is_on_its_side else image.size


def stated_orientation(image: Image.Image) -> int:
    try:
        return known_orientation(image.getexif().get(ExifTags.Base.Orientation))
    except (SyntaxError, struct.error):
        # Viewers show a photo with unreadable EXIF as it is stored.
        return 1


def tiff_samples(stream: BinaryIO) -> np.ndarray:
    """The first page exactly as it is stored, [height, width, channels].

    Pillow cuts 16-bit colour to 8 bits, drops extra channels and divides by associated alpha, and OpenCV keeps neither
    CMYK, Lab nor extra channels. tifffile needs imagecodecs for LZW and Zstandard. Other photos load neither library.
    """
    import tifffile

    def is_anothers(_: logging.LogRecord, reader: int = threading.get_ident()) -> bool:
        return threading.get_ident() != reader

    # It logs every odd tag, which does not harm the pixels.
    tifffile.logger().addFilter(is_anothers)
    try:
        page = tifffile.TiffFile(stream).pages.first
    finally:
        tifffile.logger().removeFilter(is_anothers)
    if len(page.dataoffsets) == 1 and page.tags.valueof("StripByteCounts", (0,)) == (0,) and not page.is_tiled:
        # Some scanners leave out the length of an only strip.
        page.databytecounts = (page.parent.filehandle.size - page.dataoffsets[0],)
    if len(page.dataoffsets) < math.prod(page.chunked) or not all(page.databytecounts):
        # tifffile would fill the gaps with black.
        raise EOFError("the pixel data is incomplete")
    if page.compression not in WITH_PREDICTOR:
        page.predictor = 1
    samples = page.asarray(squeeze=False, maxworkers=1)[:, 0]  # [planes, height, width, interleaved channels]
    return np.moveaxis(samples, 0, 2).reshape(page.imagelength, page.imagewidth, -1)


@contextmanager
def _decoding(format_name: str | None = None, size: tuple[int, int] = (0, 0)) -> Iterator[None]:
    # `warnings.catch_warnings` swaps the whole list, and threads that overlap would leave the wrong one in place.
    filters: Any = warnings.filters
    filters.insert(0, IGNORE_ODD_METADATA)
    try:
        with np.errstate(all="ignore"):
            yield
    except TiltError:
        raise
    except UnidentifiedImageError:
        raise PhotoError("not a picture in a known format") from None
    except MemoryError:
        raise PhotoError(TOO_LITTLE_MEMORY) from None
    except Image.DecompressionBombError as error:
        raise PhotoError(str(error)) from None
    except Exception as error:  # a damaged file can make a decoder raise anything
        if (reason := getattr(error, "strerror", None)) is None and "truncated" not in str(error).lower():
            # Most codecs report an allocation that failed in the same words as bad data.
            check_memory(format_name, size)
        words = error.args[0].decode() if error.args and isinstance(error.args[0], bytes) else str(error)  # as rawpy's
        raise PhotoError(reason or f"damaged or cut short ({words.strip()})") from error
    finally:
        with suppress(ValueError):  # the host has reset its filters
            filters.remove(IGNORE_ODD_METADATA)


def _open(path: Path, stream: BinaryIO) -> Image.Image:
    if not is_raw(path):
        if _is_raw_preview(image := open_stream(stream)):
            raise PhotoError("holds only the preview of a RAW file; give it its camera's suffix, such as .dng")
        return image
    if not can_read_raw():
        raise PhotoError(NEEDS_RAWPY)
    from tilt_keras.photos.raw import RawImageFile

    _within_limit((image := RawImageFile(path, stream)).size)
    return image


def _within_limit(size: tuple[int, int]) -> tuple[int, int]:
    if math.prod(size) > MAX_PIXELS:
        raise PhotoError(f"larger than the limit of {MAX_PIXELS // 1_000_000} megapixels")
    return size


def _webp_size(header: bytes) -> tuple[int, int]:
    # For an extended, a lossless and a lossy file: where the width starts, the bits that hold a side, and its minimum.
    start, bits, least = {b"X": (24, 24, 1), b"L": (21, 14, 1)}.get(header[15:16], (26, 16, 0))
    sides, mask = int.from_bytes(header[start:], "little"), 0xFFFFFF if bits == 24 else 0x3FFF
    return (sides & mask) + least, (sides >> bits & mask) + least


def _is_raw_preview(image: Image.Image) -> bool:
    if not isinstance(image, TiffImageFile):
        return False
    is_reduced = image.tag_v2.get(ExifTags.Base.NewSubfileType, 0) & 1
    return bool(is_reduced) or ExifTags.Base.DNGVersion in image.tag_v2


def _has_deep_planes(image: Image.Image) -> bool:
    """16-bit colour stored channel by channel, as Photoshop can. Pillow decodes it to noise."""
    if not isinstance(image, TiffImageFile) or image.mode not in ("RGB", "RGBA"):
        return False
    return image.tag_v2.get(ExifTags.Base.PlanarConfiguration) == 2 and 16 in image.tag_v2[ExifTags.Base.BitsPerSample]


def _read_deep_planes(path: Path, image: Image.Image) -> Image.Image:
    with path.open("rb") as stream:
        samples = oriented(tiff_samples(stream), stated_orientation(image))
    return Image.fromarray((samples[..., :3] >> 8).astype(np.uint8))


def _upright_rgb(image: Image.Image, short_side: int) -> Image.Image:
    if 0 in image.size:
        raise PhotoError("the picture has no pixels")
    # Loading comes first: Pillow applies a TIFF's orientation as it loads, and then drops the tag.
    image.load()
    transpose = UPRIGHT_BY_ORIENTATION.get(stated_orientation(image))
    image = _eight_bit(image)
    scale = short_side / min(image.size)
    if scale < 1:
        size = (round(image.width * scale), round(image.height * scale))
        image = image.resize(size, Image.Resampling.BILINEAR, reducing_gap=REDUCING_GAP)
    if image.mode == "RGBA":
        image = Image.alpha_composite(Image.new("RGBA", image.size, BACKDROP), image)
    image = image.convert("RGB")
    image.info = {}
    return image if transpose is None else image.transpose(transpose)


def _eight_bit(image: Image.Image) -> Image.Image:
    """In a mode that resizes smoothly: L, RGB or RGBA."""
    if image.mode.startswith(("I", "F")):
        # Pillow would clip these at 255. Scanners fill 10, 12 or 16 bits, so the brightest pixel sets the scale.
        values = np.nan_to_num(np.asarray(image, np.float32)).clip(0)
        return Image.fromarray((values * (255 / (values.max() or 1))).astype(np.uint8))
    mode = "RGBA" if image.has_transparency_data else "L" if image.mode in ("1", "L") else "RGB"
    return image if image.mode == mode else image.convert(mode)


def _from_array(pixels: np.ndarray) -> Image.Image:
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[..., 0]
    if not (pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] in (3, 4))) or pixels.size == 0:
        raise PhotoError(f"an array must be [height, width] or [height, width, 1, 3 or 4], not {list(pixels.shape)}")
    if pixels.dtype == np.uint8:
        return Image.fromarray(pixels)
    if pixels.dtype.kind not in "biuf" or not np.isfinite(pixels).all():
        raise PhotoError("an array must hold finite numbers")
    brightest = pixels.max()
    # Resampling lets floats of 0 to 1 overshoot a little.
    white = 1 if brightest < 2 else 255 if brightest < 300 else float(brightest)
    return Image.fromarray((pixels.astype(np.float32) * (255 / white)).round().clip(0, 255).astype(np.uint8))
