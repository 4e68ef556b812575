"""The numbers behind the figure, and where a point of a photo lands in the network's square and its maps.

Points are shares of a width and a height.
"""

import math
from dataclasses import dataclass

import numpy as np
from PIL import Image

Point = tuple[float, float]

DEFAULT_REACH = 0.28


def default_queries(photo_size: tuple[int, int]) -> list[Point]:
    """Above, on and below the middle, and inside the disc however tall the photo is."""
    reach = DEFAULT_REACH * min(photo_size) / photo_size[1]
    return [(0.5, 0.5 - reach), (0.5, 0.5), (0.5, 0.5 + reach)]


def in_square(query: Point, photo_size: tuple[int, int], turn_deg: float = 0.0) -> Point:
    """Where `centre_square` puts this point of the photo."""
    x, y = ((share - 0.5) * side / min(photo_size) for share, side in zip(query, photo_size, strict=True))
    cos, sin = math.cos(math.radians(turn_deg)), math.sin(math.radians(turn_deg))
    return 0.5 + x * cos + y * sin, 0.5 - x * sin + y * cos


def is_seen(query: Point, photo_size: tuple[int, int]) -> bool:
    return math.dist(in_square(query, photo_size), (0.5, 0.5)) <= 0.5


def cell_of(point: Point, side: int) -> tuple[int, int]:
    """The row and column of a `side` × `side` map that hold a point of the square."""
    # Rounding keeps a point on a border between cells from changing sides with the last bit of a sine.
    column, row = (min(int(round(share * side, 9)), side - 1) for share in point)
    return row, column


def key_edges(side: int, pool_size: int) -> np.ndarray:
    """The borders between keys, from 0 to 1. "Same" padding makes the outer keys narrower if the pool does not fit."""
    padding = -side % pool_size
    return (np.arange(0, side + padding + 1, pool_size) - padding // 2).clip(0, side) / side


@dataclass(frozen=True)
class ModuleMaps:
    """One attention module on a `side` × `side` map. `weights` is [query, turn, key row, key column]."""

    alpha: float
    side: int
    pool_size: int
    weights: np.ndarray

    @property
    def heat(self) -> np.ndarray:
        """The weights as multiples of uniform attention, so that modules with more or fewer keys compare."""
        return self.weights * self.weights[0, 0].size


@dataclass(frozen=True)
class AttentionMaps:
    """`tilts_deg` has the network's answer at each turn, and `modules` goes from the largest map to the smallest."""

    photo: Image.Image
    queries: list[Point]
    turns_deg: list[float]
    tilts_deg: list[float]
    modules: list[ModuleMaps]
