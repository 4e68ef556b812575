"""Keeping the images that validate apart from those that train."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from tilt_keras.core.cache import file_digest
from tilt_keras.detection.labels.labelled import LabelledImage

HELD_OUT_SHARE = 0.1
# Each end of a block touches training frames, so blocks are few and long. Several of them see more scenes than one.
MIN_BLOCK_LENGTH = 10
MAX_BLOCKS = 10

Images = Sequence[LabelledImage]


def held_out(images: Images) -> list[LabelledImage]:
    """About a tenth, in runs of neighbouring names. Where names sort by class, each class gives its own tenth."""
    chosen = _in_runs(images)
    everywhere, scored = _images_by_class(images), _images_by_class(chosen)
    common = [kind for kind, count in everywhere.items() if count * HELD_OUT_SHARE >= 1]
    if all(2 * scored[kind] <= count for kind, count in everywhere.items()) and all(scored[kind] for kind in common):
        return chosen
    by_rarest_class = defaultdict(list)
    for image in images:
        by_rarest_class[min(image.classes.tolist(), key=everywhere.__getitem__, default=None)].append(image)
    groups = (group for group in by_rarest_class.values() if len({_original(image.file) for image in group}) > 1)
    originals = {_original(image.file) for group in groups for image in _in_runs(group)}
    return [image for image in images if _original(image.file) in originals] or chosen


def _images_by_class(images: Images) -> Counter[int]:
    return Counter(kind for image in images for kind in set(image.classes.tolist()))


def _in_runs(images: Images) -> list[LabelledImage]:
    """The runs are evenly spaced and long, because a video's frames are near copies."""
    originals = sorted({_original(image.file) for image in images}, key=_natural_order)
    wanted = max(1, round(len(originals) * HELD_OUT_SHARE))
    blocks = min(max(1, wanted // MIN_BLOCK_LENGTH), MAX_BLOCKS)
    chosen: set[str] = set()
    for block in range(blocks):
        end = len(originals) * (block + 1) // blocks
        chosen.update(originals[end - (wanted + block) // blocks : end])
    return [image for image in images if _original(image.file) in chosen]


def without(images: Images, others: Images) -> list[LabelledImage]:
    """The images that are not among the others, under any name. Only files of equal length are read."""
    by_length: dict[int, list[Path]] = {}
    for other in others:
        by_length.setdefault(other.file.stat().st_size, []).append(other.file)

    @cache
    def digests(length: int) -> set[str]:
        return {file_digest(file) for file in by_length[length]}

    def is_among_others(file: Path) -> bool:
        length = file.stat().st_size
        return length in by_length and file_digest(file) in digests(length)

    return [image for image in images if not is_among_others(image.file)]


def _original(file: Path) -> str:
    """Roboflow names the augmented copies of one image name_jpg.rf.HASH.jpg."""
    return f"{file.parent.as_posix()}/{file.stem.partition('.rf.')[0]}"


def _natural_order(name: str) -> tuple[list[str | int], str]:
    """frame_9 comes before frame_10."""
    return [int(piece) if index % 2 else piece for index, piece in enumerate(re.split(r"(\d+)", name))], name
