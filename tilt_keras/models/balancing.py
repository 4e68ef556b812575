"""Fits a MobileNetV3's norms to a task's pictures, and rescales its channels, so that ReLU6 and 8 bits fit it.

In the ImageNet weights, one channel of a map may peak at 1 and its neighbour at 90, and they share one int8 range.
ReLU and linear channels can be scaled freely if the next kernel undoes it (Nagel et al., 2019).
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import keras
import numpy as np
import tensorflow as tf

from tilt_keras.models.backbones import BLOCKS, Block
from tilt_keras.models.conv_norm import EPSILON, ConvNorm
from tilt_keras.models.int8 import observe_ranges
from tilt_keras.models.weights import assign_arrays, named_arrays

PEAK = 4.5
WEAKEST_CHANNEL = 0.2
NEARLY_LINEAR, LARGEST_AMPLIFICATION = 0.7, 12.0
FAINT_STEM_REACH = 2.5
GATE_HEADROOM, NARROWEST_GATE = 1.5, 0.05
SCALING_WEIGHTS = ("gamma", "beta", "gain")

STATISTICS_BATCHES = 24
BALANCING_BATCHES = 6


@dataclass
class _Channels:
    """Channels that can only be scaled together: who writes them, where they are measured, who reads them."""

    writers: list[str]
    ranges: list[str]
    readers: list[str] = field(default_factory=list)


def settle_norms(network: keras.Model, twin: keras.Model, samples: Callable[[int], np.ndarray]) -> None:
    """Before a MobileNet's norms freeze, they learn these pictures' statistics in its live and unbounded twin."""
    assign_arrays(twin, named_arrays(network), "the network")
    if (stem := twin.get_layer("stem")).activation == "relu":
        _lift_linear_channels(stem)
    live_pass = tf.function(lambda pixels: twin(pixels, training=True), autograph=False)
    for number in range(STATISTICS_BATCHES):
        live_pass(samples(number).astype(np.float32))
    _open_gates(twin, map(samples, range(BALANCING_BATCHES)))
    balance(twin, map(samples, range(BALANCING_BATCHES)))
    assign_arrays(network, named_arrays(twin), "its twin")


def balance(model: keras.Model, batches: Iterable[np.ndarray]) -> None:
    """Makes every free channel peak near 4.5 on these pictures, and gives every kernel columns of length 1.

    The answers stay the same. The model must have no attention, or α at 0.
    """
    peaks = _peaks(model, batches)
    weights = {weight.path: weight for weight in model.weights}
    for channels in _free_channels(model):
        peak = np.max([np.mean(peaks[name], axis=0) for name in channels.ranges], axis=0)
        scale = PEAK / np.maximum(peak, WEAKEST_CHANNEL * peak.mean() + 1e-6)
        for name in weights.keys() & {f"{writer}/{kind}" for writer in channels.writers for kind in SCALING_WEIGHTS}:
            weights[name].assign(weights[name] * scale)
        for name in channels.readers:
            weights[name].assign(weights[name] / (scale if "depthwise" in name or "gain" in name else scale[:, None]))
    for layer in model.layers:
        if isinstance(layer, ConvNorm):
            _normalize_kernel(layer)


def amplify_faint_channels(model: keras.Model) -> None:
    """Scales up the hard-swish expansions that never leave the surroundings of 0, and undoes it in the next norm.

    They span a few of the 256 levels, and the depthwise kernel multiplies them by up to 50. Hard-swish is nearly
    linear there, so the answers change only a little, which training makes up for.
    """
    for block in _blocks_of(model):
        if block.activation == "hard_swish":
            expand, depthwise = (model.get_layer(f"{block.name}_{part}") for part in ("expand", "depthwise"))
            reach = np.abs(expand.beta.numpy()) + 3 * np.abs(expand.gamma.numpy())
            scale = NEARLY_LINEAR / reach.clip(NEARLY_LINEAR / LARGEST_AMPLIFICATION, NEARLY_LINEAR)
            for weight in (expand.gamma, expand.beta, depthwise.mean):
                weight.assign(weight * scale)
            depthwise.gamma.assign(depthwise.gamma / scale)


def _lift_linear_channels(stem: ConvNorm) -> None:
    """ImageNet's stem has hard-swish, which passes a faint channel whole. ReLU would cut it, unless it lies above 0."""
    middle, reach = stem.beta.numpy(), 3 * np.abs(stem.gamma.numpy())
    stem.beta.assign(np.where(np.abs(middle) + reach < FAINT_STEM_REACH, reach, middle))


def _open_gates(model: keras.Model, batches: Iterable[np.ndarray]) -> None:
    """Scales up the squeeze-and-excite gates that are always nearly shut, and undoes it in the next kernel.

    What passes them spans a few of the 256 levels. In MobileNetV3-Small, that is most of the rounding noise.
    """
    peaks = _peaks(model, batches)
    for block in (block for block in _blocks_of(model) if block.se_units):
        gate, project = (model.get_layer(f"{block.name}_{part}") for part in ("se", "project"))
        before, after = (np.max(peaks[f"{block.name}_{part}/output"], axis=0) for part in ("depthwise", "se"))
        widest = np.clip(GATE_HEADROOM * after / (before + 1e-9), NARROWEST_GATE, 1)
        widest[after == 0] = 1
        gate.expand_kernel.assign(gate.expand_kernel / widest)
        gate.expand_bias.assign((gate.expand_bias + 3) / widest - 3)
        project.kernel.assign(project.kernel * widest[:, None])


def _peaks(model: keras.Model, batches: Iterable[np.ndarray]) -> dict[str, list[np.ndarray]]:
    """For each range, every channel's largest magnitude in each batch."""
    peaks = defaultdict(list)
    for name, values in observe_ranges(model, batches):
        peaks[name].append(np.abs(values).max(axis=tuple(range(values.ndim - 1))))
    return peaks


def _blocks_of(model: keras.Model) -> tuple[Block, ...]:
    names = {layer.name.removesuffix("_project") for layer in model.layers if layer.name.endswith("_project")}
    return next(blocks for blocks in BLOCKS.values() if names == {block.name for block in blocks})


def _free_channels(model: keras.Model) -> list[_Channels]:
    names = {layer.name for layer in model.layers}
    stream = _Channels(["stem"], ["stem/output"])
    groups = [stream] if model.get_layer("stem").activation == "relu" else []
    for block in _blocks_of(model):
        expand, depthwise, project = (f"{block.name}_{part}" for part in ("expand", "depthwise", "project"))
        stream.readers.append(f"{expand if expand in names else depthwise}/kernel")
        if block.activation == "relu":
            if expand in names:
                groups.append(_Channels([expand], [f"{expand}/output"], [f"{depthwise}/kernel"]))
            gate = [f"{block.name}_se/reduce_kernel"] if block.se_units else []
            groups.append(_Channels([depthwise], [f"{depthwise}/output"], [f"{project}/kernel", *gate]))
        if (shortcut := f"{block.name}_shortcut") in names:
            stream.readers.append(f"{shortcut}/gain")
            groups.append(stream := _Channels([shortcut], [f"{shortcut}/output"]))
        if f"{block.name}_sum" in names:
            stream.writers.append(project)
            stream.ranges.append(f"{block.name}_sum")
        else:
            groups.append(stream := _Channels([project], [f"{project}/output"]))
    stream.readers.append("top/kernel")
    return groups


def _normalize_kernel(layer: ConvNorm) -> None:
    length = np.sqrt(np.square(layer.kernel.numpy()).sum(axis=(0, 1, 2))) + 1e-12
    layer.kernel.assign(layer.kernel / length)
    layer.mean.assign(layer.mean / length)
    variance = (layer.variance.numpy() + EPSILON) / length**2
    # A nearly constant channel would make γ hypersensitive, and overflow or vanish in float16.
    tame = variance.clip(1e-2, 1e2)
    layer.variance.assign(tame - EPSILON)
    layer.gamma.assign(layer.gamma * np.sqrt(tame / variance))
