"""The paper's public data sets, from tensorflow-datasets to a folder of small upright photos."""

import contextlib
import functools
import hashlib
import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import filelock
from absl import logging
from tqdm import tqdm

from tilt_keras.core.cache import cache_folder
from tilt_keras.core.errors import TiltError
from tilt_keras.core.files import replacing
from tilt_keras.photos.reading import PhotoError, read_photo
from tilt_keras.tilt.data.store import COPY_QUALITY, COPY_SHORT_SIDE, LARGEST_IN_PLACE_PIXELS


class Source(NamedTuple):
    """`train` and `val` are in the split syntax of tensorflow-datasets."""

    builder: str
    train: str
    val: str


SOURCES = {
    # The paper's 15,691 cannot be the union of the official test partitions, as it says: each of them has 19,850. So
    # we keep its count, and take the photos from the one config that has them all.
    "sun397": Source("sun397/tfds", train="train+validation+test[15691:]", val="test[:15691]"),
    # This builder's "test" is ADE20K's validation set.
    "ade20k": Source("scene_parse150", train="train", val="test"),
}
NAMES = tuple(SOURCES)
SILENCE_LIMIT_S = 20


def folder_of(name: str) -> Path:
    """A folder with train/ and val/, downloaded and built on first use."""
    folder = cache_folder("public-sets-v1") / name
    # The workers of one run may share a cache.
    with filelock.FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            unfinished = folder.with_suffix(".unfinished")
            _fill(unfinished, prepared_builder(name, SOURCES[name].builder), SOURCES[name])
            unfinished.rename(folder)
    return folder


def prepared_builder(name: str, builder_name: str) -> Any:
    """A builder of tensorflow-datasets with its data in place. Messages call it `name`."""
    try:
        import tensorflow_datasets as tfds
        from tensorflow_datasets.core.download import downloader
    except ImportError:
        raise TiltError(
            f'{name} needs tensorflow-datasets. In a clone of tilt-keras, run: pip install ".[train]"'
        ) from None

    builder = tfds.builder(builder_name)
    if builder.data_path.exists():  # `is_prepared` logs a warning when it is not
        return builder
    size_gb = sum(file.size for file in builder.url_infos.values()) / 1e9
    logging.info("Downloading %s (%.1f GB) to %s. TFDS_DATA_DIR sets the place.", name, size_gb, builder.data_dir_root)
    # tensorflow-datasets waits forever on a silent server and retries for minutes, and has no setting for either.
    open_url = functools.partial(downloader._open_url, timeout=SILENCE_LIMIT_S)
    try:
        with (
            mock.patch.multiple(downloader, _open_url=open_url, MAX_RETRIES=1),
            contextlib.redirect_stdout(io.StringIO()),  # its own announcement says "Unknown size"
        ):
            builder.download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False))
    except Exception as error:  # requests, TensorFlow, tarfile and tensorflow-datasets share no base class
        reason = str(error).strip().partition("\n")[0].rstrip(".:")
        raise TiltError(
            f"Cannot download {name} ({size_gb:.1f} GB) to {builder.data_dir_root}: {reason}. Check the network and "
            "the free space there (TFDS_DATA_DIR sets the place), or get the photos elsewhere and name their folder."
        ) from None
    return builder


def _fill(folder: Path, builder: Any, source: Source) -> None:
    """Files are named by content, so that a rerun skips what is done, and a photo in both splits stays in val/."""
    for leftover in folder.glob("*/.part-*"):
        leftover.unlink()
    for side, split in (("val", source.val), ("train", source.train)):
        for label, encoded in _photos(builder, split):
            name = f"{hashlib.blake2b(encoded, digest_size=12).hexdigest()}.jpg"
            if (folder / "val" / name).exists() or (folder / side / name).exists():
                continue
            try:
                _save_small(encoded, folder / side / name)
            except PhotoError as error:
                logging.warning("Skipping %s of %s: %s", label, builder.name, error)
            except OSError as error:
                raise TiltError(
                    f"Cannot write to {folder}: {error.strerror or error}. Free some space and run this again, or "
                    "set TILT_CACHE to another disk."
                ) from None


def _photos(builder: Any, split: str) -> Iterator[tuple[str, bytes]]:
    """Each photo's name and file contents. They stay encoded: in tf.data, one bad file would end the whole pass."""
    import tensorflow_datasets as tfds

    examples = builder.as_dataset(
        split=split,
        decoders={feature: tfds.decode.SkipDecoding() for feature in builder.info.features},
        read_config=tfds.ReadConfig(try_autocache=False),
    )
    with tqdm(examples, desc="Copying photos", unit="photo", delay=2, leave=False, disable=None) as bar:
        for number, example in enumerate(bar):
            label = example["file_name"].numpy().decode() if "file_name" in example else f"{split} photo {number}"
            yield label, example["image"].numpy()


def _save_small(encoded: bytes, target: Path) -> None:
    with replacing(target) as partial:
        # From a file, `read_photo` decodes a large JPEG at reduced size.
        partial.write_bytes(encoded)
        small = read_photo(partial, COPY_SHORT_SIDE)
        # Samples come from discs, so a panorama loses its ends rather than its resolution.
        width, height = (min(side, LARGEST_IN_PLACE_PIXELS // min(small.size)) for side in small.size)
        left, top = (small.width - width) // 2, (small.height - height) // 2
        small.crop((left, top, left + width, top + height)).save(partial, quality=COPY_QUALITY)
