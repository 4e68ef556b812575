"""The paper's public data sets, from tensorflow-datasets to a folder of small upright photos."""

import functools
import hashlib
from pathlib import Path
from typing import Any, NamedTuple

from absl import logging

from tilt_keras.core.cache import cache_folder
from tilt_keras.core.downloads import downloaded, examples
from tilt_keras.core.files import replacing
from tilt_keras.photos.reading import PhotoError, read_photo
from tilt_keras.tilt.data.store import COPY_SHORT_SIDE, LARGEST_IN_PLACE_PIXELS, save_middle


class Source(NamedTuple):
    """`train` and `val` are in the split syntax of tensorflow-datasets."""

    builder: str
    train: str
    val: str
    advice: str = ""


SOURCES = {
    # The paper's 15,691 cannot be the union of the official test partitions, as it says: each of them has 19,850. So
    # we keep its count, and take the photos from the one config that has them all.
    "sun397": Source(
        "sun397/tfds",
        train="train+validation+test[15691:]",
        val="test[:15691]",
        advice=("SUN397's address has been reported dead since 2025. Unpack a copy, and pass its folder to --data."),
    ),
    # This builder's "test" is ADE20K's validation set.
    "ade20k": Source("scene_parse150", train="train", val="test"),
}
NAMES = tuple(SOURCES)


def folder_of(name: str) -> Path:
    """A folder with train/ and val/, downloaded and built on first use."""
    source = SOURCES[name]
    folder = cache_folder("public-sets-v1") / name
    return downloaded(folder, name, source.builder, functools.partial(_fill, source), source.advice)


def _fill(source: Source, folder: Path, builder: Any) -> None:
    """Files are named by content, so that a rerun skips what is done, and a photo in both splits stays in val/."""
    for leftover in folder.glob("*/.part-*"):
        leftover.unlink()
    for side, split in (("val", source.val), ("train", source.train)):
        for number, example in enumerate(examples(builder, split, builder.info.features)):
            name = f"{hashlib.blake2b(example['image'], digest_size=12).hexdigest()}.jpg"
            if (folder / "val" / name).exists() or (folder / side / name).exists():
                continue
            try:
                _save_small(example["image"], folder / side / name)
            except PhotoError as error:
                label = example["file_name"].decode() if "file_name" in example else f"{split} photo {number}"
                logging.warning("Skipping %s of %s: %s", label, builder.name, error)


def _save_small(encoded: bytes, target: Path) -> None:
    with replacing(target) as partial:
        # From a file, `read_photo` decodes a large JPEG at reduced size.
        partial.write_bytes(encoded)
        small = read_photo(partial, COPY_SHORT_SIDE)
        save_middle(small, LARGEST_IN_PLACE_PIXELS // min(small.size), partial)
