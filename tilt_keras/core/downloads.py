"""Public data sets, from tensorflow-datasets to plain folders in the cache."""

import contextlib
import functools
import io
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import filelock
from absl import logging

from tilt_keras.core.errors import TiltError, missing_extra
from tilt_keras.core.workers import progress_bar

SILENCE_LIMIT_S = 20


def downloaded(folder: Path, name: str, builder_name: str, fill: Callable[[Path, Any], None], advice: str = "") -> Path:
    """The folder, which `fill` writes on first use from a builder of tensorflow-datasets. Messages call it `name`.

    It appears whole or not at all. After a stop, `fill` finds what it had written. `advice` follows the message
    of a failed download.
    """
    # The workers of one run may share a cache.
    with filelock.FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            builder, unfinished = _prepared_builder(name, builder_name, advice), folder.with_suffix(".unfinished")
            try:
                unfinished.mkdir(exist_ok=True)
                fill(unfinished, builder)
            except OSError as error:
                raise TiltError(
                    f"Cannot write to {unfinished}: {error.strerror or error}. Free some space and run this again, or "
                    "set TILT_CACHE to another disk."
                ) from None
            unfinished.rename(folder)
    return folder


def examples(builder: Any, split: str, encoded: Iterable[str]) -> Iterable[dict[str, Any]]:
    """A split in NumPy. The `encoded` features stay bytes: in tf.data, one bad file would end the whole pass."""
    import tensorflow_datasets as tfds

    dataset = builder.as_dataset(
        split=split,
        decoders={feature: tfds.decode.SkipDecoding() for feature in encoded},
        read_config=tfds.ReadConfig(try_autocache=False),
    )
    return progress_bar("Copying photos", tfds.as_numpy(dataset))


def _prepared_builder(name: str, builder_name: str, advice: str) -> Any:
    try:
        import tensorflow_datasets as tfds
    except ImportError:
        raise missing_extra(name, "tensorflow-datasets") from None

    builder = tfds.builder(builder_name)
    if builder.data_path.exists():  # `is_prepared` logs a warning when it is not
        return builder
    size_gb = sum(file.size for file in builder.url_infos.values()) / 1e9
    logging.info("Downloading %s (%.1f GB) to %s. TFDS_DATA_DIR sets the place.", name, size_gb, builder.data_dir_root)
    try:
        with _giving_up_on_silence(), contextlib.redirect_stdout(io.StringIO()):  # it would announce "Unknown size"
            builder.download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False))
    except Exception as error:  # requests, TensorFlow, tarfile and tensorflow-datasets share no base class
        reason = str(error).strip().partition("\n")[0].rstrip(".:")
        raise TiltError(
            f"Cannot download {name} ({size_gb:.1f} GB) to {builder.data_dir_root}: {reason}. Check the network and "
            "the free space there (TFDS_DATA_DIR sets the place), or get the photos elsewhere and name their folder."
            + (advice and f" {advice}")
        ) from None
    return builder


@contextlib.contextmanager
def _giving_up_on_silence() -> Iterator[None]:
    """tensorflow-datasets waits forever on a silent server and retries for minutes, and has no setting for either.

    `requests` overrides the sockets' default timeout, so this takes a private name, and pyproject.toml bounds the
    version.
    """
    from tensorflow_datasets.core.download import downloader

    usual = downloader._open_url, downloader.MAX_RETRIES
    downloader._open_url, downloader.MAX_RETRIES = functools.partial(usual[0], timeout=SILENCE_LIMIT_S), 1
    try:
        yield
    finally:
        downloader._open_url, downloader.MAX_RETRIES = usual
