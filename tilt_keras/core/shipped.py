"""Where the shipped models are: inside the package when installed, and under exports/ in a clone."""

from pathlib import Path

from tilt_keras.core.errors import TiltError

PACKAGE = Path(__file__).parents[1]
FOLDERS = (PACKAGE / "shipped", PACKAGE.parent / "exports")
SHIPPED_TILT_MODELS = ("default", "mini")


def shipped_file(name: str, model: str = "default") -> Path:
    for folder in FOLDERS:
        if (folder / model / name).is_file():
            return folder / model / name
    raise TiltError(f"This install lacks the shipped {name}. Name exports/{model}/{name} of a clone instead.")
