"""A JPEG as its header segments and its coded picture."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

START_OF_IMAGE = b"\xff\xd8"
START = re.compile(rb"\xff\xd8\xff[\xc0-\xc4\xdb\xdd\xe0-\xef\xfe]")
# Stuffed zeros, restarts and fill bytes are no segments. Decoders skip stray bytes between segments, and so does this.
MARKER = re.compile(rb"\xff[\xc0-\xcf\xd8-\xfe]")
# What ends a scan, without and with restart markers in it.
SCAN_END, RESTARTING_SCAN_END = re.compile(rb"\xff[^\0\xff]"), re.compile(rb"\xff[^\0\xd0-\xd7\xff]")
SEQUENTIAL_FRAMES, RESTART_INTERVAL = (0xC0, 0xC1, 0xC9), 0xDD
END_OF_IMAGE, START_OF_SCAN, APP0, COMMENT = 0xD9, 0xDA, 0xE0, 0xFE
MAX_PAYLOAD = 65533


@dataclass(frozen=True)
class Segment:
    marker: int
    payload: bytes
    position: int = field(default=0, compare=False)  # of the payload, in the file that it was read from

    @property
    def is_metadata(self) -> bool:
        return APP0 <= self.marker < APP0 + 16 or self.marker == COMMENT

    def __bytes__(self) -> bytes:
        if len(self.payload) > MAX_PAYLOAD:
            raise ValueError("a metadata segment is too long for JPEG")
        return bytes((0xFF, self.marker)) + (len(self.payload) + 2).to_bytes(2) + self.payload


@dataclass(frozen=True)
class Kind:
    """Segments that share a marker and a signature."""

    marker: int
    signature: bytes

    def matches(self, segment: Segment) -> bool:
        return segment.marker == self.marker and segment.payload.startswith(self.signature)

    def bodies(self, segments: list[Segment]) -> list[bytes]:
        return [self.body(segment) for segment in segments if self.matches(segment)]

    def body(self, segment: Segment) -> bytes:
        return segment.payload[len(self.signature) :]

    def segment(self, body: bytes) -> Segment:
        return Segment(self.marker, self.signature + body)

    def spread(self, body: bytes) -> list[Segment]:
        room = MAX_PAYLOAD - len(self.signature)
        return [self.segment(body[start : start + room]) for start in range(0, len(body), room)]

    def replaced(self, segments: list[Segment], new: list[Segment]) -> list[Segment]:
        """`new` in the place of the first segment of this kind, or else at the end, and no other of this kind."""
        index = next((index for index, segment in enumerate(segments) if self.matches(segment)), len(segments))
        return segments[:index] + new + [segment for segment in segments[index:] if not self.matches(segment)]


JFIF = Kind(0xE0, b"JFIF\0")
JFXX = Kind(0xE0, b"JFXX\0")
EXIF = Kind(0xE1, b"Exif\0\0")
XMP = Kind(0xE1, b"http://ns.adobe.com/xap/1.0/\0")
EXTENDED_XMP = Kind(0xE1, b"http://ns.adobe.com/xmp/extension/\0")
ICC = Kind(0xE2, b"ICC_PROFILE\0")
MPF = Kind(0xE2, b"MPF\0")
ISO_GAIN_MAP = Kind(0xE2, b"urn:iso:std:iso:ts:21496:-1\0")
JUMBF = Kind(0xEB, b"JP")
PHOTOSHOP = Kind(0xED, b"Photoshop 3.0\0")
ADOBE = Kind(0xEE, b"Adobe")


@dataclass(frozen=True)
class Jpeg:
    segments: list[Segment]  # all before the first scan
    scans: memoryview
    start: int
    end: int

    @property
    def is_closed(self) -> bool:
        return self.scans[-2:] == bytes((0xFF, END_OF_IMAGE))

    @property
    def metadata(self) -> list[Segment]:
        return [segment for segment in self.segments if segment.is_metadata]

    @property
    def tables(self) -> list[Segment]:
        return [segment for segment in self.segments if not segment.is_metadata]


def parse_jpeg(content: bytes, start: int = 0) -> Jpeg:
    """The JPEG that begins at `start`. Without an end marker it runs to the next foreign marker, or to the end."""
    segments: list[Segment] = []
    scans_start, position, end = None, start + 2, len(content)
    while match := MARKER.search(content, position):
        marker = match[0][1]
        if marker == END_OF_IMAGE or match[0] == START_OF_IMAGE:
            end = match.end() if marker == END_OF_IMAGE else match.start()
            break
        position = match.end() + max(2, int.from_bytes(content[match.end() : match.end() + 2]))
        if scans_start is None and marker == START_OF_SCAN:
            scans_start = match.start()
            if _is_only_scan(segments, content[match.end() + 2 : position]):
                end = _scan_end(content, position, segments)
                break
        elif scans_start is None:
            segments.append(Segment(marker, content[match.end() + 2 : position], match.end() + 2))
    if scans_start is None:
        raise ValueError("a JPEG has no picture data")
    return Jpeg(segments, memoryview(content)[scans_start:end], start, end)


def _is_only_scan(segments: list[Segment], scan_header: bytes) -> bool:
    """Whether it has all the channels of a frame that is not progressive."""
    return any(one.marker in SEQUENTIAL_FRAMES and one.payload[5:6] == scan_header[:1] for one in segments)


def _scan_end(content: bytes, start: int, segments: list[Segment]) -> int:
    restarts = any(one.marker == RESTART_INTERVAL and any(one.payload) for one in segments)
    if not (match := (RESTARTING_SCAN_END if restarts else SCAN_END).search(content, start)):
        return len(content)
    return match.end() if match[0][1] == END_OF_IMAGE else match.start()


def header(segments: list[Segment]) -> bytes:
    return START_OF_IMAGE + b"".join(map(bytes, segments))


def embedded_jpegs(content: bytes, position: int = 0) -> Iterator[tuple[int, int]]:
    """The start and end of each whole JPEG inside other data."""
    while match := START.search(content, position):
        position = match.end()
        try:
            jpeg = parse_jpeg(content, match.start())
        except ValueError:
            continue
        if jpeg.is_closed:
            yield jpeg.start, jpeg.end
            position = jpeg.end
