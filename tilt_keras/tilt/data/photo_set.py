"""From the folder that a user names to the photos that a run trains and validates on."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from absl import logging

from tilt_keras.core.cache import file_digest
from tilt_keras.core.errors import TiltError, UsageError
from tilt_keras.core.splits import split, split_as_before
from tilt_keras.photos.finding import PhotoFinder
from tilt_keras.tilt.data import public_sets, scenes
from tilt_keras.tilt.data.labels import given_sides, labels_of
from tilt_keras.tilt.data.store import StoredPhoto, measured_leans, store_photos

DIGESTED_PHOTOS = 16


@dataclass(frozen=True)
class PhotoSet:
    """Small upright JPEG files. `weights` says how often each training photo is drawn, and `held_out` has the
    validation photos' names within the user's folder. `leans_deg` has the training photos' own tilts, if measured.
    `digests` tells that folder from another whose files have the same names."""

    train: list[str]
    weights: list[float]
    validation: list[str]
    held_out: list[str] = field(default_factory=list)
    leans_deg: list[float] = field(default_factory=list)
    digests: dict[str, str] = field(default_factory=dict)


def load_photo_set(
    data: Path | str | None,
    source_weights: Mapping[str, float],
    held_out: Collection[str] = (),
    measure_leans: bool = False,
) -> PhotoSet:
    """The photos of a folder, of the public set whose name is given as a string, or of the built-in scenes for None.

    `source_weights` scales how often the photos under subfolders of those names are drawn. With the `held_out` of an
    earlier call, the validation photos are the same again, whatever was added since.
    """
    folder = _folder_of(data)
    photos = _readable_photos(folder)
    names = {photo.original: Path(photo.original).relative_to(folder).as_posix() for photo in photos}
    sides = given_sides(folder, [Path(photo.original) for photo in photos])
    train, validation, unsorted = (
        [photo for photo, side in zip(photos, sides, strict=True) if side == wanted]
        for wanted in ("train", "validation", None)
    )
    origin = "split here, with scenes and near-duplicates kept on one side" if unsorted else "as the folders are split"
    if unused := sides.count("neither"):
        logging.warning("Skipping %d photos that lie beside a training and a validation folder, in neither.", unused)
    if before := set(held_out):
        if before.isdisjoint(names.values()):
            raise TiltError(f"{folder} has none of the run's validation photos, such as {min(before)}.")
        validation = [photo for photo in validation if names[photo.original] in before]
    if unsorted:
        was_held_out = [names[photo.original] in before for photo in unsorted]
        more = split_as_before(unsorted, was_held_out) if before or validation else split(unsorted)
        train, validation = train + more[0], validation + more[1]
    scenes_held_out = {photo.scene for photo in validation if photo.scene}
    if leaks := sum(photo.scene in scenes_held_out for photo in train):
        logging.warning("Skipping %d training photos whose scene is in validation too.", leaks)
        train = [photo for photo in train if photo.scene not in scenes_held_out]
    if not train or not validation:
        raise TiltError(f"{folder} has no readable {'validation' if train else 'training'} photos.")
    logging.info("%d training and %d validation photos, %s.", len(train), len(validation), origin)
    return PhotoSet(
        [photo.jpeg for photo in train],
        _weights([names[photo.original] for photo in train], source_weights),
        [photo.jpeg for photo in validation],
        [names[photo.original] for photo in validation],
        _leans(train) if measure_leans else [],
        {names[photo.original]: file_digest(Path(photo.original)) for photo in validation[:DIGESTED_PHOTOS]},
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


def _leans(photos: list[StoredPhoto]) -> list[float]:
    """A label of the user's own counts for more than lines do."""
    files = [photo.jpeg for photo in photos if not photo.is_labelled]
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
