"""A camera's RAW file as a PIL image, through LibRaw."""

import io
import math
import struct
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import rawpy
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from tilt_keras.photos.decoders import JpegFile

# LibRaw's flip is three bits: mirror, flip and transpose.
ORIENTATION_BY_FLIP = (1, 2, 4, 3, 5, 8, 6, 7)
# A preview leaves out the sensor's rim. One that differs more has been cropped, padded or turned.
ASPECT_TOLERANCE = 0.02


class RawImageFile(ImageFile.ImageFile):
    """The sensor's whole frame, as the sensor lay, with the orientation in its EXIF as for a JPEG.

    Developing takes seconds, so `draft` settles for the camera's preview if that is large enough and of the same shape.
    """

    format = "RAW"

    def __init__(self, path: Path, stream: BinaryIO) -> None:
        try:
            # Given a name, LibRaw reads only the parts that it needs. But rawpy takes no name that is not Unicode.
            self._raw = rawpy.imread(str(path) if str(path).isprintable() else stream)
        except rawpy.LibRawFileUnsupportedError:
            raise UnidentifiedImageError from None
        super().__init__(stream)

    def _open(self) -> None:
        sizes = self._raw.sizes
        stretch = sizes.pixel_aspect
        self._size = round(sizes.width * max(stretch, 1)), round(sizes.height / min(stretch, 1))
        self._mode, self._preview = "RGB", self._embedded_preview()
        self._decode: Any = self._develop
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = ORIENTATION_BY_FLIP[sizes.flip % 8]
        if self._preview and (taken := _time_taken(self._preview)):
            exif[ExifTags.IFD.Exif] = {ExifTags.Base.DateTimeOriginal: taken}
        self.info["exif"] = exif.tobytes()
        with suppress(SyntaxError, struct.error, KeyError):  # a DNG is a TIFF, and holds an editor's settings itself
            assert self.fp
            self.fp.seek(0)
            (tags := Image.Exif()).load_from_fp(self.fp)
            self.info["xmp"] = tags[ExifTags.Base.XMLPacket]

    def draft(self, mode: str | None, size: tuple[int, int] | None) -> None:
        side, preview = min(size or self.size), self._preview
        if preview and min(preview.size) >= side and _has_shape_of(preview, self):
            preview.draft(None, size)
            self._decode = lambda: _loaded(preview) or self._develop(half_size=min(self.size) >= 2 * side)
        elif min(self.size) >= 2 * side:
            self._decode = lambda: self._develop(half_size=True)

    def load(self) -> Any:
        if self._decode:
            picture, self._decode = self._decode().convert("RGB"), None
            self.im, self._size = picture.im, picture.size
        return Image.Image.load(self)

    def __exit__(self, *exception: object) -> None:
        self._raw.close()
        self._decode = self._preview = None
        super().__exit__(*exception)

    def _develop(self, half_size: bool = False) -> Image.Image:
        return _as_image(self._raw.postprocess(half_size=half_size, use_camera_wb=True, user_flip=0))

    def _embedded_preview(self) -> Image.Image | None:
        with suppress(rawpy.LibRawNonFatalError, SyntaxError, OSError):
            data = self._raw.extract_thumb().data
            return JpegFile(io.BytesIO(data)) if isinstance(data, bytes) else _as_image(data)
        return None


def _as_image(pixels: Any) -> Image.Image:
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def _has_shape_of(preview: Image.Image, frame: Image.Image) -> bool:
    return math.isclose(preview.width / preview.height, frame.width / frame.height, rel_tol=ASPECT_TOLERANCE)


def _loaded(preview: Image.Image) -> Image.Image | None:
    """None if it is damaged, which the sensor's data need not be."""
    with suppress(OSError, ValueError):
        preview.load()
        return preview
    return None


def _time_taken(preview: Image.Image) -> str | None:
    """LibRaw gives a preview without EXIF the file's time, or the start of 1970 in the local zone."""
    exif = preview.getexif()
    taken = str(exif.get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.DateTimeOriginal, exif.get(ExifTags.Base.DateTime)))
    return taken if taken.startswith(("199", "2")) else None
