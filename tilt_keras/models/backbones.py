"""MobileNetV3 (Howard et al., 2019, tables 1 and 2) with SA-MobileNet's attention, and ResNet-50 (He et al., 2016)."""

from dataclasses import dataclass
from functools import partial
from typing import Literal

import keras
import msgspec

from tilt_keras.models.attention import STORED_FAINT_START, SpatialSelfAttention
from tilt_keras.models.conv_norm import Activation, ConvNorm
from tilt_keras.models.gates import ChannelGain, SqueezeExcite
from tilt_keras.models.int8 import Int8Range, Tensor

Backbone = Literal["mobilenet_v3_large", "mobilenet_v3_small", "resnet50"]


class Attention(msgspec.Struct, frozen=True, rename={"faint_start": STORED_FAINT_START}):
    """See `SpatialSelfAttention`. `pooled` shrinks keys and values to the size of the network's last map."""

    reduction_ratio: int = 8
    pooled: bool = False
    positions: bool = False
    scaled: bool = False
    faint_start: bool = False


@dataclass(frozen=True, kw_only=True)
class BackboneOptions:
    """The defaults are the backbone as published.

    See `ConvNorm` for `folded_norm`, `bounded` and `symmetric_padding`, and `ChannelGain` for `shortcut_gain`.
    """

    backbone: Backbone = "mobilenet_v3_large"
    attention: Attention | None = None
    stem_activation: Activation = "hard_swish"
    folded_norm: bool = False
    bounded: bool = False
    symmetric_padding: bool = True
    shortcut_gain: bool = False


@dataclass(frozen=True)
class Block:
    """One inverted residual block. `attention` marks the last block of a map size."""

    name: str
    kernel_size: int
    expanded: int
    filters: int
    activation: Activation
    stride: int = 1
    se_units: int = 0
    attention: bool = False


STEM_FILTERS = 16
LARGE = (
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
SMALL = (
    Block("block0_0", kernel_size=3, expanded=16, filters=16, activation="relu", se_units=8, stride=2),
    Block("block1_0", kernel_size=3, expanded=72, filters=24, activation="relu", stride=2),
    Block("block1_1", kernel_size=3, expanded=88, filters=24, activation="relu"),
    Block("block2_0", kernel_size=5, expanded=96, filters=40, activation="hard_swish", se_units=24, stride=2),
    Block("block2_1", kernel_size=5, expanded=240, filters=40, activation="hard_swish", se_units=64),
    Block("block2_2", kernel_size=5, expanded=240, filters=40, activation="hard_swish", se_units=64),
    Block("block3_0", kernel_size=5, expanded=120, filters=48, activation="hard_swish", se_units=32),
    Block("block3_1", kernel_size=5, expanded=144, filters=48, activation="hard_swish", se_units=40, attention=True),
    Block("block4_0", kernel_size=5, expanded=288, filters=96, activation="hard_swish", se_units=72, stride=2),
    Block("block4_1", kernel_size=5, expanded=576, filters=96, activation="hard_swish", se_units=144),
    Block("block4_2", kernel_size=5, expanded=576, filters=96, activation="hard_swish", se_units=144, attention=True),
)
BLOCKS = {"mobilenet_v3_large": LARGE, "mobilenet_v3_small": SMALL}
TOP_EXPANSION = 6
LAST_STRIDE = 32


def mobilenet_v3(x: Tensor, options: BackboneOptions) -> dict[int, Tensor]:
    """The last map of each size, by stride, for normalised pictures `x`."""
    conv = partial(
        ConvNorm, folded=options.folded_norm, bounded=options.bounded, symmetric_padding=options.symmetric_padding
    )
    x = conv(STEM_FILTERS, 3, 2, options.stem_activation, name="stem")(x)
    stride, maps, blocks = 2, {}, BLOCKS[options.backbone]
    for block in blocks:
        x = _inverted_residual(x, block, conv, options.shortcut_gain and block is blocks[0])
        stride *= block.stride
        if block.attention and (attention := options.attention):
            x = SpatialSelfAttention(
                attention.reduction_ratio,
                pool_size=LAST_STRIDE // stride if attention.pooled else 1,
                positions=attention.positions,
                scaled=attention.scaled,
                faint_start=attention.faint_start,
                name=f"{block.name}_attention",
            )(x)
        maps[stride] = x
    return maps | {stride: conv(TOP_EXPANSION * x.shape[-1], activation="hard_swish", name="top")(x)}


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


@dataclass(frozen=True)
class Stage:
    name: str
    blocks: int
    width: int
    stride: int


RESNET_STEM_FILTERS = 64
STAGES = (
    Stage("stage1", blocks=3, width=64, stride=1),
    Stage("stage2", blocks=4, width=128, stride=2),
    Stage("stage3", blocks=6, width=256, stride=2),
    Stage("stage4", blocks=3, width=512, stride=2),
)
EXPANSION = 4


def resnet50(x: Tensor, options: BackboneOptions) -> dict[int, Tensor]:
    """The last map of each size, by stride, for normalised pictures `x`."""
    conv = partial(ConvNorm, folded=options.folded_norm)
    x = conv(RESNET_STEM_FILTERS, 7, 2, "relu", name="stem")(x)
    # After a ReLU, padding with zeros is the same as PyTorch's padding with -∞.
    x = keras.layers.MaxPooling2D(3, 2, name="stem_pool")(keras.layers.ZeroPadding2D(1, name="stem_pad")(x))
    stride, maps = 4, {}
    for stage in STAGES:
        for number in range(stage.blocks):
            x = bottleneck(x, f"{stage.name}_{number}", stage.width, 1 if number else stage.stride, conv)
        stride *= stage.stride
        maps[stride] = x
    return maps


def bottleneck(inputs: Tensor, name: str, width: int, stride: int, conv: "partial[ConvNorm]") -> Tensor:
    x = conv(width, activation="relu", name=f"{name}_conv1")(inputs)
    # The stride is here, as timm's weights have it.
    x = conv(width, 3, stride, "relu", name=f"{name}_conv2")(x)
    x = conv(EXPANSION * width, name=f"{name}_conv3")(x)
    if inputs.shape[-1] != x.shape[-1]:
        inputs = conv(EXPANSION * width, 1, stride, name=f"{name}_shortcut")(inputs)
    x = keras.layers.ReLU(name=f"{name}_relu")(keras.layers.Add(name=f"{name}_add")([inputs, x]))
    return Int8Range(name=f"{name}_sum")(x)


BACKBONES = dict.fromkeys(BLOCKS, mobilenet_v3) | {"resnet50": resnet50}
