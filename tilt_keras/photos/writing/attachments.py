"""What cameras put behind a JPEG's picture: previews, gain maps, depth maps, video and notes of their own.

The header lists the pictures among them (MPF, CIPA DC-007), with offsets that count from the list's own TIFF header.
"""

import re
import struct
from dataclasses import dataclass, field

from tilt_keras.photos.writing.exif import LONG, UNDEFINED, Directories
from tilt_keras.photos.writing.jpeg_segments import (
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
from tilt_keras.photos.writing.xmp import describes_gain_map

PADDING = b"\0\xff"
VIDEO = re.compile(rb"\0\0\0.ftyp", re.DOTALL)
DEPTH = re.compile(rb"depth|disparity", re.IGNORECASE)
# Notes such as Samsung's time and place are far smaller than this, and anything that covers the picture is larger.
LONGEST_NOTES = 16_384
VERSION, COUNT, ENTRIES = 0xB000, 0xB001, 0xB002
PRIMARY, PREVIEW = 0x030000, 0x01
ENTRY_SIZE = 16


@dataclass
class Attachments:
    gain_map: Jpeg | None = None  # Ultra HDR or ISO 21496-1
    gain_map_attribute: int = 0
    pictures: list[Jpeg] = field(default_factory=list)  # all others
    notes: bytes = b""  # stay true when the picture is turned
    untransferable: list[str] = field(default_factory=list)


def find_attachments(content: bytes, primary: Jpeg) -> Attachments:
    found = Attachments()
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
        if not is_preview:
            found.untransferable.append(_picture_noun(picture))
    rest = b"".join(gap for gap in (*gaps, content[position:]) if gap.strip(PADDING))
    if noun := _data_noun(rest):
        found.untransferable.append(noun)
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
    return "depth" if DEPTH.search(description) else "further pictures"


def _data_noun(rest: bytes) -> str | None:
    if VIDEO.search(rest):
        return "motion"
    if len(rest) <= LONGEST_NOTES and not START.search(rest):
        return None
    return "depth" if DEPTH.search(rest) else "data after the picture"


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
