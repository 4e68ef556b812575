"""Where a COCO data set keeps its JSON files, and where those keep their images."""

from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from absl import logging

from tilt_keras.core.errors import TiltError
from tilt_keras.detection.labels.files import Listings, entries, files_in, portable
from tilt_keras.detection.labels.layout import by_split, split_folders, split_of

LABEL_FOLDERS = ("annotations", "annotation", "labels")
IMAGE_FOLDERS = ("images", "JPEGImages", "image", "imgs", "data")
OTHER_TASKS = ("captions_", "person_keypoints_", "panoptic_", "stuff_", "image_info_")
LABEL_WORDS = ("annot", "instances", "coco", "label", "result")
PROBED_IMAGES = 200


def split_files(folder: Path) -> dict[str, list[Path]]:
    """The JSON files that a split's name marks, in their own name or their folder's."""
    named = [(file.stem, file) for file in _json_files(folder)]
    for split, subfolders in split_folders(folder).items():
        for subfolder in subfolders:
            named += [(split, file) for file in _json_files(subfolder) if looks_like_labels(file)]
    return by_split(named)


def unsplit_files(folder: Path) -> list[Path]:
    files = _json_files(folder)
    return [file for file in files if looks_like_labels(file)] or files


def plainest(files: Sequence[Path]) -> Path:
    """The file that the others are variants of, as instances_val2017_waterweeds.json is of instances_val2017.json."""
    plain = min(files, key=lambda file: len(file.stem))
    others = [file for file in files if file != plain]
    if not all(file.parent == plain.parent and file.stem.startswith(plain.stem) for file in others):
        raise TiltError(f"Several files could hold the labels: {', '.join(map(str, files[:5]))}. Name the one to use.")
    if others:
        logging.info("Using %s. To use %s instead, name that file.", plain, " or ".join(file.name for file in others))
    return plain


def find_images(file: Path, file_names: Sequence[str]) -> list[Path]:
    """All come from the one folder that has most of them, because two splits may both have a 0001.jpg."""
    listings = Listings()
    spellings = [[portable(name) for name in file_names]]
    # Exports keep the folders of the machine that made them.
    for kept_parts in (2, 1):
        tails = [PurePosixPath(*path.parts[-kept_parts:]) for path in spellings[0]]
        if tails != spellings[-1] and len(set(tails)) == len(set(spellings[0])):
            spellings.append(tails)

    def found_count(choice: tuple[Path, list[PurePosixPath]]) -> int:
        folder, paths = choice
        return sum(bool(listings.find(folder, *path.parts)) for path in paths[:: len(paths) // PROBED_IMAGES + 1])

    folders = _image_folders(file, listings)
    folder, paths = best = max(((folder, paths) for paths in spellings for folder in folders), key=found_count)
    if file_names and not found_count(best):
        raise TiltError(
            f"Cannot find the images of {file}, such as {file_names[0]}, in {', '.join(map(str, folders))}. "
            "Put them beside it, or in a folder with its name."
        )
    return [listings.find(folder, *path.parts) or folder / path for path in paths]


def _image_folders(file: Path, listings: Listings) -> list[Path]:
    """Those named for the file or its split come first."""
    parent = file.absolute().parent
    bases = [file.parent, parent.parent] if parent.name.lower().startswith(LABEL_FOLDERS) else [file.parent]
    general = bases + [found for base in bases for name in IMAGE_FOLDERS if (found := listings.find(base, name))]
    stem, split = file.stem.lower(), split_of(file.stem)
    subfolders = [entry for folder in general for entry in entries(folder) if not entry.suffix and entry.is_dir()]
    named = [folder for folder in subfolders if f"_{folder.name.lower()}_" in f"_{stem}_"]
    named += [folder for folder in subfolders if split and split_of(folder.name) == split]
    inner = [found for folder in named for name in IMAGE_FOLDERS if (found := listings.find(folder, name))]
    return list(dict.fromkeys(named + inner + general))


def _json_files(folder: Path) -> list[Path]:
    folders = [folder, *(entry for entry in entries(folder) if entry.name.lower() in LABEL_FOLDERS)]
    return [file for one in folders for file in files_in(one, ".json") if not file.name.startswith(OTHER_TASKS)]


def looks_like_labels(file: Path) -> bool:
    return bool(split_of(file.stem)) or any(word in file.stem.lower() for word in LABEL_WORDS)
