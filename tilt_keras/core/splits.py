"""Keeps the photos that validate apart from those that train: as the user's folders say, or by holding some out."""

import hashlib
import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import cv2
import numpy as np
from PIL import Image

from tilt_keras.core.errors import TiltError

Side = Literal["train", "validation", "neither"]

SPELLINGS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
    "trainval": "trainval",
}
# What names add to a split's word without changing its meaning, as in trainset or val_images.
FILLERS = re.compile(r"(set|data|split|images?|imgs?|photos?|pictures?)+$")

HELD_OUT_SHARE = 0.1
LARGEST_HELD_OUT_SHARE = 0.35
# Each end of a run touches training frames, so runs are few and long. Several of them see more scenes than one.
SHORTEST_RUN, MOST_RUNS = 10, 10

FREQUENCIES = 8
# Photos have most of their contrast at the lowest frequencies. Evening that out keeps "bright above, dark below"
# from making all landscapes alike.
WHITENING = np.hypot(*np.mgrid[:FREQUENCIES, :FREQUENCIES]).ravel()[1:]
# How alike two photos must be to belong together. The closer their names or times, the less it takes.
ALIKE_ANYWHERE = 0.8
ALIKE_BY_NAME = 0.55
ALIKE_BY_TIME = 0.2
NAME_REACH = 2
BURST_SECONDS = 10
BUCKET_SIZE = 2048
HASH_TABLES = 12


class StoredPhoto(NamedTuple):
    """`jpeg` is a small upright RGB JPEG: the original itself if it is one. `taken_s` is from EXIF.

    Of a panorama, `jpeg` is one level view, and `sphere` is the copy that has all the others.
    """

    original: str
    jpeg: str
    fingerprint: bytes
    taken_s: float | None
    scene: str = ""
    is_labelled: bool = False
    sphere: str = ""


def split_of(name: str) -> str | None:
    """The split that a name such as "instances_val2017" or "Valid" stands for."""
    return next((SPELLINGS[word] for word in _words(name) if word in SPELLINGS), None)


def by_split(named: Iterable[tuple[str, Path]]) -> dict[str, list[Path]]:
    """Paths by the split in their names. trainval stands in for train where that is absent."""
    groups: dict[str, list[Path]] = {}
    for name, path in named:
        if split := split_of(name):
            groups.setdefault(split, []).append(path)
    if both := groups.pop("trainval", None):
        groups.setdefault("train", both)
    return groups


def split_families(folders: Iterable[Path]) -> Iterator[dict[str, list[Path]]]:
    """`by_split` for each family of folders whose names differ only in the split, such as train2017 and val2017.

    A phrase, such as "Val Gardena" or "test drive", counts only if its family has both a train and a val.
    """
    families = defaultdict(list)
    for folder in folders:
        has_spaces = " " in folder.name
        rest = [word for word in _words(folder.name) if word not in SPELLINGS and (has_spaces or word.isalpha())]
        families[has_spaces and any(map(str.isalpha, rest)), *rest].append((folder.name, folder))
    for (is_phrase, *_), named in families.items():
        if (splits := by_split(named)) and (not is_phrase or splits.keys() >= {"train", "val"}):
            yield splits


def given_sides(root: Path, files: Sequence[Path], held_out: Iterable[str] = ()) -> list[Side | None]:
    """Each file's side, where a folder above it holds a training and a validation folder. None elsewhere.

    If a run has `held_out` photos of a training folder, it began with that pair pooled, and so it stays.
    """
    pooled = set(folders_down_to(root, [root / name for name in held_out]))
    sides: dict[Path, Side | None] = {}
    for folder in folders_down_to(root, files):
        if sides.setdefault(folder, None if folder == root else sides[folder.parent]) is None:
            for splits in split_families(folder.glob("*/")):
                train, validation = splits.get("train"), splits.get("val") or splits.get("test")
                if train and validation and pooled.isdisjoint(train):
                    sides[folder] = "neither"
                    for one in train + validation:
                        sides[one] = "train" if one in train else "validation"
    return [sides[file.parent] for file in files]


def folders_down_to(root: Path, files: Iterable[Path]) -> list[Path]:
    """Parents before their children."""
    parents = {parent.relative_to(root) for parent in {file.parent for file in files}}
    return [root / name for name in sorted({Path(), *parents, *(up for parent in parents for up in parent.parents)})]


def held_out_before(source: Path | str, names: Sequence[str], held_out: Collection[str]) -> np.ndarray:
    """For each name, whether a run held it out when it began. Those stay its validation, whatever is added."""
    before = set(held_out)
    if before and before.isdisjoint(names):
        raise TiltError(f"{source} has none of the run's validation photos, such as {min(before)}.")
    return np.array([name in before for name in names], bool)


def held_out_groups(photos: Sequence[StoredPhoto], groups: np.ndarray) -> np.ndarray:
    """Which photos validate: about a tenth, in whole `near_duplicate_groups`.

    A group's side follows from the content of its first photo, so it stays when the folder moves or grows.
    """
    firsts, sizes = np.unique(groups, return_counts=True)
    if len(firsts) < 2:
        raise TiltError(
            "All the photos show the same scene, which leaves none to validate on. Add different photos, or sort "
            "them into train/ and val/ folders."
        )
    lots = np.array([_lot(photos[first].fingerprint) for first in firsts])
    order = np.argsort(lots)
    drawn = order[(lots[order] < HELD_OUT_SHARE) & (sizes[order] <= LARGEST_HELD_OUT_SHARE * len(photos))]
    drawn = drawn[np.cumsum(sizes[drawn]) <= LARGEST_HELD_OUT_SHARE * len(photos)]
    if len(drawn) == 0:
        drawn = order[[np.argmax(sizes[order] <= len(photos) / 2)]]
    return np.isin(groups, firsts[drawn])


def held_out_runs(files: Sequence[Path], classes: Sequence[Sequence[int]]) -> np.ndarray:
    """Which images validate: about a tenth, in runs of neighbouring names, since a survey is often one long group.

    Where names sort by class, each class gives its own tenth.
    """
    # Roboflow names the augmented copies of one image name_jpg.rf.HASH.jpg.
    originals = [f"{file.parent.as_posix()}/{file.stem.partition('.rf.')[0]}" for file in files]
    chosen, images = _in_runs(set(originals)), list(zip(originals, classes, strict=True))
    everywhere = Counter(kind for kinds in classes for kind in set(kinds))
    scored = Counter(kind for original, kinds in images if original in chosen for kind in set(kinds))
    if any(2 * scored[kind] > n or (n * HELD_OUT_SHARE >= 1 and not scored[kind]) for kind, n in everywhere.items()):
        by_rarest_class = defaultdict(set)
        for original, kinds in images:
            by_rarest_class[min(kinds, key=everywhere.__getitem__, default=None)].add(original)
        chosen = {one for group in by_rarest_class.values() if len(group) > 1 for one in _in_runs(group)} or chosen
    return np.array([original in chosen for original in originals])


def fingerprint(image: Image.Image) -> bytes:
    """63 bytes of a photo's coarse layout, alike for copies, bursts and neighbouring video frames."""
    grey = np.asarray(image.convert("L").resize((32, 32), Image.Resampling.BOX), np.float32)
    waves = cv2.dct(grey)[:FREQUENCIES, :FREQUENCIES].ravel()[1:] * WHITENING
    return np.round(127 * waves / max(np.abs(waves).max(), 1e-3)).astype(np.int8).tobytes()


def near_duplicate_groups(photos: Sequence[StoredPhoto]) -> np.ndarray:
    """For each photo, the index of the first photo that a chain of near-duplicates or scene names joins it to.

    Between two photos that both name their scene, the names decide, unless one is a copy of the other.
    """
    waves = np.frombuffer(b"".join(photo.fingerprint for photo in photos), np.int8).reshape(len(photos), -1)
    vectors = waves.astype(np.float32)
    vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1)  # a dot product is a likeness, -1 to 1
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


def _words(name: str) -> list[str]:
    return [bare for word in re.findall(r"[^\W\d_]+|\d+", name.lower()) if (bare := FILLERS.sub("", word))]


def _in_runs(names: set[str]) -> set[str]:
    """The runs are evenly spaced and long, because a video's frames are near copies."""
    ordered = sorted(names, key=_natural_order)
    wanted = max(1, round(len(names) * HELD_OUT_SHARE))
    runs = min(max(1, wanted // SHORTEST_RUN), MOST_RUNS)
    ends = [len(names) * (run + 1) // runs for run in range(runs)]
    return {name for run, end in enumerate(ends) for name in ordered[end - (wanted + run) // runs : end]}


def _natural_order(name: str) -> tuple[list[str | int], str]:
    """frame_9 comes before frame_10."""
    return [int(piece) if index % 2 else piece for index, piece in enumerate(re.split(r"(\d+)", name))], name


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
