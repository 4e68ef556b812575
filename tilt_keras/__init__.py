"""Measures and straightens tilted photos."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tilt_keras.core.errors import TiltError
    from tilt_keras.photos.reading import PhotoError
    from tilt_keras.tilt.estimator import Estimate, TiltEstimator
    from tilt_keras.tilt.smoothing import TiltSmoother
    from tilt_keras.tilt.straightening.api import Straightened, straighten

__all__ = ["Estimate", "PhotoError", "Straightened", "TiltError", "TiltEstimator", "TiltSmoother", "straighten"]

# Imported on first use, so that `tilt_keras.models` needs no LiteRT and `--help` is instant.
_HOMES = {
    "Estimate": "tilt.estimator",
    "PhotoError": "photos.reading",
    "Straightened": "tilt.straightening.api",
    "TiltError": "core.errors",
    "TiltEstimator": "tilt.estimator",
    "TiltSmoother": "tilt.smoothing",
    "straighten": "tilt.straightening.api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
