"""Times .tflite models on an Android phone over adb, or on this computer. Never imports TensorFlow."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from android_benchmark.cli import Plan, Results, time_on_host, time_on_phone

__all__ = ["Plan", "Results", "time_on_host", "time_on_phone"]


def __getattr__(name: str) -> Any:
    """Imports on first use, so that the command handles Ctrl-C before anything slow loads."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.cli"), name)
