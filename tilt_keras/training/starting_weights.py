"""The weights that `--init` names: ImageNet, the shipped model, a run, a file, or nothing."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tilt_keras.core.errors import TiltError
from tilt_keras.core.run_flags import STARTS, WEIGHTS
from tilt_keras.core.shipped import shipped_file
from tilt_keras.models import imagenet
from tilt_keras.models.backbones import Backbone
from tilt_keras.models.balancing import balance
from tilt_keras.models.weights import Weights, assign_arrays, named_arrays

STATISTICS_BATCHES = 24
BALANCING_BATCHES = 6


@dataclass(frozen=True)
class StartingPoint:
    """Either a task's `trained` weights to fine-tune, or a backbone's `arrays`, which are empty for a random start."""

    description: Any
    trained: Any = None
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    file: Path | None = None

    @classmethod
    def named(cls, init: str, backbone: Backbone, kind: type[Weights]) -> "StartingPoint":
        if init == "none":
            return cls("random weights")
        if init == "imagenet":
            arrays = imagenet.from_timm(imagenet.download(backbone), backbone)
            return cls(imagenet.SOURCES[backbone].repository, arrays=arrays)
        path = shipped_file(WEIGHTS, kind.SHIPPED) if init == "shipped" else Path(init)
        if not path.exists():
            raise TiltError(f"--init {init} is neither a run, a weights file, nor one of {', '.join(STARTS)}.")
        if path.suffix.lower() == ".safetensors":
            return cls(path.name, arrays=imagenet.from_timm(path, backbone))
        weights = kind.load(file := path / WEIGHTS if path.is_dir() else path)
        return cls(weights.trained_from, trained=weights, file=file)


def settle_norms(network: keras.Model, twin: keras.Model, samples: Callable[[int], np.ndarray]) -> None:
    """Before a MobileNet's norms freeze, they learn these pictures' statistics in its live and unbounded twin."""
    assign_arrays(twin, named_arrays(network), "the network")
    live_pass = tf.function(lambda pixels: twin(pixels, training=True), autograph=False)
    for number in range(STATISTICS_BATCHES):
        live_pass(samples(number).astype(np.float32))
    balance(twin, map(samples, range(BALANCING_BATCHES)))
    assign_arrays(network, named_arrays(twin), "its twin")
