"""Pictures with a known tilt: upright photos turned by seeded angles, or a folder with labels.csv."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path

import numpy as np
from absl import logging
from PIL import Image, ImageDraw

from tilt_keras.core.cache import file_version
from tilt_keras.core.errors import TiltError
from tilt_keras.core.splits import given_sides
from tilt_keras.photos.finding import PHOTO_SUFFIXES, PhotoFinder
from tilt_keras.photos.reading import PhotoError, read_photo
from tilt_keras.tilt.data.labels import Label, Listing, read_labels
from tilt_keras.tilt.estimator import SHORT_SIDE, centre_square

BATCH = 16


@dataclass(frozen=True)
class Case:
    """With `is_upright`, the file is level and the picture is made by turning its centre disc by `tilt_deg`.

    Where `file` is a copy in the cache, `name` is what the user calls the photo, and `copy_of` is the user's file.
    """

    file: Path
    tilt_deg: float
    is_upright: bool
    name: str = ""
    copy_of: Path | None = None

    @property
    def original(self) -> Path:
        return self.copy_of or self.file

    def picture(self) -> Image.Image:
        if not self.is_upright:
            return read_photo(self.file, SHORT_SIDE)
        photo = _upright_photo(self.file, file_version(self.file))
        side = min(*photo.size, SHORT_SIDE)
        # Cut to the disc: the edges of the turned square would tell the angle.
        disc = Image.new("L", (side, side))
        ImageDraw.Draw(disc).ellipse((0, 0, side - 1, side - 1), fill=255)
        turned = Image.fromarray(centre_square(photo, side, self.tilt_deg))
        return Image.composite(turned, Image.new("RGB", turned.size), disc)


@dataclass(frozen=True)
class TurnedSet:
    files: Sequence[str]
    tilts: np.ndarray

    @classmethod
    def of(cls, files: Sequence[str], samples: int, turns: int) -> "TurnedSet":
        """About `samples` pictures: an even spread of the photos at `turns` angles each, or at more if they are few."""
        count = min(len(files), max(1, samples // turns))
        chosen = [files[index] for index in np.linspace(0, len(files) - 1, count).round().astype(int)]
        return cls(chosen, seeded_tilts(count, max(turns, samples // count)))

    def photos(self, short_side: int) -> Iterator[Image.Image]:
        return (_read(file, short_side) for file in self.files)

    def batches(self, size: int) -> Iterator[np.ndarray]:
        """uint8 [up to 16, size, size, 3], in the order of `tilts.ravel()`."""
        photos = self.photos(3 * size)
        squares = (
            centre_square(photo, size, tilt) for photo, row in zip(photos, self.tilts, strict=True) for tilt in row
        )
        while batch := list(islice(squares, BATCH)):
            yield np.stack(batch)


def cases_in(data: Path, turns: int, seed: int) -> tuple[list[Case], list[Path]]:
    """Those of a table, of a photo, or of a folder, and the photos that a table omits.

    A folder with train/ and val/ gives only the latter's.
    """
    if data.is_file() and data.suffix.lower() == ".csv":
        listing = Listing(read_labels([data]), {data.parent})
        folders = {file.parent for file in listing.rows}
        beside = (file for folder in folders for file in folder.glob("[!.]*") if file.suffix.lower() in PHOTO_SUFFIXES)
        return _listed_cases(listing.rows), [file for file in beside if not listing.label_of(file)]
    if data.is_file():
        listing = Listing.of(data.parent, [data])
        if label := listing.label_of(data):
            return _listed_cases({data: label}), []
        if listing.covers(data):
            raise TiltError(f"The labels.csv of its folder does not list {data}, so its tilt is not known.")
        return turned_cases([data], turns, seed), []
    files = [file for file in PhotoFinder().find(data) if file != data]
    if has_sides := any(sides := given_sides(data, files)):
        logging.info("Scoring on the validation folder only.")
        files = [file for file, side in zip(files, sides, strict=True) if side == "validation"]
    if (listing := Listing.of(data, files)).rows:
        if not all(map(listing.covers, files)):
            tilted = min(listing.folders)
            raise TiltError(f"A labels.csv says that the photos in {tilted} are tilted. Score that folder by itself.")
        wanted = {file.resolve() for file in files}
        rows = {file: label for file, label in listing.rows.items() if not has_sides or file.resolve() in wanted}
        return _listed_cases(rows), [file for file in files if not listing.label_of(file)]
    if not files:
        raise TiltError(f"{data} holds no photos to score.")
    return turned_cases(files, turns, seed), []


def labelled_cases(table: Path) -> list[Case]:
    return _listed_cases(read_labels([table]))


def turned_cases(files: Sequence[Path], turns: int, seed: int) -> list[Case]:
    tilts = seeded_tilts(len(files), turns, seed).tolist()
    return [Case(file, tilt, is_upright=True) for file, row in zip(files, tilts, strict=True) for tilt in row]


def seeded_tilts(photos: int, turns: int, seed: int = 0) -> np.ndarray:
    """[photos, turns] angles, uniform around the circle."""
    return np.random.default_rng(seed).uniform(-180, 180, (photos, turns))


@lru_cache(maxsize=1)
def _upright_photo(file: Path, _version: object) -> Image.Image:
    return read_photo(file, 2 * SHORT_SIDE)


def _listed_cases(rows: Mapping[Path, Label]) -> list[Case]:
    return [Case(file, label.tilt_deg, is_upright=False) for file, label in rows.items()]


def _read(file: str, short_side: int) -> Image.Image:
    try:
        return read_photo(Path(file), short_side)
    except PhotoError as error:
        raise TiltError(f"The validation photo {file} has changed: {error}. Run the same command again.") from error
