"""A detector's first weights: a backbone fitted to the images, or a trained detector with other classes."""

from collections.abc import Callable, Sequence

import keras
import numpy as np

from tilt_keras.detection.detections import indices_in
from tilt_keras.detection.network.heads import BOX_DELTAS, CLASS_LOGITS
from tilt_keras.detection.network.roiattn import DetectorWeights, RoIAttn, build_backbone
from tilt_keras.models.balancing import settle_norms
from tilt_keras.models.conv_norm import EPSILON, ConvNorm

# With 12,544 inputs of unit size, the first dense layer would be unstable at the paper's rate.
SGD_LATERAL_DEVIATION = 0.3


def settle(network: RoIAttn, samples: Callable[[int], np.ndarray]) -> None:
    """Fits the frozen norms of an untrained detector to its images. `samples(n)` is the nth of some batches of them."""
    if network.architecture.backbone == "mobilenet_v3_large":
        settle_norms(network.backbone, build_backbone(network.architecture, live=True), samples)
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
