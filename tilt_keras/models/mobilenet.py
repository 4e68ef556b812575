"""MobileNetV3-Large (Howard et al., 2019, table 1), with the places where SA-MobileNet adds attention."""

from dataclasses import dataclass
from functools import partial

import keras

from tilt_keras.models.architecture import Architecture
from tilt_keras.models.attention import SpatialSelfAttention
from tilt_keras.models.channel_gain import ChannelGain
from tilt_keras.models.conv_norm import Activation, ConvNorm
from tilt_keras.models.int8 import Int8Range, Tensor
from tilt_keras.models.squeeze_excite import SqueezeExcite


@dataclass(frozen=True)
class Block:
    """One inverted residual block. `attention` marks the last block of each map size."""

    name: str
    kernel_size: int
    expanded: int
    filters: int
    activation: Activation
    stride: int = 1
    se_units: int = 0
    attention: bool = False


STEM_FILTERS = 16
BLOCKS = (
    Block("block0_0", kernel_size=3, expanded=16, filters=16, activation="relu"),
    Block("block1_0", kernel_size=3, expanded=64, filters=24, activation="relu", stride=2),
    Block("block1_1", kernel_size=3, expanded=72, filters=24, activation="relu", attention=True),
    Block("block2_0", kernel_size=5, expanded=72, filters=40, activation="relu", se_units=24, stride=2),
    Block("block2_1", kernel_size=5, expanded=120, filters=40, activation="relu", se_units=32),
    Block("block2_2", kernel_size=5, expanded=120, filters=40, activation="relu", se_units=32, attention=True),
    Block("block3_0", kernel_size=3, expanded=240, filters=80, activation="hard_swish", stride=2),
    Block("block3_1", kernel_size=3, expanded=200, filters=80, activation="hard_swish"),
    Block("block3_2", kernel_size=3, expanded=184, filters=80, activation="hard_swish"),
    Block("block3_3", kernel_size=3, expanded=184, filters=80, activation="hard_swish"),
    Block("block4_0", kernel_size=3, expanded=480, filters=112, activation="hard_swish", se_units=120),
    Block("block4_1", kernel_size=3, expanded=672, filters=112, activation="hard_swish", se_units=168, attention=True),
    Block("block5_0", kernel_size=5, expanded=672, filters=160, activation="hard_swish", se_units=168, stride=2),
    Block("block5_1", kernel_size=5, expanded=960, filters=160, activation="hard_swish", se_units=240),
    Block("block5_2", kernel_size=5, expanded=960, filters=160, activation="hard_swish", se_units=240, attention=True),
)
TOP_FILTERS = 960
LAST_STRIDE = 32


def mobilenet_v3_large(x: Tensor, architecture: Architecture) -> dict[int, Tensor]:
    """The last map of each size, by stride, for normalised pictures `x`."""
    conv = partial(
        ConvNorm,
        folded=architecture.folded_norm,
        bounded=architecture.bounded,
        symmetric_padding=architecture.symmetric_padding,
    )
    x = conv(STEM_FILTERS, 3, 2, architecture.stem_activation, name="stem")(x)
    stride, maps = 2, {}
    for block in BLOCKS:
        x = _inverted_residual(x, block, conv, architecture.shortcut_gain and block is BLOCKS[0])
        stride *= block.stride
        if block.attention and (attention := architecture.attention):
            x = SpatialSelfAttention(
                attention.reduction_ratio,
                pool_size=LAST_STRIDE // stride if attention.pooled else 1,
                positions=attention.positions,
                scaled=attention.scaled,
                wakeful=attention.wakeful,
                name=f"{block.name}_attention",
            )(x)
        maps[stride] = x
    return maps | {stride: conv(TOP_FILTERS, activation="hard_swish", name="top")(x)}


def _inverted_residual(inputs: Tensor, block: Block, conv: "partial[ConvNorm]", shortcut_gain: bool) -> Tensor:
    x = inputs
    if block.expanded != inputs.shape[-1]:
        x = conv(block.expanded, activation=block.activation, name=f"{block.name}_expand")(x)
    x = conv(None, block.kernel_size, block.stride, block.activation, name=f"{block.name}_depthwise")(x)
    if block.se_units:
        x = SqueezeExcite(block.se_units, name=f"{block.name}_se")(x)
    x = conv(block.filters, name=f"{block.name}_project")(x)
    if block.stride == 1 and block.filters == inputs.shape[-1]:
        shortcut = ChannelGain(name=f"{block.name}_shortcut")(inputs) if shortcut_gain else inputs
        x = Int8Range(name=f"{block.name}_sum")(keras.layers.Add(name=f"{block.name}_add")([shortcut, x]))
    return x
