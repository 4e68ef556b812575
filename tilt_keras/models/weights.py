"""Weights as named arrays in an `.npz` file, with the description that it takes to rebuild their network."""

import json
import os
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import keras
import msgspec
import numpy as np

from tilt_keras.core.errors import TiltError
from tilt_keras.core.files import replacing
from tilt_keras.core.formats import from_record, stamp, upgraded
from tilt_keras.models.tilt_network import Architecture, build_tilt_network

RECORD = "description.json"


@dataclass(frozen=True)
class Weights:
    """A task's weights add the fields that rebuild its network. `SHIPPED` is the shipped model's folder in exports/."""

    FORMAT: ClassVar[str]
    SHIPPED: ClassVar[str]

    arrays: Mapping[str, np.ndarray]
    trained_from: Mapping[str, Any]

    @classmethod
    def load(cls, file: str | os.PathLike[str]) -> Self:
        arrays, record = load_arrays(file := Path(file))
        return from_record(upgraded(record, cls.FORMAT, file) | {"arrays": arrays}, cls, file)

    @classmethod
    def shipped_for(cls, backbone: str) -> str:
        return cls.SHIPPED

    def description(self) -> dict[str, Any]:
        return msgspec.to_builtins({name: value for name, value in vars(self).items() if name != "arrays"})

    def save(self, file: Path, dtype: type[np.floating] = np.float32) -> None:
        limit = np.finfo(dtype).max
        arrays = {name: array.clip(-limit, limit).astype(dtype) for name, array in self.arrays.items()}
        save_arrays(file, arrays, stamp(self.FORMAT) | self.description())


@dataclass(frozen=True)
class TiltWeights(Weights):
    """`size` is the input size they were last trained at. With `int8_trained`, the int8 ranges are part of them."""

    FORMAT, SHIPPED = "weights", "default"

    architecture: Architecture
    size: int
    int8_trained: bool

    @classmethod
    def shipped_for(cls, backbone: str) -> str:
        return "mini" if backbone == "mobilenet_v3_small" else cls.SHIPPED

    def with_alpha_0(self) -> "TiltWeights":
        """The same network with every attention module switched off."""
        alphas = {name: np.zeros_like(array) for name, array in self.arrays.items() if name.endswith("/alpha")}
        if not alphas:
            raise TiltError("This model has no attention to switch off.")
        return replace(self, arrays={**self.arrays, **alphas})

    def network(self, batch: int | None = None) -> keras.Model:
        network = build_tilt_network(self.architecture, self.size, batch)
        assign_arrays(network, self.arrays, "the weights file")
        return network


def named_arrays(model: keras.Model) -> dict[str, np.ndarray]:
    return {weight.path: weight.numpy() for weight in model.weights}


def assign_arrays(
    model: keras.Model, arrays: Mapping[str, np.ndarray], source: str, optional: tuple[str, ...] = ()
) -> None:
    """Sets every weight from the array of its name. Only names that contain one of `optional` may be missing."""
    for weight in model.weights:
        array = arrays.get(weight.path)
        if array is None and any(part in weight.path for part in optional):
            continue
        if array is None or array.shape != tuple(weight.shape):
            raise TiltError(f"The network needs {weight.path} of shape {list(weight.shape)}, which {source} lacks.")
        weight.assign(array.astype(weight.dtype))


def save_arrays(file: Path, arrays: Mapping[str, np.ndarray], record: Mapping[str, Any]) -> None:
    with replacing(file) as partial, partial.open("wb") as stream:
        np.savez(stream, allow_pickle=False, **arrays, **{RECORD: np.array(json.dumps(record))})
        stream.flush()
        os.fsync(stream.fileno())  # or a power cut could leave the only checkpoint empty


def load_arrays(file: Path) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    try:
        with file.open("rb") as stream:
            arrays = dict(np.lib.npyio.NpzFile(stream))
        return arrays, json.loads(str(arrays.pop(RECORD)))
    except FileNotFoundError:
        raise TiltError(f"{file} does not exist.") from None
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise TiltError(f"{file} is damaged, or is not a tilt-keras weights file.") from error
