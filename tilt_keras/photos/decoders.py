"""Pillow's decoders, mended where they refuse a sound file or apply a limit that belongs to the host program."""

import io
import zlib
from contextlib import suppress
from typing import Any

from PIL import ExifTags, Image, PngImagePlugin
from PIL.JpegImagePlugin import JpegImageFile
from PIL.TiffImagePlugin import TiffImageFile

from tilt_keras.photos.jpeg_segments import parse_jpeg

# Enough for libjpeg to look ahead from the last block. As codes they are invalid, and stand for two blocks at most.
LOOK_AHEAD = b"\xff\0" * 8
LONGEST_METADATA = 64 << 20
METADATA_CHUNKS = (b"iCCP", b"tEXt", b"zTXt", b"iTXt")


class JpegFile(JpegImageFile):
    def load_read(self, read_bytes: int) -> bytes:
        """The whole picture at once, because the arithmetic decoder cannot wait for more.

        Some phones leave out the end marker. At that marker or any other, libjpeg would paint missing lines grey, so
        it is shown none, and runs out of data if lines are missing.
        """
        assert self.fp
        if not (content := self.fp.read()) or (jpeg := parse_jpeg(content)).is_closed:
            return content
        return content[: jpeg.end] + LOOK_AHEAD


class PngFile(PngImagePlugin.PngImageFile):
    def __setattr__(self, name: str, value: Any) -> None:
        # Pillow makes its chunk reader and uses it in one method, so this is the only place to swap it.
        super().__setattr__(name, _PngChunks(value.fp) if name == "png" and value else value)


class _PngChunks(PngImagePlugin.PngStream):
    """Pillow refuses a file for one profile or text of over a megabyte. This reads the profile and skips the text."""

    def call(self, cid: bytes, pos: int, length: int) -> bytes:
        if cid not in METADATA_CHUNKS:
            return super().call(cid, pos, length)
        if self.text_memory < LONGEST_METADATA:
            with suppress(ValueError):
                return super().call(cid, pos, length)
        assert self.fp
        self.fp.seek(pos)
        data = self.fp.read(length)
        if cid == b"iCCP":
            with suppress(ValueError, zlib.error):
                self.im_info["icc_profile"] = inflated(data.partition(b"\0")[2][1:])
        return data


def inflated(data: bytes) -> bytes:
    inflater = zlib.decompressobj()
    metadata = inflater.decompress(data, LONGEST_METADATA)
    if not inflater.eof:
        raise ValueError("compressed metadata is cut short or too long")
    return metadata


class TiffFile(TiffImageFile):
    def load_prepare(self) -> None:
        # Pillow applies its size limit unless the memory is there already.
        stored_size = (self.tag_v2[ExifTags.Base.ImageWidth], self.tag_v2[ExifTags.Base.ImageLength])
        self.im = Image.new(self.mode, stored_size, None).im
        super().load_prepare()


class WebPStream(io.BytesIO):
    """Pillow applies its size limit to the first 30 bytes that it reads, so it is given those in two parts."""

    def read(self, size: int | None = -1) -> bytes:
        return super().read(16 if size == 30 and not self.tell() else size)
