"""ResNet-50 (He et al., 2016), with each stride on the 3 × 3 convolution, as timm's weights have it."""

from dataclasses import dataclass
from functools import partial

import keras

from tilt_keras.models.architecture import Architecture
from tilt_keras.models.conv_norm import ConvNorm
from tilt_keras.models.int8 import Int8Range, Tensor


@dataclass(frozen=True)
class Stage:
    name: str
    blocks: int
    width: int
    stride: int


STEM_FILTERS = 64
STAGES = (
    Stage("stage1", blocks=3, width=64, stride=1),
    Stage("stage2", blocks=4, width=128, stride=2),
    Stage("stage3", blocks=6, width=256, stride=2),
    Stage("stage4", blocks=3, width=512, stride=2),
)
EXPANSION = 4


def resnet50(x: Tensor, architecture: Architecture) -> dict[int, Tensor]:
    """The last map of each size, by stride, for normalised pictures `x`."""
    conv = partial(ConvNorm, folded=architecture.folded_norm)
    x = conv(STEM_FILTERS, 7, 2, "relu", name="stem")(x)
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
    x = conv(width, 3, stride, "relu", name=f"{name}_conv2")(x)
    x = conv(EXPANSION * width, name=f"{name}_conv3")(x)
    if inputs.shape[-1] != x.shape[-1]:
        inputs = conv(EXPANSION * width, 1, stride, name=f"{name}_shortcut")(inputs)
    x = keras.layers.ReLU(name=f"{name}_relu")(keras.layers.Add(name=f"{name}_add")([inputs, x]))
    return Int8Range(name=f"{name}_sum")(x)
