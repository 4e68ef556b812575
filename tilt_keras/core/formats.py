"""The versions of everything that users store, and how earlier ones are read. docs/formats.md describes each format."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from tilt_keras.core.errors import TiltError

Record = TypeVar("Record")

WEIGHTS = "weights.npz"

VERSIONS = {
    "run": 5,
    "weights": 3,
    "model": 1,
    "photo model": 1,
    "export report": 1,
    "straighten report": 2,
    "paper results": 1,
    "benchmark": 1,
    "training photos": 1,
    "detector run": 2,
    "detector weights": 1,
    "detector model": 1,
    "detector export report": 1,
}

# The fields that each version added, with the values that describe what the versions before it did.
_ARCHITECTURE_2 = {"architecture": {"backbone": "mobilenet_v3_large", "regression": False}}
_ARCHITECTURE_3 = {"architecture": {"shortcut_gain": False}}
ADDED_FIELDS: dict[tuple[str, int], dict[str, Any]] = {
    ("weights", 2): _ARCHITECTURE_2,
    ("weights", 3): _ARCHITECTURE_3,
    ("run", 2): {"request": {"size": None, "learning_rate": None}, "recipe": _ARCHITECTURE_2},
    ("run", 3): {
        "request": {"measure_leans": False},
        "recipe": {"level_share": 0.0, "holds_alpha": False} | _ARCHITECTURE_3,
    },
    ("run", 5): {"request": {"keep_crooked": False, "teacher": None}, "recipe": {"label_error_deg": 0.0}},
    ("detector run", 2): {"request": {"negatives": None}, "recipe": {"largest_zoom": 1.45, "recoloured_share": 0.0}},
}


def stamp(kind: str) -> dict[str, Any]:
    """The fields that open a stored record."""
    return {"format": f"tilt-keras {kind}", "format_version": VERSIONS[kind]}


def check_stamp(record: Mapping[str, Any], kind: str, source: Path) -> None:
    """Refuses a record of another kind, or from a later release."""
    if record.get("format") != stamp(kind)["format"]:
        raise TiltError(f"{source} is not a tilt-keras {kind} file.")
    if not isinstance(record.get("format_version"), int):
        raise TiltError(f"{source} is damaged: it lacks 'format_version', as a whole number.")
    if record["format_version"] > VERSIONS[kind]:
        raise TiltError(
            f"{source} has format version {record['format_version']}, and this release reads up to {VERSIONS[kind]}. "
            "Upgrade tilt-keras."
        )


def upgraded(record: dict[str, Any], kind: str, source: Path) -> dict[str, Any]:
    """A stored record of any version, with the fields of today's."""
    check_stamp(record, kind, source)
    for version in range(record["format_version"] + 1, VERSIONS[kind] + 1):
        record = _with_fields(record, ADDED_FIELDS.get((kind, version), {}))
    return record | stamp(kind)


def from_record(record: Any, shape: type[Record], source: Path) -> Record:
    """The dataclass that `msgspec.to_builtins` made the record from."""
    try:
        return msgspec.convert(record, shape)
    except msgspec.ValidationError as error:
        raise TiltError(f"{source} is damaged: {error}") from error


def _with_fields(record: dict[str, Any], added: Mapping[str, Any]) -> dict[str, Any]:
    """A run's files share one version, and each gains fields only in the parts that it has."""
    plain = {name: value for name, value in added.items() if not isinstance(value, dict)}
    parts = (name for name in added.keys() - plain.keys() if isinstance(record.get(name), dict))
    return plain | record | {name: _with_fields(record[name], added[name]) for name in parts}
