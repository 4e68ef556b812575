"""The numbers behind the figure."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from tilt_keras.heatmaps.places import Point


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
