"""RoIAttn: Faster R-CNN with attention between an image's regions, for underwater pictures."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tilt_keras.detection.detector import Detections, Detector

__all__ = ["Detections", "Detector"]


def __getattr__(name: str) -> Any:
    """Imports on first use, so that the command handles Ctrl-C before NumPy and LiteRT load."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.detector"), name)
