"""Knows a photo again when it has been moved, renamed, resized or recompressed."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from tilt_keras.core.cache import FileIndex, cache_folder, file_digest, file_key
from tilt_keras.core.splits import fingerprint
from tilt_keras.photos.reading import PhotoError, in_turn_if_heavy, read_photo

READ_SIDE, THUMBNAIL_SIDE = 256, 64
# Two hashes that differ in five bits at most have a third in which they differ in one at most.
MOST_BITS, THIRD_BITS = 5, 21
# How far resaving moves a thumbnail's grey levels: anywhere, and as a share of the contrast around an edge.
NOISE_LEVELS, NOISE_SHARE = 10, 0.25


class Hashes(NamedTuple):
    """uint64 [photos]. `looks` are perceptual hashes of the photos as shown, and `digests` hash the files' bytes."""

    looks: np.ndarray
    digests: np.ndarray


def hashes_of(files: Sequence[Path]) -> Hashes:
    """Each file is read once, and remembered in the cache. One that does not decode is known by its bytes."""
    index = FileIndex(cache_folder("copies-v1"), "hashes", ("hashes",), file_key, _hashes)
    rows = (row[0] if row else bytes.fromhex(key) for key, row in index.rows(files, "Hashing photos"))
    return Hashes(*np.frombuffer(b"".join(rows), "<u8").reshape(-1, 2).T)


def are_copies(files: Sequence[Path], originals: Sequence[Path]) -> np.ndarray:
    """For each file, whether it is one of the originals, perhaps resaved.

    A still camera's frames look alike to a hash, so thumbnails have the last word.
    """
    ours, theirs = hashes_of(files), hashes_of(originals)
    is_copy = np.isin(ours.digests, theirs.digests)
    doubtful = np.flatnonzero(look_like(ours.looks, theirs.looks) & ~is_copy).tolist()
    similar = np.flatnonzero(look_like(theirs.looks, ours.looks[doubtful])).tolist()
    pictures, looks = np.array(list(_thumbnails([originals[index] for index in similar]))), theirs.looks[similar]
    for index, picture in zip(doubtful, _thumbnails([files[index] for index in doubtful]), strict=True):
        contrast = cv2.morphologyEx(picture, cv2.MORPH_GRADIENT, np.ones((3, 3)))
        noise = (NOISE_LEVELS + NOISE_SHARE * contrast).astype(np.uint8)
        near = pictures[np.bitwise_count(looks ^ ours.looks[index]) <= MOST_BITS]
        is_copy[index] = (np.maximum(near, picture) - np.minimum(near, picture) <= noise).all(axis=(1, 2)).any()
    return is_copy


def look_like(looks: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each perceptual hash, whether one of the others is within a few bits. Time stays near linear."""
    found = np.zeros(len(looks), bool)
    others, last = np.unique(others), 2**THIRD_BITS - 1
    for shift in range(0, 3 * THIRD_BITS, THIRD_BITS):
        ordered = others[np.argsort(others >> shift & last)]
        starts = np.append(0, np.bincount((ordered >> shift & last).astype(int), minlength=last + 1).cumsum())
        for flip in (0, *(1 << bit for bit in range(THIRD_BITS))):
            buckets = (looks >> shift & last ^ flip).astype(int)
            rows = np.arange(len(looks))
            for step in itertools.count():
                rows = rows[~found[rows] & (starts[buckets[rows]] + step < starts[buckets[rows] + 1])]
                if not len(rows):
                    break
                found[rows] = np.bitwise_count(looks[rows] ^ ordered[starts[buckets[rows]] + step]) <= MOST_BITS
    return found


def _hashes(_key: str, file: Path) -> tuple[bytes] | None:
    try:
        digest = bytes.fromhex(file_digest(file))[:8]
    except OSError:
        return None
    if not (picture := _thumbnail(file)):
        return (digest + digest,)
    return (np.packbits(np.frombuffer(fingerprint(picture), np.int8) > 0, bitorder="little").tobytes() + digest,)


def _thumbnails(files: Sequence[Path]) -> Iterator[np.ndarray]:
    def make(_key: str, file: Path) -> tuple[bytes] | None:
        return (picture.tobytes(),) if (picture := _thumbnail(file)) else None

    index = FileIndex(cache_folder("copies-v1"), "thumbnails", ("pixels",), file_key, make)
    for _, row in index.rows(files, "Comparing photos"):
        yield np.frombuffer(row[0] if row else bytes(THUMBNAIL_SIDE**2), np.uint8).reshape(THUMBNAIL_SIDE, -1)


def _thumbnail(file: Path) -> Image.Image | None:
    try:
        with in_turn_if_heavy(file):
            return read_photo(file, READ_SIDE).convert("L").resize((THUMBNAIL_SIDE,) * 2, Image.Resampling.BILINEAR)
    except PhotoError:
        return None  # whoever uses the photo names the trouble
