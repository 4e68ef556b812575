"""Which files in a folder are photos."""

import importlib.util
import os
import re
import stat
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from tilt_keras.core.errors import missing_extra

PHOTO_SUFFIXES = frozenset(
    ".jpg .jpeg .jpe .jfif .mpo .png .webp .tif .tiff .heic .heif .hif .avif .bmp .ppm .pgm".split()
)
RAW_SUFFIXES = frozenset(
    ".3fr .arw .cr2 .cr3 .crw .dcr .dng .erf .gpr .iiq .kdc .mef .mos .mrw .nef .nrw .orf .pef .raf .raw .rw2 .rwl "
    ".sr2 .srf .srw .x3f".split()
)
VIDEO_SUFFIXES = frozenset(
    ".3g2 .3gp .asf .avi .dv .f4v .flv .m2t .m2ts .m4v .mkv .mod .mov .mp4 .mpeg .mpg .mts .mxf .ogv .tod .ts .vob "
    ".webm .wmv".split()
)
SIDECAR_SUFFIXES = frozenset(".aae .dop .json .pp3 .thm .xmp".split())
LIBRARY_SUFFIXES = frozenset(".aplibrary .cocatalog .lrdata .lrlibrary .photolibrary .photoslibrary".split())
# Folders of thumbnails and deleted files that Synology, macOS and Windows leave unhidden.
SYSTEM_FOLDERS = frozenset({"@eadir", "#recycle", "__macosx", "$recycle.bin", "system volume information"})
JUNCTION_TAG = 0xA0000003  # `stat` has this on Windows only
OUR_OWN_PICTURES = re.compile(r"curves\.png|worst-cases(-\d+)?\.jpg|confidence(-\d+)?\.png")
NEEDS_RAWPY = str(missing_extra("A RAW file", "rawpy", "raw"))
# What follows the name of the shot. A Pixel's pair is NAME.RAW-01.COVER.jpg and NAME.RAW-02.ORIGINAL.dng.
ENDING = re.compile(r"(\.raw-\d+\..*)?\.[^.]*$")


def is_raw(file: str | os.PathLike[str]) -> bool:
    return os.path.splitext(file)[1].lower() in RAW_SUFFIXES


def can_read_raw() -> bool:
    return importlib.util.find_spec("rawpy") is not None


@dataclass
class PhotoFinder:
    """Walks folders in name order, and keeps count of what it passes over. It does not enter `excluded`.

    A RAW file and the JPEG of the same name are one photo, so the RAW file is passed over, as all are without rawpy.
    With `every_raw`, none is.
    """

    excluded: Path | None = None
    with_videos: bool = False
    every_raw: bool = False
    skipped: Counter[str] = field(default_factory=Counter)

    def find(self, path: Path) -> Iterator[Path]:
        """The photos under a folder. Any other path, or a folder that cannot be listed, is yielded as it is, so
        that reading it names the trouble."""
        try:
            with os.scandir(path) as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
        except OSError:
            yield path
            return
        shots = {_shot(entry) for entry in entries if Path(entry).suffix.lower() in PHOTO_SUFFIXES}
        for entry in entries:
            if reason := _reason_to_skip(entry, self.with_videos):
                self.skipped[reason] += 1
            elif os.path.isdir(entry):
                if not (self.excluded and self.excluded.exists() and self.excluded.samefile(entry.path)):
                    yield from self.find(Path(entry))
            elif self.every_raw or not is_raw(entry):
                yield Path(entry)
            elif _shot(entry) in shots:
                self.skipped["RAW twin"] += 1
            elif can_read_raw():
                shots.add(_shot(entry))
                yield Path(entry)
            else:
                self.skipped["RAW file"] += 1

    def skipped_summary(self) -> str:
        """A sentence such as "Skipped: 2 videos, 1 RAW file.", or "" if nothing was."""
        counts = (f"{count} {reason}{'s' * (count > 1)}" for reason, count in self.skipped.most_common())
        advice = f" {NEEDS_RAWPY}" if "RAW file" in self.skipped else ""
        return f"Skipped: {', '.join(counts)}.{advice}" if self.skipped else ""


def _shot(entry: os.DirEntry[str]) -> str:
    return ENDING.sub("", entry.name.casefold())


def _reason_to_skip(entry: os.DirEntry[str], with_videos: bool) -> str | None:
    suffix = os.path.splitext(entry.name)[1].lower()
    windows = entry.stat(follow_symlinks=False) if os.name == "nt" else None
    if entry.name.startswith(".") or getattr(windows, "st_file_attributes", 0) & stat.FILE_ATTRIBUTE_HIDDEN:
        return "hidden item"
    if os.path.isdir(entry):
        if entry.is_symlink() or getattr(windows, "st_reparse_tag", 0) == JUNCTION_TAG:
            return "linked folder"
        is_foreign = suffix in LIBRARY_SUFFIXES or entry.name.lower() in SYSTEM_FOLDERS
        return "library folder" if is_foreign else None
    if (suffix in PHOTO_SUFFIXES or suffix in RAW_SUFFIXES) and not OUR_OWN_PICTURES.fullmatch(entry.name):
        return None
    if with_videos and suffix in VIDEO_SUFFIXES:
        return None
    return kind_of(entry)


def kind_of(file: str | os.PathLike[str]) -> str:
    """What a file that is no photo is counted as."""
    suffix = os.path.splitext(file)[1].lower()
    kinds = {"video": VIDEO_SUFFIXES, "sidecar": SIDECAR_SUFFIXES}
    return next((kind for kind, suffixes in kinds.items() if suffix in suffixes), "other file")
