"""The files that belong to a photo: its sidecars, and a Live Photo's video."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from tilt_keras.core.outputs import folded
from tilt_keras.photos.finding import PHOTO_SUFFIXES, RAW_SUFFIXES, SIDECAR_SUFFIXES, is_raw

LIVE_SUFFIXES = (".mov", ".mp4", ".mp")
# Google Takeout adds this to a file's name, and then cuts the whole to about that many characters.
TAKEOUT_ENDING, TAKEOUT_LENGTH = ".supplemental-metadata", 46
MOST_VERSIONS = 99
# Editors give NAME.xmp to the RAW file of a pair. A DNG can hold its settings itself.
XMP_OWNERS = (*sorted(RAW_SUFFIXES - {".dng"}), ".dng", *sorted(PHOTO_SUFFIXES))


class Companions:
    """Finds them by their names, in any case. Each folder is listed once."""

    def __init__(self) -> None:
        self._listings: dict[Path, dict[str, list[str]]] = {}

    def of(self, photo: Path) -> list[Path]:
        files = self.named(photo, _sidecar_names(photo.name))
        if (owner := self.owner_of_xmp(photo)) != photo and is_raw(owner):
            files = [file for file in files if folded(file.name) != folded(f"{photo.stem}.xmp")]
        for version in range(1, MOST_VERSIONS + 1):  # darktable's duplicates
            duplicate = f"{photo.stem}_{version:02}{photo.suffix}"
            if not (found := self.named(photo, [f"{duplicate}.xmp"])):
                break
            files += [] if self.named(photo, [duplicate]) else found
        videos = [name + suffix for name in (photo.stem, photo.name) for suffix in LIVE_SUFFIXES]
        # A Pixel's NAME.MP.jpg comes with NAME.MP.
        for video in self.named(photo, videos + [photo.stem] * folded(photo.stem).endswith(".mp")):
            files += [video, *self.named(photo, [*_takeout_names(video.name), f"{video.name}.xmp"])]
        return list(dict.fromkeys(files))

    def shared_out(self, photos: Iterable[Path]) -> dict[Path, list[Path]]:
        """Each photo's companions. One that fits several photos goes with the first, and with a RAW file last."""
        owners: dict[Path, Path] = {}
        shares: dict[Path, list[Path]] = {}
        for photo in sorted(photos, key=is_raw):
            shares[photo] = [file for file in self.of(photo) if owners.setdefault(file, photo) == photo]
        return shares

    def owner_of_xmp(self, photo: Path) -> Path:
        """The one among the photos of this name that NAME.xmp is for."""
        return next((other for other in self.namesakes(photo) if other.stem == photo.stem), photo)

    def namesakes(self, photo: Path) -> list[Path]:
        """The photos in its folder that have its name with any suffix, itself included."""
        return self.named(photo, (photo.stem + suffix for suffix in XMP_OWNERS))

    def named(self, photo: Path, names: Iterable[str]) -> list[Path]:
        """The files beside the photo that have one of the names."""
        if photo.parent not in self._listings:
            listing = self._listings.setdefault(photo.parent, defaultdict(list))
            with suppress(OSError):  # reading the photo names the trouble
                for name in sorted(os.listdir(photo.parent)):
                    listing[folded(name)].append(name)
        found = []
        for spellings in filter(None, map(self._listings[photo.parent].get, map(folded, names))):
            found += [name for name in spellings if name.startswith(photo.stem)] or spellings
        return [file for name in found if os.path.isfile(file := photo.parent / name)]


def renamed(companion: Path, photo: Path, output: Path) -> str:
    """The name under which it still belongs to a photo that was saved as `output`."""
    if output.name == photo.name:
        return companion.name
    if companion.name.startswith(photo.stem):
        return output.stem + companion.name.removeprefix(photo.stem)
    return (output.name if companion.suffix.lower() == ".json" else output.stem) + companion.suffix


def _sidecar_names(name: str) -> Iterator[str]:
    stem = Path(name).stem
    yield from (start + suffix for start in (stem, name) for suffix in sorted(SIDECAR_SUFFIXES))
    yield re.sub(r"(?i)^IMG_", "IMG_O", stem) + ".aae"  # where Apple Photos keeps the camera's own adjustments
    yield from _takeout_names(name)


def _takeout_names(name: str) -> Iterator[str]:
    """The second NAME.jpg of an album is NAME(1).jpg, and its record is NAME.jpg(1).json."""
    readings = [(name, "")]
    if numbered := re.fullmatch(r"(.*)(\(\d+\))(\.\w+)", name):
        readings.append((numbered[1] + numbered[3], numbered[2]))
    for first_name, number in readings:
        whole = first_name + TAKEOUT_ENDING
        for length in range(min(len(first_name), TAKEOUT_LENGTH), len(whole) + 1):
            yield f"{whole[:length]}{number}.json"
