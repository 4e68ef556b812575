"""Where the shipped model is: inside the package when installed, in exports/default in a checkout."""

from pathlib import Path

from tilt_keras.core.errors import TiltError

PACKAGE = Path(__file__).parents[1]
FOLDERS = (PACKAGE / "default_model", PACKAGE.parent / "exports" / "default")


def shipped_file(name: str) -> Path:
    for folder in FOLDERS:
        if (folder / name).is_file():
            return folder / name
    raise TiltError(f"This install lacks the shipped {name}. Name the one in exports/default/ of a checkout instead.")
