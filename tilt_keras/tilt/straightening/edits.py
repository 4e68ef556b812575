"""A turn as a photo editor's setting: Camera Raw's fields in XMP, and RawTherapee's profile.

benchmarks/editors.py proves the signs and the crop in darktable and RawTherapee.
"""

import configparser
import io
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from lxml import etree

from tilt_keras.photos.geometry import (
    AXES_BY_ORIENTATION,
    combined_orientation,
    known_orientation,
    levelling,
    split_turn,
    turned_orientation,
)
from tilt_keras.photos.reading import open_photo, shown_size, stated_orientation
from tilt_keras.photos.writing.xmp import turned_xmp, xmp_with_orientation

NAMESPACES = {
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "crs": "http://ns.adobe.com/camera-raw-settings/1.0/",
    "tiff": "http://ns.adobe.com/tiff/1.0/",
    "darktable": "http://darktable.sf.net/",
}
EMPTY_XMP = f"""<x:xmpmeta xmlns:x="adobe:ns:meta/" x:xmptk="tilt-keras">
 <rdf:RDF xmlns:rdf="{NAMESPACES["rdf"]}">
 </rdf:RDF>
</x:xmpmeta>""".encode()
# The photo's own properties. Snapshots and presets repeat the same names further down.
DESCRIPTIONS = "(/rdf:RDF | /*/rdf:RDF)/rdf:Description"
DARKTABLE_CROPS = ("crop", "clipping", "ashift")
# Upright and the Rotate slider beside it level a photo without a crop.
CAMERA_RAW_TURNS = ("crs:CropAngle", "crs:PerspectiveUpright", "crs:PerspectiveRotate")
PP3_TURNS = (("Rotation", "Degree"), ("Perspective", "CameraRoll"), ("Perspective", "ProjectionRotate"))
COARSE = "Coarse Transformation"
CROPPED = "it is already cropped or straightened"


@dataclass(frozen=True)
class Frame:
    """A photo's size as it is stored, and the EXIF orientation that it is shown with."""

    width: int
    height: int
    orientation: int = 1

    @classmethod
    def of(cls, photo: Path) -> "Frame":
        with open_photo(photo) as image:
            # HEIC's decoder turns the picture itself, but editors count in the stored one.
            orientation = known_orientation(image.info.get("original_orientation") or stated_orientation(image))
        width, height = shown_size(photo)
        return cls(height, width, orientation) if orientation >= 5 else cls(width, height, orientation)


class Xmp:
    """Raises `ValueError` if the content is no XMP."""

    def __init__(self, content: bytes | None = None) -> None:
        try:
            parser = etree.XMLParser(resolve_entities=False)
            self._tree = etree.fromstring((content or EMPTY_XMP).strip(b"\0 \r\n"), parser).getroottree()
        except etree.XMLSyntaxError as error:
            raise ValueError(error.msg) from None
        if not self._find("/rdf:RDF | /*/rdf:RDF"):
            raise ValueError("it holds no XMP")

    def has_crop(self) -> bool:
        steps = self._find(f"{DESCRIPTIONS}/darktable:history//rdf:li")
        steps = steps[: int(self._get("darktable:history_end") or len(steps))]
        states = {step.get(_tag("darktable:operation")): step.get(_tag("darktable:enabled")) for step in steps}
        is_turned = any(float(self._get(name) or 0) for name in CAMERA_RAW_TURNS)
        is_cropped = self._get("crs:HasCrop").lower() == "true" or is_turned
        # An exported photo states the settings that its pixels already have.
        is_pending = self._get("crs:AlreadyApplied").lower() != "true"
        return (is_cropped and is_pending) or any(states.get(module) == "1" for module in DARKTABLE_CROPS)

    def orientation(self, otherwise: int) -> int:
        return known_orientation(int(self._get("tiff:Orientation") or otherwise))

    def turned(self, frame: Frame, turn_deg: float) -> bytes:
        quarters, rest_deg = split_turn(turn_deg)
        # Whoever has set the photo upright in an editor knows better.
        if self.orientation(frame.orientation) == frame.orientation:
            self._set("tiff:Orientation", turned_orientation(frame.orientation, quarters))
        # darktable needs the size to place the corners.
        for name, side in (("tiff:ImageWidth", frame.width), ("tiff:ImageLength", frame.height)):
            self._set(name, self._get(name) or side)
        if rest_deg:
            # The angle is counter-clockwise in the stored picture. The four numbers are the places there of the
            # crop's top left and bottom right corners, not the sides of a box.
            angle = rest_deg * np.linalg.det(AXES_BY_ORIENTATION[frame.orientation])
            turn = levelling(frame.width, frame.height, angle)
            corners = np.array([(0, 0, 1), (*turn.size, 1)]) @ turn.inverse().T / turn.source_size
            for name, value in zip(("Left", "Top", "Right", "Bottom"), corners.clip(0, 1).ravel(), strict=True):
                self._set(f"crs:Crop{name}", f"{value:.6f}")
            self._set("crs:CropAngle", f"{angle:.3f}")
            self._set("crs:HasCrop", True)
            self._set("crs:AlreadyApplied", False)
        return etree.tostring(self._tree, encoding="utf-8") + b"\n"

    def _find(self, path: str) -> list[Any]:
        return self._tree.xpath(path, namespaces=NAMESPACES)

    def _get(self, name: str) -> str:
        """A property may be an attribute or an element."""
        return next(iter(self._find(f"{DESCRIPTIONS}/@{name} | {DESCRIPTIONS}/{name}/text()")), "").strip()

    def _set(self, name: str, value: object) -> None:
        if elements := self._find(f"{DESCRIPTIONS}/{name}"):
            elements[0].text = str(value)
            return
        prefix = name.partition(":")[0]
        holders = self._find(f"{DESCRIPTIONS}[@{name}]") or self._find(f"{DESCRIPTIONS}[namespace::{prefix}]")
        (holders[0] if holders else self._new_description()).set(_tag(name), str(value))

    def _new_description(self) -> Any:
        about = {_tag("rdf:about"): self._get("rdf:about")}
        prefixes = {prefix: NAMESPACES[prefix] for prefix in ("tiff", "crs")}
        return etree.SubElement(self._find("/rdf:RDF | /*/rdf:RDF")[0], _tag("rdf:Description"), about, prefixes)


class Pp3(configparser.ConfigParser):
    """Raises `ValueError` if the content is no profile."""

    def __init__(self, content: bytes | None = None) -> None:
        super().__init__(delimiters="=", interpolation=None, strict=False)
        try:
            self.read_string((content or b"").decode("utf-8-sig"))
        except configparser.Error:
            raise ValueError("it is no RawTherapee profile") from None

    def optionxform(self, optionstr: str) -> str:
        return optionstr

    def has_crop(self) -> bool:
        is_turned = any(self.getfloat(section, name, fallback=0) for section, name in PP3_TURNS)
        return self.getboolean("Crop", "Enabled", fallback=False) or is_turned

    def turned(self, frame: Frame, turn_deg: float) -> bytes:
        quarters, rest_deg = split_turn(turn_deg)
        if quarters and not self.getint(COARSE, "Rotate", fallback=0):
            self.read_dict({COARSE: {"Rotate": -90 * quarters % 360}})
        if rest_deg:
            flips = sum(self.getboolean(COARSE, f"{way}Flip", fallback=False) for way in ("Horizontal", "Vertical"))
            self.read_dict({"Rotation": {"Degree": f"{rest_deg * (-1) ** flips:.3f}"}})
            # A crop would be in pixels of a frame whose size only RawTherapee knows. This makes it find the crop.
            self.read_dict({"Common Properties for Transformations": {"AutoFill": "true"}})
        self.write(text := io.StringIO(), space_around_delimiters=False)
        return text.getvalue().encode()


EDITS: dict[str, type[Xmp] | type[Pp3]] = {".xmp": Xmp, ".pp3": Pp3}


def has_crop(sidecar: Path) -> bool:
    """Whether someone has cropped or straightened the photo in this file. One that cannot be read says no."""
    try:
        kind = EDITS.get(sidecar.suffix.lower())
        return kind is not None and kind(sidecar.read_bytes()).has_crop()
    except (OSError, ValueError):
        return False


def has_crop_inside(photo: Path) -> bool:
    """Lightroom keeps the settings of all but a camera's own RAW formats inside the file. Raises `PhotoError`."""
    with open_photo(photo) as image, suppress(ValueError):
        return isinstance(packet := image.info.get("xmp"), bytes) and Xmp(packet).has_crop()
    return False


def following_turn(packet: bytes, photo: Path, output: Path, turn_deg: float, keep_frame: bool) -> bytes:
    """The photo's XMP sidecar for its turned copy. A sidecar's orientation and faces overrule those in the file."""
    before, orientation = Frame.of(photo), Frame.of(output).orientation
    turn = levelling(before.width, before.height, turn_deg, keep_frame, before.orientation)
    # Where the copy has an orientation, only that has changed, and no pixel has moved.
    fitted = packet if orientation != 1 else turned_xmp(packet, turn, [])
    with suppress(ValueError):
        # A photo that was set upright in an editor stays that way up.
        if (own := Xmp(packet).orientation(before.orientation)) != before.orientation:
            moved = turned_orientation(before.orientation, split_turn(turn_deg)[0])
            orientation = combined_orientation(orientation, {6: 8, 8: 6}.get(moved, moved), own)
    return xmp_with_orientation(fitted, orientation)


def _tag(name: str) -> str:
    prefix, local = name.split(":")
    return f"{{{NAMESPACES[prefix]}}}{local}"
