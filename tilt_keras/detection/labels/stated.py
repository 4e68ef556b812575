"""Labels as their files state them, before any image is opened."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple


class StatedBox(NamedTuple):
    """`corners` are left, top, right and bottom. Without `area`, the box's own is used."""

    corners: tuple[float, float, float, float]
    name: str
    is_crowd: bool = False
    is_difficult: bool = False
    area: float | None = None


@dataclass(frozen=True)
class StatedImage:
    """
    Attributes:
        size: The width and height that the labels claim for the image, if they do.
        in_fractions: Whether the boxes are in fractions of the sides rather than in pixels.
    """

    file: Path
    boxes: Sequence[StatedBox]
    size: tuple[float, float] | None = None
    in_fractions: bool = False


@dataclass(frozen=True)
class StatedSet:
    """`origin` is the file or folder that messages name."""

    origin: Path
    images: Sequence[StatedImage]
    class_names: Sequence[str]


def joined(parts: Sequence[StatedSet]) -> StatedSet:
    """An image that several parts have counts once."""
    if len(parts) == 1:
        return parts[0]
    images = {image.file: image for part in parts for image in part.images}
    names = dict.fromkeys(name for part in parts for name in part.class_names)
    return StatedSet(parts[0].origin, list(images.values()), list(names))


def box_around(points: Sequence[float]) -> tuple[float, float, float, float]:
    """The corners around a polygon given as x, y, x, y and so on."""
    return min(points[::2]), min(points[1::2]), max(points[::2]), max(points[1::2])
