"""Where a point of a photo lands in the network's square and its maps. Points are shares of a width and a height."""

import math

import numpy as np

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
