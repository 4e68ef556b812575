"""What regions of a photo attend to, and where a point of a photo lands in the network's square and its maps.

Points are shares of a width and a height. Keras is imported late, so that bad queries are refused before it starts.
"""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from tilt_keras import angles
from tilt_keras.core.errors import TiltError
from tilt_keras.tilt.views import centre_square

if TYPE_CHECKING:
    from tilt_keras.models.attention import SpatialSelfAttention
    from tilt_keras.models.weights import TiltWeights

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


def probe(weights: "TiltWeights", photo: Image.Image, queries: list[Point], turns_deg: list[float]) -> AttentionMaps:
    """Runs the network on the turned photo, and keeps the queries' rows of each attention matrix."""
    import keras

    from tilt_keras.models.attention import SpatialSelfAttention
    from tilt_keras.models.tilt_network import KerasNetwork

    if weights.architecture.attention is None:
        raise TiltError("This model has no attention modules, so there is nothing to draw. Name another with --run.")
    network = weights.network()
    layers = [layer for layer in network.layers if isinstance(layer, SpatialSelfAttention)]
    squares = np.stack([centre_square(photo, weights.size, turn) for turn in turns_deg])
    points = [[in_square(query, photo.size, turn) for query in queries] for turn in turns_deg]
    inputs = keras.Model(network.input, [layer.input for layer in layers])(squares.astype(np.float32))
    modules = [module_maps(layer, features, points) for layer, features in zip(layers, inputs, strict=True)]
    tilts_deg, _ = angles.decode(KerasNetwork(network, weights.size)(squares))
    return AttentionMaps(photo, queries, turns_deg, tilts_deg.tolist(), modules)


def module_maps(layer: "SpatialSelfAttention", features: np.ndarray, points: list[list[Point]]) -> ModuleMaps:
    side = features.shape[1]
    keys = math.ceil(side / layer.pool_size)
    turns = []
    # One turn at a time, since the paper's largest matrix takes 39 MB.
    for turned, queries in zip(features, points, strict=True):
        matrix = np.asarray(layer.attend(turned[None])[0]).reshape(side, side, keys, keys)
        turns.append(np.stack([matrix[cell_of(query, side)] for query in queries]))
    return ModuleMaps(float(layer.alpha.numpy()), side, layer.pool_size, np.stack(turns, axis=1))
