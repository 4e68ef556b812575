"""TIFF: new strips under the source's tags, in its byte order, depth and compression."""

import io
import re
import struct
from typing import NamedTuple

import numpy as np
from PIL import Image
from PIL.ExifTags import IFD, Base

from tilt_keras.photos.geometry import Levelling
from tilt_keras.photos.reading import WITH_PREDICTOR, stated_orientation, tiff_samples
from tilt_keras.photos.warping import warp_array, warp_image
from tilt_keras.photos.writing import exif
from tilt_keras.photos.writing.exif import LONG, UNDEFINED, Directories, Entries, first_number, numbers
from tilt_keras.photos.writing.job import Job, saved
from tilt_keras.photos.writing.xmp import turned_resources, turned_xmp

# What the samples mean: depth, colour space, channels, palette, extra channels, number format.
MEANING_TAGS = {258, 262, 277, 320, 338, 339}
# How they are laid out and compressed: size, strips, tiles, predictor, fax and JPEG options, YCbCr, value range.
LAYOUT_TAGS = {256, 257, 259, 266, 273, 278, 279, 280, 281, 284, 288, 289, 292, 293, 317, *range(322, 326), 340, 341}
LAYOUT_TAGS |= {347, *range(512, 522), *range(529, 533)}
GEO_TAGS = (33550, 33922, 34264, 34735, 34736, 34737)
NOUNS = {37724: "layers", 52545: "content credentials", **dict.fromkeys(GEO_TAGS, "georeferencing")}
SUB_DIRECTORIES = {IFD.Exif: (IFD.Interop,), IFD.GPSInfo: (), IFD.Interop: ()}
POINTER_KINDS = (13, 18)
ASSOCIATED_ALPHA, UNASSOCIATED_ALPHA, REDUCED = 1, 2, 1
WRITABLE = ("raw", "tiff_ccitt", "group3", "group4", "tiff_lzw", "jpeg", "tiff_jpeg", "packbits", "lzma", "zstd")
QUANTIZATION_TABLE = re.compile(rb"\xff\xdb..\x00(.{64})", re.DOTALL)
# The sum of the JPEG standard's luminance table, which quality 50 stands for.
STANDARD_TABLE_SUM = 3688
# No compression and PackBits are the two that take no predictor.
BYTE_COMPRESSIONS = (1, 32773, *WITH_PREDICTOR)
WHITE_IS_ZERO, GREY, RGB, CMYK, LAB = 0, 1, 2, 5, 8
DIFFERENCES = 2
STRIP_BYTES = 1 << 18
# BigTIFF's 64-bit kinds, and the pointer to a directory, as the kinds that every reader knows.
CLASSIC_KINDS = {13: LONG, 16: LONG, 17: 9, 18: LONG}
Fields = dict[int, "Field | Fields"]


class Field(NamedTuple):
    kind: int
    values: np.ndarray
    fixed_position: int | None = None


def turn_tiff(job: Job) -> bytes:
    tiff = Directories(job.content)
    entries = tiff.entries(tiff.first)
    size = (first_number(entries, Base.ImageWidth, 0), first_number(entries, Base.ImageLength, 0))
    turn = job.stored_levelling(size, stated_orientation(job.image))
    others = [tiff.entries(offset) for offset in (*tiff.chain()[1:], *numbers(entries, Base.SubIFDs))]
    if any(not first_number(other, Base.NewSubfileType, 0) & REDUCED for other in others):
        job.left_behind.append("further pages")
    content = _turned_page(job, tiff, entries, turn)
    exif.describe_turn(content, turn)
    return bytes(content)


def _turned_page(job: Job, tiff: Directories, entries: Entries, turn: Levelling) -> bytearray:
    """A library codes the pixels as a TIFF of its own, which gives the strips and the tags that describe them."""
    if _has_plain_samples(entries):
        coded = Directories(_through_tifffile(job, entries, turn, tiff.order))
        meaning = entries
    else:
        coded = Directories(_through_pillow(job, tiff, entries))
        meaning = coded.entries(coded.first)
        if job.image.mode == "F" and numbers(entries, Base.PhotometricInterpretation) == [WHITE_IS_ZERO]:
            # Pillow passes floats through as they are, and then calls 0 black.
            meaning[Base.PhotometricInterpretation] = entries[Base.PhotometricInterpretation]
    layout = coded.entries(coded.first)
    chosen = {tag: entries[tag] for tag in entries.keys() - MEANING_TAGS - LAYOUT_TAGS - {Base.SubIFDs}}
    chosen |= {tag: meaning[tag] for tag in MEANING_TAGS & meaning.keys()}
    chosen |= {tag: layout[tag] for tag in LAYOUT_TAGS & layout.keys()}
    fields = _turned_fields(tiff, chosen, (IFD.Exif, IFD.GPSInfo), turn, job)
    spans = zip(numbers(layout, Base.StripOffsets), numbers(layout, Base.StripByteCounts), strict=True)
    strips = [memoryview(coded.data)[start : start + length] for start, length in spans]
    is_deep = first_number(entries, Base.BitsPerSample, 1) > 8
    return _tiff_file(coded.order if is_deep else tiff.order, fields, strips)


def _has_plain_samples(entries: Entries) -> bool:
    return (
        set(numbers(entries, Base.BitsPerSample)) in ({8}, {16})
        and set(numbers(entries, Base.SampleFormat)) <= {1}
        and first_number(entries, Base.PhotometricInterpretation, -1) in (WHITE_IS_ZERO, GREY, RGB, CMYK, LAB)
        and first_number(entries, Base.Compression, 1) in BYTE_COMPRESSIONS
        and first_number(entries, Base.FillOrder, 1) == 1
    )


def _through_tifffile(job: Job, entries: Entries, turn: Levelling, order: str) -> bytes:
    """The samples keep their depth and number. What they mean is left to the source's tags."""
    import tifffile

    samples = _turned_samples(tiff_samples(io.BytesIO(job.content)), entries, turn)
    compression = first_number(entries, Base.Compression, 1)
    tifffile.imwrite(
        buffer := io.BytesIO(),
        samples if samples.shape[2] > 1 else samples[..., 0],
        byteorder="<" if order == "<" else ">",
        photometric=GREY,
        planarconfig="contig",
        compression=compression,
        predictor=compression in WITH_PREDICTOR and numbers(entries, Base.Predictor) == [DIFFERENCES],
        rowsperstrip=max(1, STRIP_BYTES // samples[0].nbytes),
        maxworkers=1,
    )
    return buffer.getvalue()


def _turned_samples(samples: np.ndarray, entries: Entries, turn: Levelling) -> np.ndarray:
    space, full = first_number(entries, Base.PhotometricInterpretation, 0), np.iinfo(samples.dtype).max
    has_alpha = numbers(entries, Base.ExtraSamples) == [UNASSOCIATED_ALPHA]
    middle = full // 2 + 1
    black = {WHITE_IS_ZERO: (full, 0, 0, 0), CMYK: (0, 0, 0, full), LAB: (0, middle, middle, 0)}.get(space, (0,) * 4)
    # Lab's a and b are signed, and would blend across the wrap.
    signed = slice(1, 3) if space == LAB else slice(0)
    samples[..., signed] ^= middle
    turned = warp_array(samples, turn, has_alpha, black)
    turned[..., signed] ^= middle
    if numbers(entries, Base.ExtraSamples) == [ASSOCIATED_ALPHA] and turn.orientation is None:
        # Overshoot at a sharp edge must not make a colour brighter than its alpha allows.
        np.minimum(turned[..., :-1], turned[..., -1:], out=turned[..., :-1])
    return turned


def _through_pillow(job: Job, tiff: Directories, entries: Entries) -> bytes:
    """Palettes, bilevel scans, floats, YCbCr and JPEG compression."""
    bits = first_number(entries, Base.BitsPerSample, 1)
    turned = warp_image(job.image, job.decoded_levelling())
    job.image.close()
    if bits == 12:
        turned = Image.fromarray(np.asarray(turned).clip(0, 4095) << 4)
    elif bits > 8 and len(turned.getbands()) > 1:
        job.left_behind.append(f"{bits}-bit depth")
    compression = job.image.info["compression"]
    turned.info = {}
    if "jpeg" in compression:
        return saved(turned, "TIFF", compression="jpeg", quality=_jpeg_quality(tiff, entries))
    return saved(turned, "TIFF", compression=compression if compression in WRITABLE else "tiff_adobe_deflate")


def _jpeg_quality(tiff: Directories, entries: Entries) -> int:
    """The libjpeg quality whose luminance table is as fine as the source's."""
    tables = entries[Base.JPEGTables].values.tobytes() if Base.JPEGTables in entries else b""
    match = QUANTIZATION_TABLE.search(tables) or QUANTIZATION_TABLE.search(tiff.data)
    percent = 100 * sum(match[1]) / STANDARD_TABLE_SUM if match else 10
    return round(100 - percent / 2 if percent <= 100 else 5000 / percent)


def _turned_fields(tiff: Directories, entries: Entries, children: tuple[int, ...], turn: Levelling, job: Job) -> Fields:
    fields: Fields = {}
    for tag, entry in sorted(entries.items()):
        if tag in children:
            fields[tag] = _turned_fields(tiff, tiff.child(entries, tag), SUB_DIRECTORIES[IFD(tag)], turn, job)
        elif tag in NOUNS or entry.kind in POINTER_KINDS:
            job.left_behind.append(NOUNS.get(tag, "private tags"))
        elif tag in (Base.XMLPacket, Base.ImageResources):
            turned = turned_xmp if tag == Base.XMLPacket else turned_resources
            if data := turned(entry.values.tobytes(), turn, job.left_behind):
                fields[tag] = Field(entry.kind if entry.values.itemsize == 1 else UNDEFINED, np.frombuffer(data, "u1"))
        elif tag == Base.MakerNote and entry.values_position >= 8:
            # A maker note points into itself by positions in the file.
            fields[tag] = Field(entry.kind, entry.values, entry.values_position)
        elif tag == Base.IPTCNAA:
            # Photoshop declares these bytes as longs, which must not be swapped.
            fields[tag] = Field(UNDEFINED, np.frombuffer(entry.values.tobytes(), "u1"))
        else:
            fields[tag] = Field(entry.kind, entry.values)
    return {tag: field for tag, field in fields.items() if field}


def _tiff_file(order: str, fields: Fields, strips: list[memoryview]) -> bytearray:
    """One page. Neither library can write sub-directories with a maker note that stays at its position."""
    data = bytearray((b"II*\0" if order == "<" else b"MM\0*") + bytes(4))
    fixed = _fixed_span(fields)

    def place(piece: bytes | memoryview, position: int | None = None) -> int:
        if position is None:
            position = len(data) + len(data) % 2
            if position < fixed.stop and fixed.start < position + len(piece):
                position = fixed.stop + fixed.stop % 2
        data.extend(bytes(max(0, position - len(data))))
        data[position : position + len(piece)] = piece
        return position

    def directory(entries: Fields) -> int:
        rows = []
        for tag, field in sorted(entries.items()):
            if isinstance(field, dict):
                field = Field(LONG, np.array([directory(field)]))
            kind = CLASSIC_KINDS.get(field.kind, field.kind)
            code, parts = exif.PARTS_BY_KIND[kind]
            values = field.values.astype(order + code).tobytes()
            if len(values) > 4:
                values = struct.pack(order + "I", place(values, field.fixed_position))
            rows.append(struct.pack(order + "HHI4s", tag, kind, len(field.values) // parts, values))
        return place(struct.pack(order + "H", len(rows)) + b"".join(rows) + bytes(4))

    offsets = Field(LONG, np.array([place(strip) for strip in strips]))
    struct.pack_into(order + "I", data, 4, directory({**fields, Base.StripOffsets: offsets}))
    return data


def _fixed_span(fields: Fields) -> range:
    for field in fields.values():
        if isinstance(field, dict):
            if span := _fixed_span(field):
                return span
        elif field.fixed_position is not None:
            return range(field.fixed_position, field.fixed_position + field.values.nbytes)
    return range(0)
