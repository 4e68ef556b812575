"""HEIC, at the source's bit depth and chroma resolution, and the orientation and metadata that AVIF shares with it.

Viewers follow the irot and imir properties, so a quarter turn leaves the coded picture as it is.
"""

import io
import itertools
import struct
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pillow_heif

from tilt_keras.photos.geometry import FLIPPED, MIRRORED, Levelling, combined_orientation, turned_orientation
from tilt_keras.photos.reading import check_memory
from tilt_keras.photos.warping import warp_array
from tilt_keras.photos.writing import exif
from tilt_keras.photos.writing.attachments import LONGEST_NOTES
from tilt_keras.photos.writing.heif_container import (
    Box,
    Container,
    Item,
    Property,
    Reference,
    container_file,
    parse_container,
)
from tilt_keras.photos.writing.job import Job, matching_quality
from tilt_keras.photos.writing.xmp import turned_xmp, xmp_with_orientation

QUALITIES = (40, 44, 48, 52, 56, 60, 64, 68, 72, 76, 80, 85, 90, 100)
# Past HEVC's highest level, a picture has to be a grid of tiles.
LARGEST_SINGLE_PICTURE, LONGEST_SINGLE_SIDE, TILE = 35_000_000, 8192, 1024
SRGB, BT601, UNSPECIFIED = (1, 13), 6, 2
# The EXIF orientation that does what each property does. A file lists its turn before its mirror.
STEPS = {Box(b"irot", bytes([quarters])): turned_orientation(1, quarters) for quarters in (1, 2, 3)}
STEPS |= {Box(b"imir", b"\0"): FLIPPED, Box(b"imir", b"\1"): MIRRORED}
# These build on other pictures as those are shown, and state a size that would no longer fit.
COMPOSED = (b"tmap", b"iovl", b"iden")
XMP_TYPE = b"application/rdf+xml"
# Light levels and mastering display for HDR, pixel shape, descriptions and times.
CARRIED = (b"clli", b"mdcv", b"cclv", b"amve", b"ndwt", b"reve", b"pasp", b"udes", b"altt", b"crtt", b"mdft")
PICTURE_KINDS = (b"hvc1", b"av01", b"grid", b"iovl", b"iden", b"jpeg", b"unci")
ALPHA_TYPES = (b"auxiliary:alpha", b"auxid:1")
LAYER_NOUNS = {b"hdrgainmap": "Apple gain map", b"depth": "depth", b"auxid:2": "depth", b"matte": "portrait mattes"}
EXTRA_NOUNS = {b"mpvd": "motion", b"moov": "animation"}
# Apple's styles refer to layers that stay behind, and regions to the old frame.
ITEM_NOUNS = {b"uri ": "editing data", b"rgan": "regions"}
NCLX = b"nclx"


class Colour(NamedTuple):
    """In the codes of ITU-T H.273."""

    primaries: int
    transfer: int
    is_full_range: bool


def turn_heic(job: Job) -> bytes:
    source = parse_container(job.content)
    if job.exact_quarters is not None and can_reorient(source):
        return reoriented(job, source, job.exact_quarters)
    picture = pillow_heif.open_heif(io.BytesIO(job.content), convert_hdr_to_8bit=False)
    decoded = np.asarray(picture)  # as shown, and scaled to 16 bits if deeper than 8
    turn = job.stored_levelling(picture.size)
    needs_grid = turn.width * turn.height > LARGEST_SINGLE_PICTURE or max(turn.size) > LONGEST_SINGLE_SIDE
    if needs_grid and min(turn.size) > 1:
        # A grid with subsampled colour must have even sides.
        turn = replace(turn, width=turn.width // 2 * 2, height=turn.height // 2 * 2)
    pixels = warp_array(decoded, turn, has_alpha=picture.has_alpha and not picture.premultiplied_alpha)
    colour = stated_colour(source)
    primaries, transfer = colour[:2] if colour else SRGB
    matrix = picture.info.get("nclx_profile", {}).get("matrix_coefficients", BT601)
    options: dict[str, Any] = {
        "bit_depth": picture.info["bit_depth"],
        "chroma": picture.info.get("chroma"),
        "color_primaries": primaries,
        "transfer_characteristics": transfer,
        "matrix_coefficients": BT601 if matrix == UNSPECIFIED else matrix,
        "full_range_flag": 1,
        # Twice as fast as the default, for about 3% more bytes.
        "enc_params": {"preset": "medium"},
    }

    def encoded(part: np.ndarray, quality: int, tile_size: int = 0) -> bytes:
        buffer, size = io.BytesIO(), (part.shape[1], part.shape[0])
        data = part.data.cast("B")
        check_memory("HEIF", (tile_size, tile_size) if tile_size else size)  # x265 crashes when it runs out
        pillow_heif.encode(picture.mode, size, data, buffer, quality=quality, tile_size=tile_size, **options)
        return buffer.getvalue()

    rate = coded_size(source) / (picture.size[0] * picture.size[1])
    quality = matching_quality(pixels, rate, QUALITIES, lambda *trial: coded_size(parse_container(encoded(*trial))))
    # Positions in the metadata count in the stored picture, which the decoder has already oriented.
    orientation = _orientation_of(source.items[source.primary]) if source.items else 1
    stored_turn = job.stored_levelling(picture.size[::-1] if orientation > 4 else picture.size, orientation)
    stored_turn = replace(stored_turn, width=turn.width, height=turn.height)
    coded = encoded(pixels, quality, TILE if needs_grid else 0)
    return with_metadata(coded, source, colour, stored_turn, job.left_behind)


def heif_losses(job: Job) -> list[str]:
    return _untransferable(parse_container(job.content))


def can_reorient(container: Container) -> bool:
    is_sequence = any(box[4:8] == b"moov" for _, box in container.extras)
    is_composed = any(item.kind in COMPOSED for item in container.items.values())
    # Decoders show another picture when the primary one claims to be a thumbnail.
    return not (is_sequence or is_composed or container.targets(container.primary, b"thmb"))


def reoriented(job: Job, container: Container, quarters: int) -> bytes:
    """Turns the primary picture with its thumbnails, alpha, depth and gain map."""
    job.image.load()  # a damaged picture must not pass
    orientation = turned_orientation(_orientation_of(container.items[container.primary]), quarters)
    thumbnails = container.sources(container.primary, b"thmb")
    is_avif = any(item.kind == b"av01" for item in container.with_tiles())
    for picture in (container.primary, *thumbnails):
        new = turned_orientation(_orientation_of(container.items[picture]), quarters)
        _set_orientation(container.items[picture], new)
        for layer in (container.items[number] for number in container.sources(picture, b"auxl")):
            # Older AVIF writers leave the alpha's orientation out, and mean the picture's.
            _set_orientation(layer, new if is_avif else turned_orientation(_orientation_of(layer), quarters))
    for number in container.sources(container.primary, b"cdsc"):
        _change_metadata(
            container.items[number],
            lambda block: exif.with_orientation(block, orientation, add=False) if exif.is_readable(block) else block,
            lambda packet: xmp_with_orientation(packet, orientation),
        )
    extras = [(position, box) for position, box in container.extras if not (box[4:8] == b"uuid" and b"c2pa" in box)]
    if extras != container.extras:
        job.left_behind.append("content credentials")
    return _with_extras(container_file(container), extras)


def coded_size(container: Container) -> int:
    """The bytes that the primary picture takes, without alpha and metadata."""
    return sum(len(item.data) for item in container.with_tiles())


def stated_colour(container: Container) -> Colour | None:
    bodies = [body for item in container.with_tiles() for body in item.bodies(b"colr") if body.startswith(NCLX)]
    if not bodies:
        return None
    primaries, transfer, _matrix, flags = struct.unpack_from(">HHHB", bodies[0], len(NCLX))
    return Colour(primaries, transfer, is_full_range=flags >= 0x80)


def with_metadata(
    coded: bytes, source: Container, colour: Colour | None, turn: Levelling, left_behind: list[str]
) -> bytes:
    left_behind += _untransferable(source)
    target = parse_container(coded)
    _carry_properties(source, target, colour, turn)
    # An item that describes nothing in particular describes the file.
    linked = {link.source for link in source.references}
    described = source.sources(source.primary, b"cdsc")
    for number, original in source.items.items():
        if number in described or (original.kind in (b"Exif", b"mime") and number not in linked):
            item = replace(original, is_inline=False)
            _change_metadata(
                item,
                lambda block: exif.turned_exif(block, turn, left_behind),
                lambda packet: turned_xmp(packet, turn, left_behind),
            )
            if item.kind in ITEM_NOUNS:
                left_behind.append(ITEM_NOUNS[item.kind])
            elif item.data:
                new_number = max(target.items) + 1
                target.items[new_number] = item
                target.references.append(Reference(b"cdsc", new_number, [target.primary]))
    return container_file(target) + b"".join(box for _, box in source.extras if _is_notes(box))


def _orientation_of(item: Item) -> int:
    masks = {b"irot": 3, b"imir": 1}  # the other bits are reserved
    boxes = [Box(name, bytes([body[0] & masks[name]])) for (name, body), _ in item.properties if name in masks]
    return combined_orientation(*(STEPS.get(box, 1) for box in boxes))


def _change_metadata(item: Item, changed_exif: Callable[[bytes], bytes], changed_xmp: Callable[[bytes], bytes]) -> None:
    if item.kind == b"Exif":
        # Four bytes say how much more comes before the TIFF header. Some writers leave them out.
        start = 0 if exif.is_readable(item.data) else 4 + int.from_bytes(item.data[:4])
        block = changed_exif(item.data[start:])
        item.data = block and item.data[:start] + block
    elif item.kind == b"mime" and XMP_TYPE in item.description:
        item.data = changed_xmp(item.data)


def _set_orientation(item: Item, orientation: int) -> None:
    runs = (run for length in range(3) for run in itertools.combinations(STEPS, length))
    shortest = next(run for run in runs if combined_orientation(*(STEPS[box] for box in run)) == orientation)
    item.properties = [one for one in item.properties if one.box.name not in (b"irot", b"imir")]
    item.properties += [Property(box, is_essential=True) for box in shortest]


def _with_extras(content: bytes, extras: list[tuple[int, bytes]]) -> bytes:
    tail, new_position = b"".join(box for _, box in extras), len(content)
    for position, box in extras:
        if box[4:8] == b"mpvd":
            # Samsung notes where in the file the video starts.
            tail = tail.replace(b"mpv2" + (position + 8).to_bytes(4), b"mpv2" + (new_position + 8).to_bytes(4))
        new_position += len(box)
    return content + tail


def _carry_properties(source: Container, target: Container, colour: Colour | None, turn: Levelling) -> None:
    carried: dict[bytes, Box] = {}
    for item in source.with_tiles()[:2]:
        for box, _ in item.properties:
            if box.name in CARRIED or (box.name == b"colr" and not box.body.startswith(NCLX)):
                carried.setdefault(box.name, box)
    if b"pasp" in carried and turn.swaps_axes:
        carried[b"pasp"] = Box(b"pasp", carried[b"pasp"].body[4:] + carried[b"pasp"].body[:4])
    if b"colr" in carried and colour is None:
        colour = Colour(UNSPECIFIED, UNSPECIFIED, is_full_range=True)
    for index, item in enumerate(target.with_tiles()):
        own = []
        for box, is_essential in item.properties:
            if box.name == b"colr" and box.body.startswith(NCLX):
                # The matrix and the range that follow are the encoder's: they describe the new samples.
                body = NCLX + struct.pack(">HH", *colour[:2]) + box.body[8:] if colour else box.body
                own.append(Property(Box(box.name, body), is_essential))
            elif box.name not in carried:
                own.append(Property(box, is_essential))
        # Descriptions have to come before the crop that an encoder may add.
        added = [Property(box) for box in carried.values() if index == 0 or box.name == b"colr"]
        crops = [one for one in own if one.box.name == b"clap"]
        item.properties = [one for one in own if one not in crops] + added + crops


def _is_notes(box: bytes) -> bool:
    """Samsung's time and place, when they point to no video."""
    return box[4:8] == b"sefd" and len(box) <= LONGEST_NOTES and b"MotionPhoto" not in box


def _untransferable(source: Container) -> list[str]:
    nouns = []
    for _, box in source.extras:
        if noun := EXTRA_NOUNS.get(box[4:8]):
            nouns.append(noun)
        elif b"ftyp" in box or b"MotionPhoto" in box:
            nouns.append("motion")
        elif b"c2pa" in box:
            nouns.append("content credentials")
        elif not _is_notes(box):
            nouns.append("data after the picture")
    parts = {target for link in source.references if link.kind == b"dimg" for target in link.targets}
    for number, item in source.items.items():
        if item.kind == b"tmap":
            nouns.append("gain map")
        elif layer_type := b"".join(item.bodies(b"auxC")).lower():
            if not any(alpha in layer_type for alpha in ALPHA_TYPES):
                nouns.append(next((noun for key, noun in LAYER_NOUNS.items() if key in layer_type), "further layers"))
        elif item.kind in PICTURE_KINDS and number not in {source.primary, *parts}:
            nouns += [] if source.targets(number, b"thmb") else ["further pictures"]
    return nouns
