"""JPEG: a quarter turn changes only the orientation tags, and any other is coded anew with the source's own tables."""

import hashlib
import io
import struct
from dataclasses import replace
from typing import Any

from PIL import JpegImagePlugin

from tilt_keras.photos.geometry import Levelling, known_orientation, rescaled, turned_orientation
from tilt_keras.photos.jpeg_segments import (
    ADOBE,
    EXIF,
    EXTENDED_XMP,
    ICC,
    ISO_GAIN_MAP,
    JFIF,
    JFXX,
    JUMBF,
    MAX_PAYLOAD,
    MPF,
    PHOTOSHOP,
    START,
    XMP,
    Jpeg,
    Segment,
    header,
    parse_jpeg,
)
from tilt_keras.photos.reading import check_memory, open_stream, stated_orientation
from tilt_keras.photos.warping import warp_image
from tilt_keras.photos.writing import exif, xmp
from tilt_keras.photos.writing.attachments import find_attachments, listing, relisted
from tilt_keras.photos.writing.job import Job, check_sides, saved
from tilt_keras.photos.writing.xmp import turned_resources

LONGEST_SIDE = 65_500
YCCK = b"\2"
SUBSAMPLING_BY_RATIO = {(2, 1): "4:2:2", (2, 2): "4:2:0"}
KNOWN = (JFIF, EXIF, XMP, EXTENDED_XMP, ICC, MPF, ISO_GAIN_MAP, JUMBF, PHOTOSHOP, ADOBE)
GUID_LENGTH = 32
EXTENSION_ROOM = MAX_PAYLOAD - len(EXTENDED_XMP.signature) - GUID_LENGTH - 8


def turn_jpeg(job: Job) -> bytes:
    source = parse_jpeg(job.content)
    orientation = stated_orientation(job.image)
    turn = job.stored_levelling(job.image.size, orientation)
    if job.exact_quarters is not None:
        if content := _reoriented(job, source, turned_orientation(orientation, job.exact_quarters)):
            return content
        job.left_behind.append("exact pixels")
    check_sides(turn, LONGEST_SIDE, "JPEG")
    attachments = find_attachments(job.content, source)
    job.left_behind.extend(attachments.untransferable)
    coded = _recoded(source, turn)
    if attachments.gain_map is None:
        segments = ISO_GAIN_MAP.replaced(_turned_segments(source.metadata, turn, job.left_behind), [])
        return b"".join([header(segments + coded.tables), coded.scans, attachments.notes])
    gain_map = _turned_gain_map(attachments.gain_map, turn, job.left_behind)
    segments = _turned_segments(source.metadata, turn, job.left_behind, len(gain_map))
    bytes_after = sum(len(bytes(table)) for table in coded.tables) + len(coded.scans)
    pictures = listing(len(header(segments)), bytes_after, attachments.gain_map_attribute, len(gain_map))
    return b"".join([header([*segments, pictures, *coded.tables]), coded.scans, gain_map, attachments.notes])


def jpeg_losses(job: Job) -> list[str]:
    source = parse_jpeg(job.content)
    nouns = find_attachments(job.content, source).untransferable
    _turned_segments(source.metadata, job.stored_levelling(job.image.size), nouns)
    return nouns


def _reoriented(job: Job, source: Jpeg, orientation: int) -> bytes | None:
    # Decoding at an eighth of the size is enough to find out that a file is cut short.
    job.image.draft(None, (1, 1))
    job.image.load()
    segments = _reoriented_segments(_unsigned(source.segments, job.left_behind), orientation)
    if segments is None:
        return None
    if any(block.strip(b"\0") and not exif.is_readable(block) for block in _exif_blocks(source.segments)):
        job.left_behind.append("damaged EXIF")
    trailer = bytearray(job.content[source.end :])
    for picture in find_attachments(job.content, source).pictures:
        # A preview or a second view with no tag of its own follows the main picture's.
        for segment in filter(EXIF.matches, picture.segments):
            if own := exif.orientation_of(segment.payload):
                new = turned_orientation(known_orientation(own), job.exact_quarters or 0)
                start = segment.position - source.end
                trailer[start : start + len(segment.payload)] = exif.with_orientation(segment.payload, new)
    return b"".join([header(relisted(source, segments)), source.scans, trailer])


def _turned_gain_map(gain_map: Jpeg, picture_turn: Levelling, left_behind: list[str]) -> bytes:
    """A gain map covers the stored picture at a resolution of its own."""
    turn = rescaled(picture_turn, _opened(gain_map).size)
    coded = _recoded(gain_map, turn)
    # A length, any length, keeps the XMP that describes the map.
    segments = _turned_segments(gain_map.metadata, turn, left_behind, gain_map_length=0)
    return header(segments + coded.tables) + coded.scans


def _recoded(source: Jpeg, turn: Levelling) -> Jpeg:
    """The turned picture, in the colour space that the source's JFIF and Adobe segments declare."""
    with _opened(source) as image:
        options = _coding_options(image)
        # Turning the channels as they are stored saves two conversions, and the rounding in them.
        image.draft(None if options["keep_rgb"] else "YCbCr", None)
        turned = warp_image(image, turn)
        image.close()
    try:
        return parse_jpeg(saved(turned, "JPEG", progressive="progressive" in turned.info, **options))
    except OSError:
        check_memory("JPEG", turn.size)
        # Pillow's buffer for a progressive file holds two bytes a pixel, and heavy grain at top quality needs more.
        return parse_jpeg(saved(turned, "JPEG", **options))


def _opened(source: Jpeg) -> JpegImagePlugin.JpegImageFile:
    """Pillow cannot write YCCK, so those channels are passed off as CMYK and go through unconverted."""
    adobe = [body[:6] + b"\0" if body[6:7] == YCCK else body for body in ADOBE.bodies(source.segments)]
    segments = [*filter(JFIF.matches, source.segments), *map(ADOBE.segment, adobe), *source.tables]
    image = open_stream(io.BytesIO(header(segments) + source.scans))
    assert isinstance(image, JpegImagePlugin.JpegImageFile)
    if image.mode != "CMYK" and adobe != ADOBE.bodies(source.segments):
        # Three channels that claim to be YCCK are YCbCr to every decoder.
        return _opened(replace(source, segments=source.tables))
    return image


def _coding_options(image: JpegImagePlugin.JpegImageFile) -> dict[str, Any]:
    names, across, down, table_numbers = zip(*image.layer, strict=True)
    # Pillow gives channel i table i, and the last table to all the rest.
    numbers = list(table_numbers)
    while len(numbers) > 1 and numbers[-1] == numbers[-2]:
        numbers.pop()
    says_rgb = image.info.get("adobe_transform", 0 if bytes(names) == b"RGB" else 1) == 0
    is_rgb = image.mode == "RGB" and says_rgb and "jfif" not in image.info
    # A layout that Pillow cannot write gets full-resolution colour, which loses nothing.
    ratios = {(across[0] / x, down[0] / y) for x, y in zip(across[1:], down[1:], strict=True)}
    subsampling = SUBSAMPLING_BY_RATIO.get(ratios.pop(), "4:4:4") if len(ratios) == 1 and not is_rgb else "4:4:4"
    tables = [image.quantization[number] for number in numbers]
    return {"qtables": tables, "subsampling": subsampling, "keep_rgb": is_rgb}


def _turned_segments(
    segments: list[Segment], turn: Levelling, left_behind: list[str], gain_map_length: int | None = None
) -> list[Segment]:
    """Metadata for pixels that are now stored upright. It lists no further pictures, and keeps unknown segments."""
    segments = MPF.replaced(_without_previews(JFXX.replaced(_unsigned(segments, left_behind), [])), [])
    segments = [_turned_jfif(segment, turn) if JFIF.matches(segment) else segment for segment in segments]
    blocks = [exif.turned_exif(block, turn, left_behind) for block in _exif_blocks(segments)]
    segments = EXIF.replaced(segments, [segment for block in blocks for segment in EXIF.spread(block)])
    resources = turned_resources(b"".join(PHOTOSHOP.bodies(segments)), turn, left_behind)
    segments = PHOTOSHOP.replaced(segments, PHOTOSHOP.spread(resources))
    packets = [xmp.turned_xmp(packet, turn, left_behind, gain_map_length) for packet in XMP.bodies(segments)]
    for guid, extension in _extensions(segments).items():
        turned = xmp.turned_xmp(extension, turn, left_behind, gain_map_length)
        if turned != extension:
            new_guid = hashlib.md5(turned, usedforsecurity=False).hexdigest().upper().encode()
            packets = [packet.replace(guid, new_guid) for packet in packets]
            old = [segment for segment in segments if segment.payload.startswith(EXTENDED_XMP.signature + guid)]
            segments = [segment for segment in segments if segment not in old] + _extension_segments(new_guid, turned)
    return XMP.replaced(segments, [XMP.segment(_fitted(packet)) for packet in packets])


def _reoriented_segments(segments: list[Segment], orientation: int) -> list[Segment] | None:
    """Metadata for the same stored pixels, shown another way, or None if EXIF has no room to say so."""
    blocks = [block for block in _exif_blocks(segments) if exif.is_readable(block)] or [exif.EMPTY]
    room = MAX_PAYLOAD - len(EXIF.signature)
    new = []
    for block in blocks:
        changed = exif.with_orientation(block, orientation)
        if len(changed) > max(room, len(block)):
            changed = exif.with_orientation(exif.without_thumbnails(block), orientation)
        if len(changed) > max(room, len(block)):
            return None
        new += EXIF.spread(changed)
    if not EXIF.bodies(segments):
        # Readers look for EXIF at the very start, or right after JFIF.
        index = int(JFIF.matches(segments[0]))
        segments = [*segments[:index], EXIF.segment(exif.EMPTY), *segments[index:]]
    return [
        XMP.segment(xmp.xmp_with_orientation(XMP.body(segment), orientation)) if XMP.matches(segment) else segment
        for segment in EXIF.replaced(segments, new)
    ]


def _exif_blocks(segments: list[Segment]) -> list[bytes]:
    """A further EXIF segment continues the one before, unless it has a header of its own."""
    blocks: list[bytes] = []
    for body in EXIF.bodies(segments):
        if blocks and not body.startswith((b"II*\0", b"MM\0*")):
            blocks[-1] += body
        else:
            blocks.append(body)
    return blocks


def _unsigned(segments: list[Segment], left_behind: list[str]) -> list[Segment]:
    """A C2PA signature covers the bytes of the file, so that any change makes it read as forged."""
    if not any(b"c2pa" in body for body in JUMBF.bodies(segments)):
        return segments
    left_behind.append("content credentials")
    return JUMBF.replaced(segments, [])


def _without_previews(segments: list[Segment]) -> list[Segment]:
    """FlashPix and several makers keep a small JPEG in a run of segments of their own."""
    unknown = [segment for segment in segments if not any(kind.matches(segment) for kind in KNOWN)]
    markers = {one.marker for one in unknown if START.search(one.payload[:64])}
    return [segment for segment in segments if segment.marker not in markers or segment not in unknown]


def _turned_jfif(segment: Segment, turn: Levelling) -> Segment:
    body = JFIF.body(segment)
    if len(body) < 9:
        return segment
    x_density, y_density, no_thumbnail = body[3:5], body[5:7], bytes(2)
    return JFIF.segment(body[:3] + (y_density + x_density if turn.swaps_axes else x_density + y_density) + no_thumbnail)


def _extensions(segments: list[Segment]) -> dict[bytes, bytes]:
    """Each piece starts with its packet's GUID, the packet's length and its own offset."""
    packets: dict[bytes, bytes] = {}
    for body in sorted(EXTENDED_XMP.bodies(segments)):
        packets[body[:GUID_LENGTH]] = packets.get(body[:GUID_LENGTH], b"") + body[GUID_LENGTH + 8 :]
    return packets


def _extension_segments(guid: bytes, packet: bytes) -> list[Segment]:
    return [
        EXTENDED_XMP.segment(guid + struct.pack(">II", len(packet), start) + packet[start : start + EXTENSION_ROOM])
        for start in range(0, len(packet), EXTENSION_ROOM)
    ]


def _fitted(packet: bytes) -> bytes:
    """Longer numbers can overfill a full segment. The padding at a packet's end is there to make room for them."""
    if len(XMP.signature) + len(packet) <= MAX_PAYLOAD:
        return packet
    body, mark, end = packet.rpartition(b"<?xpacket end")
    return body.rstrip() + mark + end.rstrip()
