"""Score a detector on labelled images: COCO's AP through pycocotools, and Pascal VOC's mAP, counts and mistakes."""

import argparse
import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from tilt_keras.core.arguments import printable, user_path, weights_file_of
from tilt_keras.core.commands import need_modules, need_train_extra, number
from tilt_keras.core.errors import TiltError, UsageError
from tilt_keras.core.files import free_name, replacing
from tilt_keras.core.native_logs import hidden_native_logs
from tilt_keras.core.shipped import shipped_file
from tilt_keras.detection.commands.detect import SHOWN_SCORE, add_zoom
from tilt_keras.detection.commands.train import FORMATS, data_source
from tilt_keras.detection.detections import Detections
from tilt_keras.detection.detector import MODEL, Detector
from tilt_keras.detection.labels.annotations import LabelledSet
from tilt_keras.detection.labels.datasets import open_split, with_classes
from tilt_keras.photos.training_record import left_out_of_score

Figures = Mapping[str, float | None]
Search = Callable[..., tuple[Detections, float]]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    data = parser.add_mutually_exclusive_group().add_argument
    data("data", nargs="?", type=data_source, metavar="DATA", help=f"{FORMATS} (default: the run's validation images)")
    data("--data", dest="named_data", type=data_source, metavar="DATA", help="the same, as train takes it")
    add("--split", type=str.lower, metavar="NAME", help="train, val or test (default: val)")
    model = parser.add_mutually_exclusive_group().add_argument
    model("--model", type=user_path, metavar="FILE", help="an exported .tflite (default: the shipped one)")
    model("--run", dest="folder", type=user_path, metavar="DIR", help="a run or an export folder, to score in Keras")
    add("--include-trained", action="store_true", help="also score the images that the model learned from")
    counted = f"the lowest score that counts, for all but AP (default: {SHOWN_SCORE})"
    add("--min-score", type=number(float, 0, 1), default=SHOWN_SCORE, metavar="S", help=counted)
    add_zoom(parser)
    add("--sheet", type=user_path, metavar="FILE", help="a .jpg or .png of the worst cases (default: under reports/)")
    add("--json", action="store_true", help="print the scores as one JSON object")


def run(arguments: argparse.Namespace) -> int:
    need_modules("pycocotools", "yaml")
    from tilt_keras.detection.mistakes import Mistakes, draw_sheet
    from tilt_keras.detection.scoring import coco_scores, detect_all, voc_scores

    if arguments.sheet and arguments.sheet.suffix.lower() not in (".jpg", ".jpeg", ".png"):
        raise UsageError("--sheet must end in .jpg or .png.")
    labelled = _labelled(arguments.data or arguments.named_data, arguments.split, arguments.folder)
    file = weights_file_of(arguments.folder) if arguments.folder else arguments.model
    file = file or shipped_file(MODEL, "underwater")
    search, class_names = _in_keras(file) if arguments.folder else _in_litert(file)
    labelled = with_classes(labelled, class_names)
    trained, left_out = left_out_of_score(file, (image.file for image in labelled.images), arguments.include_trained)
    labelled = replace(labelled, images=[image for image in labelled.images if image.file not in trained])
    found = detect_all(lambda file: search(file, zoom=arguments.zoom)[0], labelled)
    coco, voc = coco_scores(labelled, found), voc_scores(labelled, found)
    if coco.overall["AP"] is None:
        raise TiltError("These images have no labelled objects to score on.")
    overall = coco.overall | voc.overall
    by_class = {name: coco.by_class[name] | voc.by_class[name] for name in labelled.class_names}
    mistakes = Mistakes(labelled, found, arguments.min_score)
    counts, confusion = mistakes.scores(), mistakes.confusion().tolist()
    sheet = free_name(arguments.sheet or Path("reports", "worst-cases.jpg"))
    worst = mistakes.worst()
    with replacing(sheet, made_from=[case.file for cases in worst.values() for case in cases]) as unfinished:
        draw_sheet(worst, labelled.class_names).save(unfinished, quality=90)
    if arguments.json:
        classes = {name: by_class[name] | counts.by_class[name] for name in by_class}
        more = {"min_score": arguments.min_score, "confusion": confusion, "sheet": str(sheet), "classes": classes}
        print(json.dumps({"images": len(found), **left_out, **overall, **counts.overall, **more}))
        return 0
    print(f"{len(found)} images. VOC and VOC07 are mAP at IoU 0.5, over all recalls and at 11.\n")
    print(_table([("all", overall)]), _table(by_class.items()), sep="\n\n")
    print(f"\nFrom a score of {arguments.min_score:g}. From fair_score on, there are as many finds as labels.\n")
    print(_table([("all", counts.overall), *counts.by_class.items()]))
    print("\nWhat each class of labels (a row) was found as:\n")
    columns = [*labelled.class_names, "(missed)"]
    rows = (dict(zip(columns, row, strict=True)) for row in confusion)
    print(_table(zip([*labelled.class_names, "(no label)"], rows, strict=True)))
    print(f"\nThe worst misses and false finds are in {printable(str(sheet))}.")
    if trained:
        print(f"Left out: {len(trained)} images that the model learned from.")
    if unknown := labelled.class_names[len(class_names) :]:
        print(printable(f"The model does not know these classes, which count as missed: {', '.join(unknown)}."))
    return 0


def _labelled(source: str | None, split: str | None, folder: Path | None) -> LabelledSet:
    if folder and not split and (not source or (folder / "settings.json").exists()):
        need_train_extra()
        from tilt_keras.detection.task import DetectionTask
        from tilt_keras.training.train import TrainedRun

        trained = TrainedRun.open(DetectionTask, folder)
        if source in (None, trained.settings.request.data):
            return trained.data().validation
    if not source:
        raise UsageError("Name the labelled data to score on. With --run alone, it is that run's validation images.")
    return open_split(source, split)


def _in_litert(model: Path) -> tuple[Search, tuple[str, ...]]:
    with hidden_native_logs():
        detector = Detector(model)
    return detector.search, detector.class_names


def _in_keras(file: Path) -> tuple[Search, tuple[str, ...]]:
    need_train_extra()
    from tilt_keras.detection.network.roiattn import DetectorWeights, compiled

    weights = DetectorWeights.load(file)
    return partial(weights.canvas.search, network=compiled(weights.network())), weights.class_names


def _table(named_rows: Iterable[tuple[str, Figures]]) -> str:
    def cell(figure: float | None) -> str:
        return "-" if figure is None else str(figure) if isinstance(figure, int) else f"{figure:.3f}"

    rows = list(named_rows)
    lines = [["", *map(printable, rows[0][1])], *([printable(name), *map(cell, row.values())] for name, row in rows)]
    first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
    return "\n".join("  ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in lines)
