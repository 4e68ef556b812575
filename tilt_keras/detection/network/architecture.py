"""The choices that tell one detector from another. The defaults are the paper's full model."""

from dataclasses import dataclass, replace
from typing import Any, Literal

Branch = Literal["classification", "regression"]
BOTH: tuple[Branch, ...] = ("classification", "regression")


@dataclass(frozen=True)
class Architecture:
    """
    Attributes:
        strides: The pyramid's levels that regions are cut from. The RPN gets one coarser level too.
        width: Channels of the pyramid.
        anchor_scales: Anchors' sides, in strides.
        candidates_per_level: Proposals before NMS.
        proposals: Regions per image after it.
        samples_per_bin: RoIAlign's points along each side of a bin.
        double_head: Regress boxes in a convolutional branch of their own. A single head is the classification branch.
        attended: The branches that pass through the one RoI attention module.
        memory_slots: The paper's d.
        depth: RoI attention blocks in a row.
        positions: Positional encoding on the regression branch.
    """

    backbone: Literal["mobilenet_v3_large", "resnet50"] = "resnet50"
    strides: tuple[int, ...] = (4, 8, 16, 32)
    width: int = 256
    anchor_scales: tuple[float, ...] = (8,)
    candidates_per_level: int = 2000
    proposals: int = 1000
    samples_per_bin: int = 2
    dense_units: int = 1024
    regression_width: int = 1024
    bottlenecks: int = 4
    double_head: bool = True
    attended: tuple[Branch, ...] = BOTH
    memory_slots: int = 10
    depth: int = 1
    positions: bool = True

    def as_variant(self, name: str) -> "Architecture":
        return replace(self, **VARIANTS[name])


# The rows of the paper's Table 2.
VARIANTS: dict[str, dict[str, Any]] = {
    "baseline": {"double_head": False, "attended": (), "positions": False},
    "attention": {"double_head": False, "attended": ("classification",), "positions": False},
    "only-cls": {"double_head": True, "attended": ("classification",), "positions": False},
    "only-reg": {"double_head": True, "attended": ("regression",), "positions": False},
    "both": {"double_head": True, "attended": BOTH, "positions": False},
    "full": {"double_head": True, "attended": BOTH, "positions": True},
}
