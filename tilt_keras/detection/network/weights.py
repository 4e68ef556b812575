"""A detector's weights in an `.npz` file, with what it takes to rebuild and run it."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from tilt_keras.core.formats import check_stamp, stamp
from tilt_keras.detection.detector import Canvas, Outputs
from tilt_keras.detection.network.architecture import Architecture
from tilt_keras.detection.network.roiattn import RoIAttn
from tilt_keras.models.weights import assign_arrays, in_precision, load_arrays, save_arrays


@dataclass(frozen=True)
class DetectorWeights:
    arrays: Mapping[str, np.ndarray]
    architecture: Architecture
    class_names: tuple[str, ...]
    canvas: Canvas
    trained_from: Mapping[str, Any]

    @classmethod
    def load(cls, file: Path) -> "DetectorWeights":
        arrays, record = load_arrays(file)
        check_stamp(record, "detector weights", file)
        architecture, canvas = Architecture.from_record(record["architecture"]), Canvas(**record["canvas"])
        return cls(arrays, architecture, tuple(record["class_names"]), canvas, record["trained_from"])

    def description(self) -> dict[str, Any]:
        return {
            "architecture": asdict(self.architecture),
            "class_names": self.class_names,
            "canvas": asdict(self.canvas),
            "trained_from": self.trained_from,
        }

    def save(self, file: Path, dtype: type[np.floating] = np.float32) -> None:
        save_arrays(file, in_precision(self.arrays, dtype), stamp("detector weights") | self.description())

    def network(self) -> RoIAttn:
        network = RoIAttn(self.architecture, len(self.class_names))
        assign_arrays(network, self.arrays, "the weights file")
        return network


def compiled(network: RoIAttn) -> Callable[[np.ndarray], Outputs]:
    """The network as a graph, for `Canvas.detect`."""
    return tf.function(lambda pixels: network(pixels), autograph=False)
