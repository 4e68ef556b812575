"""PNG: new pixel chunks among the source's other chunks, in the source's order."""

import struct
import zlib
from collections.abc import Callable
from typing import NamedTuple

from tilt_keras.photos.decoders import inflated
from tilt_keras.photos.geometry import Levelling
from tilt_keras.photos.warping import warp_array, warp_image
from tilt_keras.photos.writing.exif import turned_exif
from tilt_keras.photos.writing.job import Job, saved
from tilt_keras.photos.writing.xmp import turned_resources, turned_xmp

PIXEL_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT")
# These are written in terms of the colour type and depth, and are only hints.
LAYOUT_HINTS = (b"sBIT", b"bKGD", b"hIST")
# The format forbids copying these blindly, but they say nothing of where the pixels are.
COLOUR_CHUNKS = (b"iCCP", b"sRGB", b"gAMA", b"cHRM", b"cICP", b"mDCV", b"cLLI", b"sPLT", b"tIME", b"sCAL", b"pCAL")
# Apple's offsets into the pixel data, ImageMagick's orientation and canvas, and Fireworks' preview.
OF_THE_OLD_FRAME = (b"iDOT", b"orNT", b"vpAg", b"caNv", b"prVW")
NOUNS = {
    **dict.fromkeys((b"acTL", b"fcTL", b"fdAT"), "animation"),
    **dict.fromkeys((b"gmAP", b"gdAT"), "gain map"),
    b"caBX": "content credentials",
}
ALPHA_BIT = 4  # of the colour type
SIGNATURE = b"\x89PNG\r\n\x1a\n"
TEXT_CHUNKS = (b"tEXt", b"zTXt", b"iTXt")
XMP_KEYWORD = b"XML:com.adobe.xmp"
RAW_PROFILES: dict[bytes, Callable[[bytes, Levelling, list[str]], bytes]] = {
    b"raw profile type exif": turned_exif,
    b"raw profile type app1": turned_exif,
    b"raw profile type xmp": turned_xmp,
    b"raw profile type 8bim": turned_resources,
    b"raw profile type iptc": turned_resources,
}
HEX_LINE_BYTES = 36


class Chunk(NamedTuple):
    name: bytes
    data: bytes


def turn_png(job: Job) -> bytes:
    turn = job.decoded_levelling()
    source, trailer = parse_png(job.content)
    if trailer.strip(b"\0"):
        job.left_behind.append("data after the picture")
    if source[0].data[8] == 16:
        job.image.close()
        coded = parse_png(_turned_sixteen_bits(source, turn))[0]
    else:
        coded = parse_png(saved(warp_image(job.image, turn), "PNG"))[0]
    is_same_layout = source[0].data[8:10] == coded[0].data[8:10]
    chunks, written = [], set()
    for chunk in source:
        if chunk.name in PIXEL_CHUNKS:
            chunks += [new for new in coded if new.name == chunk.name and new.name not in written]
            written.add(chunk.name)
        elif chunk.name not in LAYOUT_HINTS:
            chunks += _turned_chunk(chunk, turn, job.left_behind)
        elif is_same_layout and chunk.name != b"hIST":
            chunks.append(chunk)
    return png_file(chunks)


def png_losses(job: Job) -> list[str]:
    return [NOUNS[name] for name, _ in parse_png(job.content)[0] if name in NOUNS]


def parse_png(content: bytes) -> tuple[list[Chunk], bytes]:
    """The chunks before IEND, and whatever follows IEND."""
    chunks, position = [], len(SIGNATURE)
    while position + 12 <= len(content):
        size, name = struct.unpack_from(">I4s", content, position)
        start, position = position + 8, position + 12 + size
        if name == b"IEND":
            break
        chunks.append(Chunk(name, content[start : start + size]))
    return chunks, content[position:]


def png_file(chunks: list[Chunk]) -> bytes:
    parts = [SIGNATURE]
    for name, data in (*chunks, Chunk(b"IEND", b"")):
        parts += [len(data).to_bytes(4), name, data, zlib.crc32(data, zlib.crc32(name)).to_bytes(4)]
    return b"".join(parts)


def _turned_sixteen_bits(source: list[Chunk], turn: Levelling) -> bytes:
    """Pillow reads colour at 8 bits only, and OpenCV writes no grey with alpha."""
    import imagecodecs

    needed = (b"IHDR", b"IDAT") if source[0].data[9] & ALPHA_BIT else (b"IHDR", b"tRNS", b"IDAT")
    decoded = imagecodecs.png_decode(png_file([chunk for chunk in source if chunk.name in needed]))
    return bytes(imagecodecs.png_encode(warp_array(decoded, turn, has_alpha=decoded.shape[2:] in ((2,), (4,)))))


def _turned_chunk(chunk: Chunk, turn: Levelling, left_behind: list[str]) -> list[Chunk]:
    name, data = chunk
    if name in TEXT_CHUNKS:
        return _turned_text(chunk, turn, left_behind)
    if name == b"eXIf":
        return [Chunk(name, exif)] if (exif := turned_exif(data, turn, left_behind)) else []
    if name == b"pHYs" and turn.swaps_axes:
        return [Chunk(name, data[4:8] + data[:4] + data[8:])]
    if name in OF_THE_OLD_FRAME:
        return []
    is_safe_to_copy = name[3:].islower()
    if name in COLOUR_CHUNKS or is_safe_to_copy:
        return [chunk]
    left_behind.append(NOUNS.get(name, "private chunks"))
    return []


def _turned_text(chunk: Chunk, turn: Levelling, left_behind: list[str]) -> list[Chunk]:
    keyword = chunk.data.partition(b"\0")[0]
    numbers = {
        **dict.fromkeys((b"exif:Orientation", b"tiff:Orientation"), 1),
        **dict.fromkeys((b"exif:PixelXDimension", b"exif:ExifImageWidth", b"exif:ImageWidth"), turn.width),
        **dict.fromkeys((b"exif:PixelYDimension", b"exif:ExifImageLength", b"exif:ImageLength"), turn.height),
    }
    if keyword in numbers:
        return [Chunk(b"tEXt", b"%s\0%d" % (keyword, numbers[keyword]))]
    if keyword.startswith(b"exif:thumbnail:"):
        return []
    try:
        if keyword == XMP_KEYWORD:
            return [Chunk(b"iTXt", keyword + bytes(5) + turned_xmp(_text(chunk), turn, left_behind))]
        if turned := RAW_PROFILES.get(keyword.lower()):
            name, _, *digits = _text(chunk).split()
            profile = turned(bytes.fromhex(b"".join(digits).decode()), turn, left_behind)
            text = b"\n%s\n%8d\n%s\n" % (name, len(profile), profile.hex("\n", -HEX_LINE_BYTES).encode())
            return [Chunk(b"zTXt", keyword + bytes(2) + zlib.compress(text))] if profile else []
    except (ValueError, zlib.error):
        left_behind.append("damaged text")
        return []
    return [chunk]


def _text(chunk: Chunk) -> bytes:
    rest = chunk.data.partition(b"\0")[2]
    if chunk.name == b"tEXt":
        return rest
    if chunk.name == b"zTXt":
        return inflated(rest[1:])
    _language, _translated_keyword, text = rest[2:].split(b"\0", 2)
    return inflated(text) if rest[0] else text
