"""Writes a COCO results list, as pycocotools' `loadRes` takes it."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from absl import logging

from tilt_keras.core.errors import UsageError
from tilt_keras.core.files import replacing
from tilt_keras.detection.detections import Detections, detection_records, indices_in
from tilt_keras.detection.labels.coco import Id, coco_ids
from tilt_keras.photos.reading import PhotoError

RESULT_FIELDS = {"image_id", "category_id", "bbox", "score"}


class OwnIds:
    """For results without a labels file: a numeric stem or else the name, and the class's index."""

    def __init__(self, class_names: Sequence[str]) -> None:
        self.categories: Mapping[str, Id] = {name: index for index, name in enumerate(class_names)}
        self._taken: set[Id] = set()

    def image_id(self, file: Path, name: Path) -> Id:
        number = [int(file.stem)] if file.stem.isascii() and file.stem.isdigit() else []
        choices: list[Id] = [*number, name.as_posix(), file.absolute().as_posix()]
        self._taken.add(chosen := next(choice for choice in choices if choice not in self._taken))
        return chosen


class LabelIds:
    """The ids of a labels file, by `file_name` and by class name."""

    def __init__(self, images: Mapping[str, Id], categories: Mapping[str, Id], class_names: Sequence[str]) -> None:
        ids, places = list(categories.values()), indices_in(list(categories), class_names)
        categories = {name: ids[place] for name, place in zip(class_names, places, strict=True) if place is not None}
        missing = [name for name in class_names if name not in categories]
        if len(missing) == len(class_names):
            raise UsageError(f"The labels file has none of the model's classes, {missing}.")
        if missing:
            logging.warning("The labels file lacks %s, so the COCO results leave them out.", missing)
        self.categories = categories
        self._by_name: defaultdict[str, list[tuple[list[str], Id]]] = defaultdict(list)
        for file_name, image_id in images.items():
            parts = file_name.replace("\\", "/").split("/")
            self._by_name[parts[-1]].append((parts, image_id))
        self._taken: dict[Id, Path] = {}

    def image_id(self, file: Path, name: Path) -> Id:
        """Of the entries with this file's name, the one that shares the most folders with it. Raises `PhotoError`."""
        fits = [(_fit(parts, file.absolute().parts), image_id) for parts, image_id in self._by_name[file.name]]
        if not fits:
            raise PhotoError("the labels file has no image of this name")
        best = max(fit for fit, _ in fits)
        chosen, *others = {image_id for fit, image_id in fits if fit == best}
        if others:
            raise PhotoError("the labels file has several images of this name, in other folders")
        if self._taken.setdefault(chosen, file) != file:
            raise PhotoError(f"its image id in the labels file already went to {self._taken[chosen]}")
        return chosen


def _fit(stated: Sequence[str], actual: Sequence[str]) -> tuple[int, bool]:
    """How many trailing parts two paths share, and whether that is all of `stated`."""
    shared = [*(left == right for left, right in zip(stated[::-1], actual[::-1], strict=False)), False].index(False)
    return shared, shared == len(stated)


class CocoResults:
    def __init__(self, stream: TextIO, class_names: Sequence[str], ids: OwnIds | LabelIds) -> None:
        self._stream, self._class_names, self._ids = stream, class_names, ids
        self.count = 0

    def add(self, file: Path, name: Path, found: Detections) -> None:
        """`name` is the file's place in the folder that was searched. Raises `PhotoError` if it has no id."""
        image_id = self._ids.image_id(file, name)
        for record in detection_records(found, self._class_names):
            if (label := record.pop("label")) not in self._ids.categories:
                continue
            entry = {"image_id": image_id, "category_id": self._ids.categories[label], **record}
            if isinstance(self._ids, OwnIds):
                entry |= {"file_name": name.as_posix(), "label": label}
            self._stream.write(f"{',' if self.count else ''}\n{json.dumps(entry)}")
            self.count += 1


@contextmanager
def writing_results(
    file: Path, class_names: Sequence[str], labels: Path | None, images: Sequence[Path] = ()
) -> Iterator[CocoResults]:
    """The file appears whole, when the block ends. Only an earlier results list is replaced."""
    if file.exists() and not _holds_results(file):
        raise UsageError(
            f"{file} exists and is not a COCO results list, so it stays. --coco names the file to write, and "
            "--coco-ids the labels."
        )
    ids = LabelIds(*coco_ids(labels), class_names) if labels else OwnIds(class_names)
    with replacing(file, made_from=images) as partial, partial.open("w", encoding="ascii") as stream:
        stream.write("[")
        yield (results := CocoResults(stream, class_names, ids))
        stream.write("\n]\n")
    if not results.count:
        logging.warning("The COCO results list is empty, which pycocotools does not load.")


def _holds_results(file: Path) -> bool:
    """An empty file counts, as `mktemp` makes one."""
    try:
        entries: Any = json.loads(file.read_bytes() or b"[]") if file.is_file() else None
    except (ValueError, RecursionError):
        return False
    return isinstance(entries, list) and all(
        isinstance(entry, dict) and entry.keys() >= RESULT_FIELDS for entry in entries
    )
