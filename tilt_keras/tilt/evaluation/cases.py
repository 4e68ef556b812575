"""Pictures with a known tilt: upright photos turned by seeded angles, or a folder with labels.csv."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from absl import logging
from PIL import Image, ImageDraw

from tilt_keras.core.cache import file_version
from tilt_keras.core.errors import TiltError
from tilt_keras.photos.finding import PhotoFinder
from tilt_keras.photos.reading import read_photo
from tilt_keras.tilt.data.labels import Listing, given_sides, read_labels
from tilt_keras.tilt.data.turned_set import seeded_tilts
from tilt_keras.tilt.estimator import SHORT_SIDE
from tilt_keras.tilt.views import centre_square


@dataclass(frozen=True)
class Case:
    """With `is_upright`, the file is level and the picture is made by turning its centre disc by `tilt_deg`.

    `name` is what the user calls the photo, where `file` may be a copy in the cache.
    """

    file: Path
    tilt_deg: float
    is_upright: bool
    name: str = ""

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


@lru_cache(maxsize=1)
def _upright_photo(file: Path, _version: object) -> Image.Image:
    return read_photo(file, 2 * SHORT_SIDE)


def turned_cases(files: Sequence[Path], turns: int, seed: int) -> list[Case]:
    tilts = seeded_tilts(len(files), turns, seed).tolist()
    return [Case(file, tilt, is_upright=True) for file, row in zip(files, tilts, strict=True) for tilt in row]


def labelled_cases(table: Path) -> list[Case]:
    return [Case(file, label.tilt_deg, is_upright=False) for file, label in read_labels([table]).items()]


def cases_in(data: Path, turns: int, seed: int) -> list[Case]:
    """Those of a table, of a photo, or of a folder. One with train/ and val/ gives only the latter's."""
    if data.is_file() and data.suffix.lower() == ".csv":
        return labelled_cases(data)
    if data.is_file():
        label = Listing.of(data.parent, [data]).label_of(data)
        return [Case(data, label.tilt_deg, is_upright=False)] if label else turned_cases([data], turns, seed)
    files = [file for file in PhotoFinder().find(data) if file != data]
    if has_sides := any(sides := given_sides(data, files)):
        logging.info("Scoring on the validation folder only.")
        files = [file for file, side in zip(files, sides, strict=True) if side == "validation"]
    if (listing := Listing.of(data, files)).rows:
        if not all(map(listing.covers, files)):
            tilted = min(listing.folders)
            raise TiltError(f"A labels.csv says that the photos in {tilted} are tilted. Score that folder by itself.")
        wanted = {file.resolve() for file in files}
        cases = (Case(file, label.tilt_deg, is_upright=False) for file, label in listing.rows.items())
        return [case for case in cases if not has_sides or case.file.resolve() in wanted]
    if not files:
        raise TiltError(f"{data} holds no photos to score.")
    return turned_cases(files, turns, seed)
