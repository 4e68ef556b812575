"""What a turn changes in Adobe's metadata: XMP, and Photoshop's image resources, which also carry IPTC captions.

XMP is changed as text, so that all else stays byte for byte, even in malformed packets.
"""

import re
import struct
from collections.abc import Callable

import numpy as np

from tilt_keras.photos.geometry import Levelling
from tilt_keras.photos.writing.exif import turned_exif

ADOBE = r"http://ns\.adobe\.com/"
GOOGLE = r"http://ns\.google\.com/photos/"
TIFF = ("tiff", ADOBE + r"tiff/1\.0/")
EXIF = ("exif", ADOBE + r"exif/1\.0/")
BASIC = ("xmp", ADOBE + r"xap/1\.0/")
GAIN_MAP = ("hdrgm", ADOBE + r"hdr-gain-map/1\.0/")
AREA = ("stArea", ADOBE + "xmp/sType/Area#")
DIMENSIONS = ("stDim", ADOBE + r"xap/1\.0/sType/Dimensions#")
CAMERA = ("GCamera", GOOGLE + r"1\.0/camera/")
CONTAINER = ("Container", GOOGLE + r"1\.0/container/")
ITEM = ("Item", GOOGLE + r"1\.0/container/item/")
RDF = ("rdf", r"http://www\.w3\.org/1999/02/22-rdf-syntax-ns#")
REGIONS = ("mwg-rs", r"http://www\.metadataworkinggroup\.com/schemas/regions/")
MICROSOFT_REGION = ("MPReg", r"https?://ns\.microsoft\.com/photo/1\.2/t/Region#")
# Vocabularies that are only true of the old frame, and the noun for each.
TIED_TO_THE_FRAME = (
    (("GDepth", GOOGLE + r"1\.0/depthmap/"), "depth"),
    (("Device", GOOGLE + r"dd/1\.0/device/?"), "depth"),
    (("GImage", GOOGLE + r"1\.0/image/"), "further pictures"),
    (("GPano", GOOGLE + r"1\.0/panorama/"), "panorama projection"),
)
ANY_NAME = r"[\w.-]+"
RESOURCE_SIGNATURES = (b"8BIM", b"PHUT", b"AgHg", b"DCSR", b"MeSa")
RESOLUTION_RESOURCE, EXIF_RESOURCE, XMP_RESOURCE = 0x03ED, 0x0422, 0x0424
# Guides, two kinds of thumbnail, and slices, which repeat the size.
OF_THE_OLD_FRAME = (0x0408, 0x0409, 0x040C, 0x041A)
PATHS = range(0x07D0, 0x0BB8)


def turned_xmp(packet: bytes, turn: Levelling, left_behind: list[str], gain_map_length: int | None = None) -> bytes:
    """XMP for pixels that are now stored upright, with nothing attached to them but perhaps a gain map."""
    tiff, exif = _Vocabulary(packet, *TIFF), _Vocabulary(packet, *EXIF)
    packet = xmp_with_orientation(packet, 1)
    packet = tiff.set(tiff.set(packet, "ImageWidth", turn.width), "ImageLength|ImageHeight", turn.height)
    packet = exif.set(exif.set(packet, "PixelXDimension", turn.width), "PixelYDimension", turn.height)
    x_resolution, y_resolution = tiff.get(packet, "XResolution"), tiff.get(packet, "YResolution")
    if turn.swaps_axes and x_resolution and y_resolution:
        packet = tiff.change(packet, "XResolution", lambda _: y_resolution)
        packet = tiff.change(packet, "YResolution", lambda _: x_resolution)
    for namespace, noun in TIED_TO_THE_FRAME:
        if (rest := _Vocabulary(packet, *namespace).remove(packet)) != packet:
            packet = rest
            left_behind.append(noun)
    packet = _Vocabulary(packet, *CAMERA).remove(packet, r"MotionPhoto\w*|MicroVideo\w*")
    return _with_moved_regions(_with_attachments(packet, gain_map_length), turn)


def xmp_with_orientation(packet: bytes, orientation: int) -> bytes:
    """Drops the thumbnail too: XMP does not say whether the orientation applies to it."""
    packet = _Vocabulary(packet, *BASIC).remove(packet, "Thumbnails")
    return _Vocabulary(packet, *TIFF).set(packet, "Orientation", orientation)


def describes_gain_map(packet: bytes) -> bool:
    """The picture that a gain map belongs to states the version too, but also lists what is attached to it."""
    has_version = _Vocabulary(packet, *GAIN_MAP).get(packet, "Version") is not None
    return has_version and _Vocabulary(packet, *ITEM).get(packet, "Semantic") is None


def turned_resources(block: bytes, turn: Levelling, left_behind: list[str]) -> bytes:
    kept, position = [], 0
    while block.startswith(RESOURCE_SIGNATURES, position) and position + 12 <= len(block):
        number, name_length = struct.unpack_from(">HB", block, position + 4)
        size_position = position + 6 + (name_length + 2) // 2 * 2
        size = int.from_bytes(block[size_position : size_position + 4])
        if size_position + 4 + size > len(block):
            break
        data = block[size_position + 4 : size_position + 4 + size]
        if number == EXIF_RESOURCE:
            data = turned_exif(data, turn, left_behind)
        elif number == XMP_RESOURCE:
            data = turned_xmp(data, turn, left_behind)
        elif number == RESOLUTION_RESOURCE and size == 16 and turn.swaps_axes:
            data = data[8:] + data[:8]
        if number in PATHS:
            left_behind.append("Photoshop paths")
        elif number not in OF_THE_OLD_FRAME:
            kept += [block[position:size_position], len(data).to_bytes(4), data, bytes(len(data) % 2)]
        position = size_position + 4 + size + size % 2
    return b"".join(kept) + block[position:]


def _with_attachments(packet: bytes, gain_map_length: int | None) -> bytes:
    container, item, rdf = (_Vocabulary(packet, *namespace) for namespace in (CONTAINER, ITEM, RDF))
    if gain_map_length is None:
        return container.remove(_Vocabulary(packet, *GAIN_MAP).remove(packet), "Directory")

    def listed(entry: bytes) -> bytes:
        entry = item.remove(entry, "Padding")
        lengths = {b"Primary": 0, b"GainMap": gain_map_length}
        semantic = item.get(entry, "Semantic") or b""
        return item.set(entry, "Length", lengths[semantic]) if semantic in lengths else b""

    return container.change_elements(packet, "Directory", lambda listing: rdf.change_elements(listing, "li", listed))


def _with_moved_regions(packet: bytes, turn: Levelling) -> bytes:
    """Named faces stay on the faces. Both vocabularies measure in fractions of the stored picture."""
    regions, area, dimensions = (_Vocabulary(packet, *namespace) for namespace in (REGIONS, AREA, DIMENSIONS))

    def moved(centre: np.ndarray, size: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        size = size * turn.source_size
        centre = turn.moved(*(centre * turn.source_size)) / turn.size
        size = (size[::-1] if turn.swaps_axes else size) / turn.size
        low, high = (centre - size / 2).clip(0, 1), (centre + size / 2).clip(0, 1)
        return (low + high) / 2, high - low

    def moved_area(element: bytes) -> bytes:
        values = _floats([area.get(element, name) or b"0" for name in "xywh"])
        if values is None or area.get(element, "unit") not in (None, b"normalized"):
            return element
        for name, value in zip("xywh", np.concatenate(moved(values[:2], values[2:])), strict=True):
            element = area.set(element, name, f"{value:.6f}")
        return element

    def moved_rectangle(text: bytes) -> bytes:
        if (values := _floats(text.split(b","))) is None:
            return text
        centre, size = moved(values[:2] + values[2:] / 2, values[2:])
        return ", ".join(f"{value:.6f}" for value in (*(centre - size / 2), *size)).encode()

    def resized(element: bytes) -> bytes:
        return dimensions.set(dimensions.set(element, "w", turn.width), "h", turn.height)

    packet = regions.change_elements(packet, "Area", moved_area)
    packet = regions.change_elements(packet, "AppliedToDimensions", resized)
    return _Vocabulary(packet, *MICROSOFT_REGION).change(packet, "Rectangle", moved_rectangle)


def _floats(texts: list[bytes]) -> np.ndarray | None:
    try:
        return np.array([float(text) for text in texts]).reshape(4)
    except ValueError:
        return None


class _Vocabulary:
    """The properties of one namespace, under whichever prefixes a packet binds it to.

    `namespace` and every `name` are regular expressions. A property may be an attribute or an element.
    """

    def __init__(self, packet: bytes, usual_prefix: str, namespace: str) -> None:
        bound = re.findall(rf"""xmlns:([\w.-]+)\s*=\s*["']{namespace}["']""".encode(), packet)
        is_taken = re.search(rf"xmlns:{usual_prefix}\s*=".encode(), packet)
        prefixes = bound or ([] if is_taken else [usual_prefix.encode()])
        self._prefix = "|".join(re.escape(prefix.decode()) for prefix in prefixes) or "(?!)"

    def get(self, text: bytes, name: str) -> bytes | None:
        match = self._simple(name).search(text)
        return match and match["value"].strip()

    def set(self, text: bytes, name: str, value: object) -> bytes:
        """Changes the property where it exists, and adds none."""
        return self.change(text, name, lambda _: str(value).encode())

    def change(self, text: bytes, name: str, changed: Callable[[bytes], bytes]) -> bytes:
        return self._simple(name).sub(lambda match: match["start"] + changed(match["value"]), text)

    def change_elements(self, text: bytes, name: str, changed: Callable[[bytes], bytes]) -> bytes:
        """Replaces each whole element, tags included."""
        element = rf"<(?P<tag>(?:{self._prefix}):(?:{name}))(?=[\s/>])[^<>]*?(?:/>|>.*?</(?P=tag)\s*>)"
        return re.sub(element.encode(), lambda match: changed(match[0]), text, flags=re.DOTALL)

    def remove(self, text: bytes, name: str = ANY_NAME) -> bytes:
        attribute = rf"""\s(?:{self._prefix}):(?:{name})\s*=\s*(?:"[^"]*"|'[^']*')"""
        return re.sub(attribute.encode(), b"", self.change_elements(text, name, lambda _: b""))

    def _simple(self, name: str) -> re.Pattern[bytes]:
        qualified = f"(?:{self._prefix}):(?:{name})"
        start = rf"""\s{qualified}\s*=\s*["']|<{qualified}(?:\s[^<>]*)?(?<!/)>"""
        return re.compile(rf"""(?P<start>{start})(?P<value>[^"'<]*)""".encode())
