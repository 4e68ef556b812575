"""The choices that tell one tilt network from another. The defaults are the paper's."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from tilt_keras.models.conv_norm import Activation

Backbone = Literal["mobilenet_v3_large", "resnet50"]


@dataclass(frozen=True)
class Attention:
    """See `SpatialSelfAttention`. `pooled` shrinks keys and values to the size of the network's last map."""

    reduction_ratio: int = 8
    pooled: bool = False
    positions: bool = False
    scaled: bool = False
    wakeful: bool = False


@dataclass(frozen=True)
class Architecture:
    """See `ConvNorm` for `folded_norm`, `bounded` and `symmetric_padding`, `AngleHead` for `head_units`,
    `harmonics` and `regression`, and `ChannelGain` for `shortcut_gain`."""

    attention: Attention | None = field(default_factory=Attention)
    head_units: int = 720
    harmonics: int = 0
    stem_activation: Activation = "hard_swish"
    folded_norm: bool = False
    bounded: bool = False
    symmetric_padding: bool = True
    backbone: Backbone = "mobilenet_v3_large"
    regression: bool = False
    shortcut_gain: bool = False

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Architecture":
        """The inverse of `dataclasses.asdict`."""
        attention = record["attention"]
        return cls(**{**record, "attention": attention and Attention(**attention)})
