"""The versions of everything that users store. docs/formats.md describes each format."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tilt_keras.core.errors import TiltError

VERSIONS = {
    "run": 4,
    "weights": 3,
    "model": 1,
    "export report": 1,
    "straighten report": 1,
    "paper results": 1,
    "benchmark": 1,
    "detector run": 1,
    "detector weights": 1,
    "detector model": 1,
    "detector export report": 1,
}


def stamp(kind: str) -> dict[str, Any]:
    """The fields that open a stored record."""
    return {"format": f"tilt-keras {kind}", "format_version": VERSIONS[kind]}


def check_stamp(record: Mapping[str, Any], kind: str, source: Path) -> None:
    """Refuses a record of another kind, or from a later release."""
    if record.get("format") != stamp(kind)["format"]:
        raise TiltError(f"{source} is not a tilt-keras {kind} file.")
    if record["format_version"] > VERSIONS[kind]:
        raise TiltError(
            f"{source} has format version {record['format_version']}, and this release reads up to {VERSIONS[kind]}. "
            "Upgrade tilt-keras."
        )
