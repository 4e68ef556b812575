"""The weights that `--init` names: ImageNet, the shipped model, a run, a file, or nothing."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tilt_keras.core.errors import TiltError
from tilt_keras.core.shipped import shipped_file
from tilt_keras.models import imagenet
from tilt_keras.models.architecture import Architecture, Backbone
from tilt_keras.models.balancing import amplify_faint_channels, balance
from tilt_keras.models.tilt_network import build_tilt_network
from tilt_keras.models.weights import TiltWeights, assign_arrays, named_arrays
from tilt_keras.training.runs import RunFolder

NAMES = ("imagenet", "shipped", "none")
NEW_TO_IMAGENET = ("_attention/", "head/output_", "/bounds", "/gain")
STATISTICS_BATCHES = 24
BALANCING_BATCHES = 6


@dataclass(frozen=True)
class StartingPoint:
    """Either `tilt` weights to fine-tune, or a backbone's `arrays`, which are empty for a random start."""

    description: Any
    tilt: TiltWeights | None = None
    arrays: dict[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def named(cls, init: str, backbone: Backbone) -> "StartingPoint":
        if init == "none":
            return cls("random weights")
        if init == "imagenet":
            arrays = imagenet.from_timm(imagenet.download(backbone), backbone)
            return cls(imagenet.SOURCES[backbone].repository, arrays=arrays)
        path = shipped_file("weights.npz") if init == "shipped" else Path(init)
        if not path.exists():
            raise TiltError(f"--init {init} is neither a run, a weights file, nor one of {', '.join(NAMES)}.")
        if path.suffix.lower() == ".safetensors":
            return cls(path.name, arrays=imagenet.from_timm(path, backbone))
        weights = TiltWeights.load(RunFolder(path).weights_file if path.is_dir() else path)
        return cls(weights.trained_from, tilt=weights)

    def apply(self, network: keras.Model, architecture: Architecture, samples: Callable[[int], np.ndarray]) -> None:
        """Sets the network's weights. `samples(n)` is the nth of some batches of training pictures."""
        if self.tilt:
            assign_arrays(network, self.tilt.arrays, "the --init weights")
            return
        if self.arrays:
            units = architecture.head_units
            arrays = imagenet.narrow_head(self.arrays, units) if units else self.arrays
            assign_arrays(network, arrays, "the --init file", optional=NEW_TO_IMAGENET)
        if architecture.folded_norm:
            twin = build_tilt_network(replace(architecture, folded_norm=False, bounded=False))
            settle_norms(network, twin, samples)
            amplify_faint_channels(network)


def settle_norms(network: keras.Model, twin: keras.Model, samples: Callable[[int], np.ndarray]) -> None:
    """Before a MobileNet's norms freeze, they learn these pictures' statistics in its live and unbounded twin."""
    assign_arrays(twin, named_arrays(network), "the network")
    live_pass = tf.function(lambda pixels: twin(pixels, training=True), autograph=False)
    for number in range(STATISTICS_BATCHES):
        live_pass(samples(number).astype(np.float32))
    balance(twin, map(samples, range(BALANCING_BATCHES)))
    assign_arrays(network, named_arrays(twin), "its twin")
