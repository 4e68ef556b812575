"""Whether a video file is shorter than its own headers say. To OpenCV, such a file simply ends."""

import os
from pathlib import Path
from typing import BinaryIO

MP4_OPENINGS = (b"ftyp", b"moov", b"mdat", b"wide", b"free")
MP4_CONTENT = (b"moov", b"moof", b"mdat")
MATROSKA = bytes.fromhex("1a45dfa3")
ASF = bytes.fromhex("3026b275")
TRANSPORT_SYNC = b"GGG"


def is_cut_short(file: Path) -> bool:
    """For MP4, QuickTime, Matroska, WebM, AVI, WMV and MPEG transport streams. False for any other."""
    with file.open("rb") as stream:
        start = stream.read(512)
        size = stream.seek(0, os.SEEK_END)
        if start[4:8] in MP4_OPENINGS:
            return _mp4_end(stream, size) > size
        if start.startswith(MATROSKA):
            return _matroska_end(start) > size
        if start.startswith(b"RIFF"):
            return _avi_end(stream) > size
        if start.startswith(ASF):
            header = int.from_bytes(start[16:24], "little")
            return header > size or header + int.from_bytes(_read(stream, header + 16, 8), "little") > size
    # AVCHD cameras put four bytes before each packet.
    return any(start[first::packet] == TRANSPORT_SYNC and size % packet for first, packet in ((0, 188), (4, 192)))


def _mp4_end(stream: BinaryIO, size: int) -> int:
    """Where the last box of content ends. Some cameras append data of their own that is no box."""
    position = end = 0
    while position < size:
        header = _read(stream, position, 16)
        length = int.from_bytes(header[:4])
        length = int.from_bytes(header[8:]) if length == 1 else length
        if length < 8:
            break
        position += length
        if header[4:8] in MP4_CONTENT:
            end = position
    return end


def _matroska_end(start: bytes) -> int:
    """Where the second element, the segment, ends. A live recording leaves its length open, as all ones."""
    end = 0
    for _ in range(2):
        field = start[end + 4 :]
        width = 9 - int.from_bytes(field[:1]).bit_length()
        all_ones = 2 ** (7 * width) - 1
        length = int.from_bytes(field[:width]) & all_ones
        if length == all_ones:
            return 0
        end += 4 + width + length
    return end


def _avi_end(stream: BinaryIO) -> int:
    """A large file is a row of RIFF chunks."""
    end = 0
    while (header := _read(stream, end + end % 2, 8)).startswith(b"RIFF"):
        end += end % 2 + 8 + int.from_bytes(header[4:], "little")
    return end


def _read(stream: BinaryIO, position: int, count: int) -> bytes:
    stream.seek(position)
    return stream.read(count)
