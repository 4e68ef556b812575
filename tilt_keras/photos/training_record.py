"""The photos that a model learned from, by content, so that no score counts them.

The record is a file beside the model's files. It stays out of the `.tflite`, which goes into apps.
"""

import json
import zipfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from absl import logging

from tilt_keras.core.cache import file_digest
from tilt_keras.core.errors import TiltError
from tilt_keras.core.files import replacing
from tilt_keras.core.formats import WEIGHTS, stamp, upgraded
from tilt_keras.photos.copies import hashes_of, look_like
from tilt_keras.photos.finding import PhotoFinder

RECORD, FORMAT = "training_photos.npz", "training photos"


@dataclass(frozen=True)
class TrainingRecord:
    """Each photo is among the `looks` or the `digests` of `Hashes`.

    It is not complete if the model was fine-tuned from one that has no record.
    """

    looks: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint64))
    digests: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint64))
    is_complete: bool = True

    @classmethod
    def of(cls, model: Path) -> "TrainingRecord | None":
        """The record beside a `.tflite` or weights file, if it belongs to that file."""
        if not (file := model.with_name(RECORD)).is_file():
            return None
        try:
            with np.load(file) as stored:
                header = upgraded(json.loads(stored["header"].item()), FORMAT, file)
                looks, digests = (stored[name].astype(np.uint64, casting="equiv") for name in ("looks", "digests"))
            is_its_own = file_digest(model) in header["models"] if header["models"] else model.name == WEIGHTS
            return cls(looks, digests, header["is_complete"]) if is_its_own else None
        except (ValueError, TypeError, KeyError, EOFError, zipfile.BadZipFile):
            raise TiltError(f"{file} is damaged. Restore it, or delete it to do without.") from None

    def save(self, folder: Path, models: Iterable[Path] = ()) -> None:
        """It belongs to those files, or without any to the folder's weights, which a run keeps replacing."""
        fields = {"models": sorted(map(file_digest, models)), "is_complete": self.is_complete}
        with replacing(folder / RECORD) as partial:
            np.savez(partial, header=json.dumps(stamp(FORMAT) | fields), looks=self.looks, digests=self.digests)

    def with_photos(self, train: Sequence[Path], validation: Sequence[Path] = ()) -> "TrainingRecord":
        """A photo that looks like a validation photo without being its copy, as a still camera's frames do, is known
        by its bytes alone. Otherwise such a camera would have nothing left to score on."""
        looks, digests = hashes_of(train)
        by_bytes = look_like(looks, hashes_of(validation).looks)
        return replace(
            self, looks=np.union1d(self.looks, looks[~by_bytes]), digests=np.union1d(self.digests, digests[by_bytes])
        )

    def knows(self, files: Sequence[Path]) -> np.ndarray:
        looks, digests = hashes_of(files)
        return look_like(looks, self.looks) | np.isin(digests, self.digests)


def left_out_of_score(model: Path, files: Iterable[Path], include: bool = False) -> tuple[set[Path], dict[str, Any]]:
    """The files that the model learned from, or none with `include`, and what a summary says of them."""
    record, files = TrainingRecord.of(model), list(dict.fromkeys(files))
    known = {file for file, is_known in zip(files, record.knows(files), strict=True) if is_known} if record else set()
    if not record or not record.is_complete:
        lacks = "was fine-tuned from a model with no record of its" if record else "has no record of its"
        logging.warning("%s %s training photos, so this score may count some of them.", model, lacks)
    if known and include:
        logging.warning("The score counts %d photos that the model learned from.", len(known))
        known = set()
    if known and len(known) == len(files):
        raise TiltError(
            f"{model} learned from all {len(files)} of these photos, so they cannot tell how good it is. Name other "
            "photos, or add --include-trained to see how well it fits them."
        )
    state = "none" if not record else "complete" if record.is_complete else "partial"
    return known, {"training_photos_left_out": len(known), "training_record": state}


def record_training_photos(export: Path, *trained_on: Path) -> None:
    """Writes the record of an export folder that has none, from all the photos under some folders."""
    files = [file for folder in trained_on for file in PhotoFinder().find(folder)]
    TrainingRecord().with_photos(files).save(export, [export / WEIGHTS, *export.glob("*.tflite")])
