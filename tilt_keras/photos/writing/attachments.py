"""What cameras put behind a JPEG's picture: previews, gain maps, depth maps, video and notes of their own.

The header lists the pictures among them (MPF, CIPA DC-007), with offsets that count from the list's own TIFF header.
"""

import io
import re
import struct
from dataclasses import dataclass, field

import numpy as np
from PIL import Image, ImageOps

from tilt_keras.photos.jpeg_segments import (
    ISO_GAIN_MAP,
    MPF,
    START,
    XMP,
    Jpeg,
    Segment,
    embedded_jpegs,
    header,
    parse_jpeg,
)
from tilt_keras.photos.reading import PhotoError, open_stream
from tilt_keras.photos.writing.exif import LONG, UNDEFINED, Directories
from tilt_keras.photos.writing.xmp import describes_gain_map

PADDING = b"\0\xff"
VIDEO = re.compile(rb"\0\0\0.ftyp", re.DOTALL)
DEPTH = re.compile(rb"depth|disparity", re.IGNORECASE)
# Notes such as Samsung's time and place are far smaller than this, and anything that covers the picture is larger.
LONGEST_NOTES = 16_384
FURTHER_PICTURES, OTHER_DATA = "further pictures", "data after the picture"
VERSION, COUNT, ENTRIES = 0xB000, 0xB001, 0xB002
PRIMARY, PREVIEW = 0x030000, 0x01
ENTRY_SIZE = 16
# Minolta's and Sony's cameras overwrite the first byte of their preview.
PREVIEW_AFTER_ITS_FIRST_BYTE = b"\xd8\xff\xdb\0\x84"
# A preview is compared with its picture at this size, and its levels differ by no more on average.
GLIMPSE_SIDE, PREVIEW_DIFFERENCE = 12, 8


@dataclass
class Attachments:
    gain_map: Jpeg | None = None  # Ultra HDR or ISO 21496-1
    gain_map_attribute: int = 0
    pictures: list[Jpeg] = field(default_factory=list)  # all others
    notes: bytes = b""  # stay true when the picture is turned
    untransferable: list[str] = field(default_factory=list)


def find_attachments(content: bytes, primary: Jpeg) -> Attachments:
    found = Attachments()
    if (spoiled := content.find(PREVIEW_AFTER_ITS_FIRST_BYTE, primary.end + 1)) > 0:
        content = b"".join([content[: spoiled - 1], b"\xff", content[spoiled:]])
    listed = _listed_pictures(primary)
    by_start = dict(listed)
    gaps, position = [], primary.end
    for index, (start, end) in enumerate(embedded_jpegs(content, primary.end)):
        # Whatever looks like a JPEG inside a video belongs to the video.
        if start not in by_start and VIDEO.search(content, position, start):
            continue
        gaps.append(content[position:start])
        position = end
        picture = parse_jpeg(content, start)
        # Editors that change the header often leave the offsets wrong, but not the order.
        attribute = by_start.get(start, listed[index][1] if index < len(listed) else 0)
        is_preview = attribute >> 16 & 0xFF == PREVIEW
        if found.gain_map is None and not is_preview and _is_gain_map(picture):
            found.gain_map, found.gain_map_attribute = picture, attribute & 0xFFFFFF
            continue
        found.pictures.append(picture)
        noun = _picture_noun(picture)
        if not (is_preview or (noun == FURTHER_PICTURES and _is_smaller_copy(picture, primary))):
            found.untransferable.append(noun)
    rest = b"".join(gap for gap in (*gaps, content[position:]) if gap.strip(PADDING))
    if not primary.is_closed:
        # Only a decoder can tell where the picture ends and other data starts.
        found.untransferable.append("motion" if VIDEO.search(primary.scans) else _data_noun(rest) or OTHER_DATA)
    elif other := _data_noun(rest):
        found.untransferable.append(other)
    elif not found.untransferable:
        # Notes may index what is attached, so they stay only if nothing else has to go.
        found.notes = rest
    return found


def relisted(source: Jpeg, segments: list[Segment]) -> list[Segment]:
    """Corrects the list for a header that changed length, while all after the header stays as it is."""
    index = next((index for index, segment in enumerate(segments) if MPF.matches(segment)), None)
    if index is None:
        return segments
    body = bytearray(MPF.body(segments[index]))
    order, positions = _entry_positions(bytes(body))
    length = len(header(segments)) + len(source.scans)
    shift = (length - len(header(segments[:index])) - 4) - (source.end - segments[index].position)
    for position in positions:
        size, offset = struct.unpack_from(order + "II", body, position + 4)
        corrected = (size, (offset + shift) % 2**32) if offset else (length if position == positions[0] else size, 0)
        struct.pack_into(order + "II", body, position + 4, *corrected)
    return [*segments[:index], MPF.segment(bytes(body)), *segments[index + 1 :]]


def listing(bytes_before: int, bytes_after: int, attribute: int, attached_length: int) -> Segment:
    """The list for a picture with one other right behind it, given the picture's bytes before and after the list."""
    entries_offset = 8 + 2 + 3 * 12 + 4
    body_length = entries_offset + 2 * ENTRY_SIZE
    picture_length = bytes_before + 4 + len(MPF.signature) + body_length + bytes_after
    return MPF.segment(
        struct.pack(">4sIH", b"MM\0*", 8, 3)
        + struct.pack(">HHI4s", VERSION, UNDEFINED, 4, b"0100")
        + struct.pack(">HHII", COUNT, LONG, 1, 2)
        + struct.pack(">HHII4x", ENTRIES, UNDEFINED, 2 * ENTRY_SIZE, entries_offset)
        + struct.pack(">III4x", PRIMARY, picture_length, 0)
        + struct.pack(">III4x", attribute, attached_length, body_length + bytes_after)
    )


def _is_gain_map(picture: Jpeg) -> bool:
    # A copy of the main picture announces a gain map too, with only a version: four bytes in the ISO segment.
    has_iso_parameters = any(len(body) > 4 for body in ISO_GAIN_MAP.bodies(picture.segments))
    return has_iso_parameters or any(map(describes_gain_map, XMP.bodies(picture.segments)))


def _picture_noun(picture: Jpeg) -> str:
    description = b"".join(XMP.bodies(picture.segments))
    if b"hdrgainmap" in description.lower():
        return "Apple gain map"
    return "depth" if DEPTH.search(description) else FURTHER_PICTURES


def _is_smaller_copy(picture: Jpeg, primary: Jpeg) -> bool:
    """Many cameras list their preview only in the maker note. Some pad it to another shape with black bars."""
    try:
        small, large = (open_stream(io.BytesIO(header(one.segments) + one.scans)) for one in (picture, primary))
        if small.width >= large.width or small.mode != large.mode:
            return False
        size = (GLIMPSE_SIDE * large.width // min(large.size), GLIMPSE_SIDE * large.height // min(large.size))
        for image in (small, large):
            image.draft(None, size)
        ours, theirs = (np.asarray(ImageOps.fit(one, size, Image.Resampling.BOX), float) for one in (small, large))
    except (OSError, ValueError, PhotoError):
        return False
    return bool(np.abs(ours - theirs).mean() <= PREVIEW_DIFFERENCE)


def _data_noun(rest: bytes) -> str | None:
    if VIDEO.search(rest):
        return "motion"
    if len(rest) <= LONGEST_NOTES and not START.search(rest):
        return None
    return "depth" if DEPTH.search(rest) else OTHER_DATA


def _listed_pictures(jpeg: Jpeg) -> list[tuple[int, int]]:
    """For all but the first, its start in the file and its attribute."""
    segment = next(filter(MPF.matches, jpeg.segments), None)
    if segment is None:
        return []
    body = MPF.body(segment)
    order, positions = _entry_positions(body)
    entries = [struct.unpack_from(order + "III", body, position) for position in positions[1:]]
    return [(segment.position + len(MPF.signature) + offset, attribute) for attribute, _, offset in entries]


def _entry_positions(body: bytes) -> tuple[str, range]:
    try:
        tiff = Directories(body)
        entry = tiff.entries(tiff.first)[ENTRIES]
    except (ValueError, KeyError):
        return ">", range(0)
    start = entry.values_position
    return tiff.order, range(start, start + entry.values.nbytes - ENTRY_SIZE + 1, ENTRY_SIZE)
