"""The weights that `roiattn train --init` names: ImageNet, the shipped detector, a run, a file, or nothing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import keras
import numpy as np

from tilt_keras.detection.detections import indices_in
from tilt_keras.detection.detector import shipped_file
from tilt_keras.detection.network.heads import BOX_DELTAS, CLASS_LOGITS
from tilt_keras.detection.network.pyramid import build_backbone
from tilt_keras.detection.network.roiattn import RoIAttn
from tilt_keras.detection.network.weights import DetectorWeights
from tilt_keras.models.architecture import Backbone
from tilt_keras.models.conv_norm import EPSILON, ConvNorm
from tilt_keras.models.weights import assign_arrays, named_arrays
from tilt_keras.training import starting_point as tilt
from tilt_keras.training.runs import RunFolder

# With 12,544 inputs of unit size, the first dense layer would be unstable at the paper's rate.
SGD_LATERAL_DEVIATION = 0.3


@dataclass(frozen=True)
class StartingPoint:
    """Either a `detector` to fine-tune, or a backbone's `arrays`, which are empty for a random start."""

    description: Any
    detector: DetectorWeights | None = None
    arrays: dict[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def named(cls, init: str, backbone: Backbone) -> "StartingPoint":
        path = shipped_file("weights.npz") if init == "shipped" else Path(init)
        if init in ("imagenet", "none") or path.suffix.lower() == ".safetensors" or not path.exists():
            start = tilt.StartingPoint.named(init, backbone)
            return cls(start.description, arrays=start.arrays)
        weights = DetectorWeights.load(RunFolder(path).weights_file if path.is_dir() else path)
        return cls(weights.trained_from, detector=weights)

    def apply(self, network: RoIAttn, class_names: Sequence[str], samples: Callable[[int], np.ndarray]) -> None:
        """Sets the network's weights. `samples(n)` is the nth of some batches of training pictures."""
        if self.detector:
            assign_arrays(network, for_classes(self.detector, class_names, named_arrays(network)), "the --init weights")
            return
        if self.arrays:
            assign_arrays(network.backbone, self.arrays, "the --init file", optional=("/bounds",))
        if network.architecture.backbone == "mobilenet_v3_large":
            tilt.settle_norms(network.backbone, build_backbone(network.architecture, live=True), samples)
            _standardize_laterals(network, samples(0), deviation=1.0)
        else:
            _standardize_laterals(network, samples(0), SGD_LATERAL_DEVIATION)
            _absorb_norms(network.pyramid)


def _standardize_laterals(network: RoIAttn, pictures: np.ndarray, deviation: float) -> None:
    """A backbone's maps differ in size by a factor of tens. This gives the pyramid's levels equal say."""
    laterals = [network.pyramid.get_layer(f"lateral{stride}") for stride in network.architecture.strides]
    probe = keras.Model(network.pyramid.input, [layer.output for layer in laterals])
    by_image = [probe(pixels[None].astype(np.float32)) for pixels in pictures]
    for layer, maps in zip(laterals, zip(*by_image, strict=True), strict=True):
        places = np.concatenate(maps, dtype=np.float64).reshape(-1, layer.filters)
        layer.mean.assign(places.mean(axis=0))
        layer.variance.assign(np.full(layer.filters, places.var(axis=0).mean() / deviation**2))


def _absorb_norms(model: keras.Model) -> None:
    """Moves each frozen norm's scale into its kernel, which changes no answer.

    SGD's step on a channel grows with the square of that scale, which runs from 0.1 to over 100 in timm's ResNet-50.
    """
    for layer in model.layers:
        if isinstance(layer, ConvNorm):
            scale = layer.gamma.numpy() / np.sqrt(layer.variance.numpy() + EPSILON)
            layer.kernel.assign(layer.kernel.numpy() * scale)
            layer.mean.assign(layer.mean.numpy() * scale)
            layer.gamma.assign(np.ones_like(scale))
            layer.variance.assign(np.full_like(scale, 1 - EPSILON))


def for_classes(
    trained: DetectorWeights, class_names: Sequence[str], fresh: dict[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """The trained arrays with outputs for other classes. A class keeps what it learned if it keeps its name.

    A new class starts from the `fresh` logits, and from the mean of the trained box regressors.
    """
    sources = indices_in(trained.class_names, class_names)
    arrays = dict(trained.arrays)
    for kind in ("kernel", "bias"):
        old, new = arrays[f"{CLASS_LOGITS}/{kind}"], fresh[f"{CLASS_LOGITS}/{kind}"]
        columns = [new[..., index] if source is None else old[..., source] for index, source in enumerate(sources)]
        arrays[f"{CLASS_LOGITS}/{kind}"] = np.stack([*columns, old[..., -1]], axis=-1)
        deltas = np.split(arrays[f"{BOX_DELTAS}/{kind}"], len(trained.class_names), axis=-1)
        columns = [np.mean(deltas, axis=0) if source is None else deltas[source] for source in sources]
        arrays[f"{BOX_DELTAS}/{kind}"] = np.concatenate(columns, axis=-1)
    return arrays
