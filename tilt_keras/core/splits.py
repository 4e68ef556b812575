"""A 63-byte description of a photo's coarse layout, alike for copies, bursts and neighbouring video frames."""

import hashlib
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from tilt_keras.core.errors import TiltError

FREQUENCIES = 8
# Photos have most of their contrast at the lowest frequencies. Evening that out keeps "bright above, dark below"
# from making all landscapes alike.
WHITENING = np.hypot(*np.mgrid[:FREQUENCIES, :FREQUENCIES]).ravel()[1:]


class StoredPhoto(NamedTuple):
    """`jpeg` is a small upright RGB JPEG: the original itself if it is one. `taken_s` is from EXIF."""

    original: str
    jpeg: str
    fingerprint: bytes
    taken_s: float | None
    scene: str = ""
    is_labelled: bool = False


def fingerprint(image: Image.Image) -> bytes:
    grey = np.asarray(image.convert("L").resize((32, 32), Image.Resampling.BOX), np.float32)
    waves = cv2.dct(grey)[:FREQUENCIES, :FREQUENCIES].ravel()[1:] * WHITENING
    return np.round(127 * waves / max(np.abs(waves).max(), 1e-3)).astype(np.int8).tobytes()


def unit_vectors(fingerprints: Sequence[bytes]) -> np.ndarray:
    """[photos, 63], so that a dot product is the likeness of two photos, from -1 to 1."""
    vectors = np.frombuffer(b"".join(fingerprints), np.int8).reshape(len(fingerprints), -1).astype(np.float32)
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1)


VALIDATION_SHARE = 0.1
LARGEST_VALIDATION_SHARE = 0.35

# How alike two photos must be to belong together. The closer their names or times, the less it takes.
ALIKE_ANYWHERE = 0.8
ALIKE_BY_NAME = 0.55
ALIKE_BY_TIME = 0.2
NAME_REACH = 2
BURST_SECONDS = 10

BUCKET_SIZE = 2048
HASH_TABLES = 12


def split(photos: Sequence[StoredPhoto]) -> tuple[list[StoredPhoto], list[StoredPhoto]]:
    """Training and validation photos. A group's side follows from the content of its first photo, so it stays when
    the folder moves or grows."""
    groups = near_duplicate_groups(photos)
    firsts, sizes = np.unique(groups, return_counts=True)
    if len(firsts) < 2:
        raise TiltError(
            "All the photos show the same scene, which leaves none to validate on. Add different photos, or sort "
            "them into train/ and val/ folders."
        )
    lots = np.array([_lot(photos[first].fingerprint) for first in firsts])
    order = np.argsort(lots)
    drawn = order[(lots[order] < VALIDATION_SHARE) & (sizes[order] <= LARGEST_VALIDATION_SHARE * len(photos))]
    drawn = drawn[np.cumsum(sizes[drawn]) <= LARGEST_VALIDATION_SHARE * len(photos)]
    if len(drawn) == 0:
        drawn = order[[np.argmax(sizes[order] <= len(photos) / 2)]]
    is_validation = np.isin(groups, firsts[drawn])
    return list(itertools.compress(photos, ~is_validation)), list(itertools.compress(photos, is_validation))


def split_as_before(
    photos: Sequence[StoredPhoto], held_out: Sequence[bool]
) -> tuple[list[StoredPhoto], list[StoredPhoto]]:
    """Training and validation photos, when the latter are settled. Their near-duplicates go to neither side."""
    groups = near_duplicate_groups(photos)
    is_related = np.isin(groups, groups[np.array(held_out)])
    return list(itertools.compress(photos, ~is_related)), list(itertools.compress(photos, held_out))


def near_duplicate_groups(photos: Sequence[StoredPhoto]) -> np.ndarray:
    """For each photo, the index of the first photo that a chain of near-duplicates or scene names joins it to.

    Between two photos that both name their scene, the names decide, unless one is a copy of the other.
    """
    vectors = unit_vectors([photo.fingerprint for photo in photos])
    parents = list(range(len(photos)))

    def root(index: int) -> int:
        while parents[index] != index:
            parents[index] = parents[parents[index]]
            index = parents[index]
        return index

    firsts: dict[str | bytes, int] = {}
    named = (
        (firsts.setdefault(mark, index), index)
        for index, photo in enumerate(photos)
        for mark in ((photo.scene, photo.fingerprint) if photo.scene else ())
    )
    alike = itertools.chain(_neighbours(photos, vectors), _lookalikes(vectors))
    for pair in itertools.chain(named, (pair for pair in alike if not all(photos[index].scene for index in pair))):
        first, second = sorted(map(root, pair))
        parents[second] = first
    return np.array([root(index) for index in range(len(photos))])


def _lot(fingerprint: bytes) -> float:
    return int.from_bytes(hashlib.blake2b(fingerprint, digest_size=4).digest()) / 2**32


def _neighbours(photos: Sequence[StoredPhoto], vectors: np.ndarray) -> Iterator[tuple[int, int]]:
    # Shorter names first puts frame9 before frame10.
    by_name = np.array(sorted(range(len(photos)), key=lambda i: (len(photos[i].original), photos[i].original)))
    for order, reach in itertools.product((np.arange(len(photos)), by_name), range(1, NAME_REACH + 1)):
        first, second = order[:-reach], order[reach:]
        alike = np.einsum("ij,ij->i", vectors[first], vectors[second]) > ALIKE_BY_NAME
        yield from zip(first[alike].tolist(), second[alike].tolist(), strict=True)
    timed = sorted((photo.taken_s, index) for index, photo in enumerate(photos) if photo.taken_s is not None)
    for (earlier_s, earlier), (later_s, later) in itertools.pairwise(timed):
        if later_s - earlier_s <= BURST_SECONDS and vectors[earlier] @ vectors[later] > ALIKE_BY_TIME:
            yield earlier, later


def _lookalikes(vectors: np.ndarray) -> Iterator[tuple[int, int]]:
    """Compares photos only within the buckets that random planes cut, so that time stays near linear."""
    bits = max(0, int(np.ceil(np.log2(len(vectors) / BUCKET_SIZE))))
    for table in range(HASH_TABLES if bits else 1):
        planes = np.random.default_rng(table).standard_normal((bits, vectors.shape[1]), np.float32)
        order = np.lexsort(np.vstack([np.arange(len(vectors)), (planes @ vectors.T > 0)]))
        for start in range(0, len(order), BUCKET_SIZE):
            rows, earlier = order[start : start + BUCKET_SIZE], order[max(0, start - BUCKET_SIZE) : start + BUCKET_SIZE]
            alike = vectors[rows] @ vectors[earlier].T > ALIKE_ANYWHERE
            for row in np.flatnonzero(np.count_nonzero(alike, axis=1) > 1):
                matches = earlier[alike[row]]
                # A still camera makes thousands of frames alike. A few links from each join them all.
                yield from ((int(rows[row]), int(match)) for match in matches[:: 1 + len(matches) // 16])
