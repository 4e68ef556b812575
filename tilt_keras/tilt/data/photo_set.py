"""From the folder that a user names to the photos that a run trains and validates on."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress
from pathlib import Path

import numpy as np
from absl import logging

from tilt_keras.core.arguments import printable
from tilt_keras.core.cache import file_digest
from tilt_keras.core.errors import TiltError, UsageError
from tilt_keras.core.splits import StoredPhoto, given_sides, held_out_before, held_out_groups, near_duplicate_groups
from tilt_keras.photos.copies import are_copies
from tilt_keras.photos.finding import PhotoFinder
from tilt_keras.tilt.data import public_sets, scenes
from tilt_keras.tilt.data.labels import labels_of
from tilt_keras.tilt.data.screening import sure_tilts
from tilt_keras.tilt.data.store import measured_leans, store_photos

DIGESTED_PHOTOS = 16
# A panorama is drawn as often as this many photos.
PANORAMA_WEIGHT = 20.0


@dataclass(frozen=True)
class PhotoSet:
    """Small upright JPEG files. `weights` says how often each training photo is drawn, and `held_out` has the
    validation photos' names within the user's folder. `leans_deg` has the training photos' own tilts, if measured.
    `digests` tells that folder from another whose files have the same names. `originals` are the user's own files:
    those that are drawn for training, and those of validation."""

    train: list[str]
    weights: list[float]
    validation: list[str]
    held_out: list[str] = field(default_factory=list)
    leans_deg: list[float] = field(default_factory=list)
    digests: dict[str, str] = field(default_factory=dict)
    originals: tuple[Sequence[Path], Sequence[Path]] = ((), ())


def load_photo_set(
    data: Path | str | None,
    source_weights: Mapping[str, float],
    held_out: Collection[str] = (),
    measure_leans: bool = False,
    keep_crooked: bool = True,
) -> PhotoSet:
    """The photos of a folder, of the public set whose name is given as a string, or of the built-in scenes for None.

    `source_weights` scales how often the photos under subfolders of those names are drawn. With the `held_out` of an
    earlier call, the validation photos are the same again, whatever was added since. Without `keep_crooked`,
    the user's photos that are surely not upright are left out.
    """
    folder = _folder_of(data)
    photos = _readable_photos(folder)
    if not keep_crooked and data is not None and folder == Path(data):
        photos = _upright(photos, {str(folder / name) for name in held_out})
    names = {photo.original: Path(photo.original).relative_to(folder).as_posix() for photo in photos}
    sides = np.array(given_sides(folder, _originals(photos), held_out), object)
    was_held_out = held_out_before(folder, list(names.values()), held_out)
    is_train, is_validation = (sides == "train") & ~was_held_out, was_held_out if held_out else sides == "validation"
    origin = "as the folders are split"
    if unsorted := [index for index, side in enumerate(sides) if side is None]:
        origin, pool = "split here, with scenes and near-duplicates kept on one side", [photos[i] for i in unsorted]
        groups = near_duplicate_groups(pool)
        if not is_validation.any():
            is_validation[unsorted] = held_out_groups(pool, groups)
        is_train[unsorted] = ~np.isin(groups, groups[is_validation[unsorted]])
    if unused := np.sum((sides == "neither") & ~is_validation):
        logging.warning("Skipping %d photos that lie beside a training and a validation folder, in neither.", unused)
    validation = list(compress(photos, is_validation))
    train = _without_leaks(list(compress(photos, is_train)), validation)
    if not train or not validation:
        raise TiltError(f"{folder} has no readable {'validation' if train else 'training'} photos.")
    logging.info("%d training and %d validation photos, %s.", len(train), len(validation), origin)
    weights = _weights([names[photo.original] for photo in train], source_weights)
    if spheres := [weight * PANORAMA_WEIGHT for photo, weight in zip(train, weights, strict=True) if photo.sphere]:
        weights = [weight * PANORAMA_WEIGHT ** bool(photo.sphere) for photo, weight in zip(train, weights, strict=True)]
        logging.info(
            "%d are panoramas, and give %.0f%% of the samples.", len(spheres), 100 * sum(spheres) / sum(weights)
        )
    return PhotoSet(
        [photo.sphere or photo.jpeg for photo in train],
        weights,
        [photo.jpeg for photo in validation],
        [names[photo.original] for photo in validation],
        _leans(train) if measure_leans else [],
        {names[photo.original]: file_digest(Path(photo.original)) for photo in validation[:DIGESTED_PHOTOS]},
        (list(compress(_originals(train), weights)), _originals(validation)),
    )


def _folder_of(data: Path | str | None) -> Path:
    if data is None:
        logging.info(scenes.WHAT_THEY_ARE_FOR)
        return scenes.built_in_folder()
    return public_sets.folder_of(data) if isinstance(data, str) and data in public_sets.NAMES else Path(data)


def _readable_photos(folder: Path) -> list[StoredPhoto]:
    if not folder.is_dir():
        raise TiltError(f"{folder} is not a folder. Name a folder of photos, or {' or '.join(public_sets.NAMES)}.")
    finder = PhotoFinder()
    files = [file for file in finder.find(folder) if file != folder]
    photos = list(store_photos(labels_of(folder, files)))
    if finder.skipped:
        logging.info(finder.skipped_summary())
    if not photos:
        raise TiltError(f"{folder} holds no readable photos.")
    return photos


def _upright(photos: list[StoredPhoto], kept: Collection[str]) -> list[StoredPhoto]:
    doubted = [photo for photo in photos if not (photo.is_labelled or photo.sphere or photo.original in kept)]
    tilts = zip(doubted, sure_tilts([photo.jpeg for photo in doubted]), strict=True)
    crooked = {photo.original: tilt for photo, tilt in tilts if tilt}
    for file, tilt in crooked.items():
        logging.warning("Skipping %s: it is tilted by %+.0f°.", printable(file), tilt)
    if len(crooked) == len(photos):
        raise TiltError("None of the photos is upright. Give their tilts in a labels.csv, or add --keep-crooked.")
    if crooked:
        logging.warning("%d photos are not upright, and are left out. --keep-crooked keeps them.", len(crooked))
    return [photo for photo in photos if photo.original not in crooked]


def _without_leaks(train: list[StoredPhoto], validation: list[StoredPhoto]) -> list[StoredPhoto]:
    scenes_held_out = {photo.scene for photo in validation if photo.scene}
    kept = [photo for photo in train if photo.scene not in scenes_held_out]
    if leaks := len(train) - len(kept):
        logging.warning("Skipping %d training photos whose scene is in validation too.", leaks)
    if (is_copy := are_copies(_originals(kept), _originals(validation))).any():
        example = kept[is_copy.argmax()].original
        logging.warning("Skipping %d copies of validation photos, such as %s.", is_copy.sum(), example)
    return list(compress(kept, ~is_copy))


def _originals(photos: list[StoredPhoto]) -> list[Path]:
    return [Path(photo.original) for photo in photos]


def _leans(photos: list[StoredPhoto]) -> list[float]:
    """A label of the user's own counts for more than lines do."""
    files = [photo.jpeg for photo in photos if not (photo.is_labelled or photo.sphere)]
    measured = dict(zip(files, measured_leans(files), strict=True))
    leaning = sum(abs(lean) > 1 for lean in measured.values())
    logging.info("By their verticals, %d of %d unlabelled training photos lean by over 1°.", leaning, len(files))
    return [measured.get(photo.jpeg, 0.0) for photo in photos]


def _weights(names: list[str], source_weights: Mapping[str, float]) -> list[float]:
    if unknown := sorted(set(source_weights) - {part for name in names for part in name.split("/")[:-1]}):
        raise UsageError(f"--source-weights names {', '.join(unknown)}, but no training photo is in such a folder.")
    weights = [math.prod(source_weights.get(part, 1.0) for part in name.split("/")[:-1]) for name in names]
    if not any(weights):
        raise UsageError("--source-weights gives every training photo a weight of 0.")
    return weights
