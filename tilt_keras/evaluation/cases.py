"""Pictures with a known tilt: upright photos turned by seeded angles, or a folder with labels.csv."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from PIL import Image, ImageDraw

from tilt_keras.cache import file_version
from tilt_keras.data.labels import read_labels
from tilt_keras.data.turned_set import seeded_tilts
from tilt_keras.inference.estimator import SHORT_SIDE
from tilt_keras.photos.reading import read_photo
from tilt_keras.photos.squares import centre_square


@dataclass(frozen=True)
class Case:
    """With `is_upright`, the file is level and the picture is made by turning its centre disc by `tilt_deg`."""

    file: Path
    tilt_deg: float
    is_upright: bool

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
