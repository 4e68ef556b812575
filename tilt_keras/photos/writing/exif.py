"""EXIF, and the directories of tagged values (IFDs) that it shares with TIFF files and a JPEG's list of pictures.

EXIF is updated where it lies. Nothing moves, because maker notes hold offsets that only their maker understands.
"""

import struct
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from PIL.ExifTags import IFD, Base

from tilt_keras.photos.geometry import Levelling
from tilt_keras.photos.jpeg_segments import embedded_jpegs

SHORT, LONG, UNDEFINED = 3, 4, 7
# For each kind of value: the NumPy type of its parts, and how many parts make one value.
PARTS_BY_KIND = {
    **dict.fromkeys((1, 2, 7, 129), ("u1", 1)),  # bytes and text
    **{3: ("u2", 1), 4: ("u4", 1), 16: ("u8", 1)},
    **{6: ("i1", 1), 8: ("i2", 1), 9: ("i4", 1), 17: ("i8", 1)},
    **{5: ("u4", 2), 10: ("i4", 2)},  # fractions
    **{11: ("f4", 1), 12: ("f8", 1)},
    **{13: ("u4", 1), 18: ("u8", 1)},  # pointers to directories
}
PREFIX = b"Exif\0\0"
EMPTY = b"MM\0*" + struct.pack(">IHI", 8, 0, 0)
WIDTH_TAGS = (Base.ImageWidth, Base.ExifImageWidth, Base.RelatedImageWidth)
HEIGHT_TAGS = (Base.ImageLength, Base.ExifImageHeight, Base.RelatedImageLength)
AXIS_PAIRS = ((Base.XResolution, Base.YResolution), (Base.FocalPlaneXResolution, Base.FocalPlaneYResolution))
SUBJECT_TAGS = {0x9214, 0xA214}  # SubjectArea and SubjectLocation
THUMBNAIL_TAGS = ((Base.JpegIFOffset, Base.JpegIFByteCount), (Base.StripOffsets, Base.StripByteCounts))


class Entry(NamedTuple):
    kind: int
    values: np.ndarray  # a view: writing to it changes the data
    position: int
    values_position: int


Entries = dict[int, Entry]


class Directories:
    """Reads in place. Cameras write broken entries, so one that leads outside the data is passed over."""

    def __init__(self, data: bytes | bytearray | memoryview) -> None:
        if len(data) < 8 or bytes(data[:2]) not in (b"II", b"MM"):
            raise ValueError("no TIFF header")
        self.data = data
        self.order = "<" if data[:2] == b"II" else ">"
        self.is_big = self._number("H", 2) == 43
        self._count_code, self._offset_code = ("Q", "Q") if self.is_big else ("H", "I")
        self._count_size, self._offset_size = (8, 8) if self.is_big else (2, 4)
        self._entry_size = 4 + 2 * self._offset_size

    @property
    def first(self) -> int:
        return self._number(self._offset_code, self._offset_size)

    def chain(self) -> list[int]:
        """Where the top-level directories start: a TIFF's pages, or EXIF's picture and thumbnail."""
        offsets: dict[int, None] = {}
        offset = self.first
        while offset not in offsets and self.positions(offset):
            offsets[offset] = None
            offset = self._number(self._offset_code, self.positions(offset).stop)
        return list(offsets)

    def positions(self, offset: int) -> range:
        """Where each entry of a directory starts. The range stops at the link to the next directory."""
        start = offset + self._count_size
        count = min(self._number(self._count_code, offset), (len(self.data) - start) // self._entry_size)
        return range(start, start + (count if offset >= 8 else 0) * self._entry_size, self._entry_size)

    def entries(self, offset: int) -> Entries:
        entries = {}
        for position in self.positions(offset):
            tag, kind, count = struct.unpack_from(f"{self.order}HH{self._offset_code}", self.data, position)
            if kind not in PARTS_BY_KIND:
                continue
            code, parts = PARTS_BY_KIND[kind]
            size = count * parts * np.dtype(code).itemsize
            start = position + 4 + self._offset_size
            if size > self._offset_size:
                start = self._number(self._offset_code, start)
            if size and start + size <= len(self.data):
                values = np.frombuffer(self.data, self.order + code, count * parts, start)
                entries[tag] = Entry(kind, values, position, start)
        return entries

    def child(self, parent: Entries, tag: int) -> Entries:
        return self.entries(first_number(parent, tag, 0))

    def _number(self, code: str, position: int) -> int:
        if not 0 <= position <= len(self.data) - struct.calcsize(self.order + code):
            return 0
        return struct.unpack_from(self.order + code, self.data, position)[0]


def numbers(entries: Entries, tag: int) -> list[int]:
    return entries[tag].values.tolist() if tag in entries and entries[tag].values.dtype.kind in "iu" else []


def first_number(entries: Entries, tag: int, default: int) -> int:
    return next(iter(numbers(entries, tag)), default)


def turned_exif(exif: bytes, turn: Levelling, left_behind: list[str]) -> bytes:
    """EXIF for pixels that are now stored upright: their size, orientation 1, and no thumbnail."""
    if not is_readable(exif):
        if exif.removeprefix(PREFIX).strip(b"\0"):
            left_behind.append("damaged EXIF")
        return b""
    prefix, data = _split(without_thumbnails(exif))
    describe_turn(data, turn)
    return prefix + data


def describe_turn(data: bytearray, turn: Levelling) -> None:
    """Brings orientation, size, resolution and subject position up to date, in EXIF or in a whole TIFF file."""
    tiff = Directories(data)
    values: dict[int, int] = {Base.Orientation: 1}
    values |= dict.fromkeys(WIDTH_TAGS, turn.width) | dict.fromkeys(HEIGHT_TAGS, turn.height)
    for entries in _picture_directories(tiff):
        for tag in values.keys() & entries.keys():
            _set_number(data, tiff.order, entries[tag], values[tag])
        for tag in entries.keys() & SUBJECT_TAGS:
            _move_subject(entries[tag], turn)
        for x_tag, y_tag in AXIS_PAIRS:
            if turn.swaps_axes and x_tag in entries and y_tag in entries:
                x, y = (slice(entries[tag].position + 2, entries[tag].position + 12) for tag in (x_tag, y_tag))
                data[x], data[y] = data[y], data[x]


def with_orientation(exif: bytes, orientation: int, add: bool = True) -> bytes:
    """EXIF for the same stored pixels, shown another way. It grows only to `add` a tag that it lacks."""
    prefix, data = _split(exif)
    tiff = Directories(data)
    for offset in tiff.chain():
        if entry := tiff.entries(offset).get(Base.Orientation):
            _set_number(data, tiff.order, entry, orientation)
    if not add or Base.Orientation in tiff.entries(tiff.first):
        return prefix + data
    # The directory has no room for another entry, so a longer copy goes at the end.
    positions = tiff.positions(tiff.first)
    rows = {struct.unpack_from(tiff.order + "H", data, at)[0]: bytes(data[at : at + 12]) for at in positions}
    rows[Base.Orientation] = struct.pack(tiff.order + "HHIH2x", Base.Orientation, SHORT, 1, orientation)
    link = data[positions.stop : positions.stop + 4].ljust(4, b"\0") if positions else bytes(4)
    padding = bytes(len(data) % 2)
    struct.pack_into(tiff.order + "I", data, 4, len(data) + len(padding))
    table = struct.pack(tiff.order + "H", len(rows)) + b"".join(rows[tag] for tag in sorted(rows))
    return prefix + data + padding + table + link


def without_thumbnails(exif: bytes) -> bytes:
    """Unlinks the thumbnail, and blanks it and any preview in a maker note, which would still show the old frame."""
    prefix, data = _split(exif)
    tiff = Directories(data)
    link = tiff.positions(tiff.first).stop
    in_use = [(0, 8), (link, link + 4)]
    for entry in (entry for entries in _picture_directories(tiff) for entry in entries.values()):
        in_use += [
            (entry.position, entry.position + 12),
            (entry.values_position, entry.values_position + entry.values.nbytes),
        ]
    spans = list(embedded_jpegs(bytes(data)))
    for start, stop in _declared_thumbnails(tiff):
        # Editors that know nothing of the thumbnail leave its offset pointing into other values.
        if start < stop and not any(start < used_stop and used_start < stop for used_start, used_stop in in_use):
            spans.append((start, stop))
    if len(tiff.chain()) > 1:
        data[link : link + 4] = bytes(4)
    end, end_of_use = len(data), max(stop for _, stop in in_use)
    for start, stop in sorted(spans, reverse=True):
        data[start:stop] = bytes(stop - start)
        if start >= end_of_use and not data[stop:end].strip(b"\0"):
            end = min(end, start)
    return prefix + data[:end]


def is_readable(exif: bytes) -> bool:
    data = _split(exif)[1]
    if len(data) < 14 or data[:2] not in (b"II", b"MM"):
        return False
    tiff = Directories(data)
    return not tiff.is_big and 8 <= tiff.first <= len(data) - 2


def orientation_of(exif: bytes) -> int | None:
    if not is_readable(exif):
        return None
    tiff = Directories(_split(exif)[1])
    return first_number(tiff.entries(tiff.first), Base.Orientation, 0) or None


def _split(exif: bytes) -> tuple[bytes, bytearray]:
    start = 0
    while exif.startswith(PREFIX, start):
        start += len(PREFIX)
    return exif[:start], bytearray(exif[start:])


def _picture_directories(tiff: Directories) -> list[Entries]:
    main = tiff.entries(tiff.first)
    details = tiff.child(main, IFD.Exif)
    return [main, details, tiff.child(details, IFD.Interop), tiff.child(main, IFD.GPSInfo)]


def _declared_thumbnails(tiff: Directories) -> Iterator[tuple[int, int]]:
    for entries in map(tiff.entries, tiff.chain()[1:]):
        for starts, lengths in THUMBNAIL_TAGS:
            for start, length in zip(numbers(entries, starts), numbers(entries, lengths), strict=False):
                yield max(start, 0), min(start + length, len(tiff.data))


def _set_number(data: bytearray, order: str, entry: Entry, number: int) -> None:
    kind, layout = (LONG, "HII") if entry.kind == LONG or number > 0xFFFF else (SHORT, "HIH2x")
    struct.pack_into(order + layout, data, entry.position + 2, kind, 1, number)


def _move_subject(entry: Entry, turn: Levelling) -> None:
    """The values are x and y, then a diameter or a width and a height."""
    if entry.kind != SHORT or len(entry.values) < 2:
        return
    entry.values[:2] = turn.moved(*entry.values[:2]).round().clip(0, np.minimum(turn.size, 0xFFFF))
    if len(entry.values) == 4 and turn.swaps_axes:
        entry.values[2:] = entry.values[:1:-1].copy()
