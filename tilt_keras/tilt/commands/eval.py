"""Score a model or a run, on upright photos at seeded angles or on a folder with labels.csv."""

import argparse
import json
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from absl import logging

from tilt_keras.core.arguments import add_estimator_flags, printable, user_path, weights_file_of, with_progress
from tilt_keras.core.cache import file_digest
from tilt_keras.core.commands import need_train_extra, number
from tilt_keras.core.errors import TiltError, UsageError
from tilt_keras.core.files import free_name, replacing
from tilt_keras.photos.training_record import left_out_of_score
from tilt_keras.tilt.commands.train import data_source
from tilt_keras.tilt.data import public_sets
from tilt_keras.tilt.evaluation.scoring import as_text

if TYPE_CHECKING:
    from tilt_keras.tilt.evaluation.cases import Case
    from tilt_keras.training.train import TrainedRun

WORST_CASES = 24


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    photos = "upright photos, tilted ones with a labels.csv, or a public set (default with --run: its own)"
    add("data", nargs="?", type=user_path, metavar="DIR", help=photos)
    add("--run", dest="folder", type=user_path, metavar="DIR", help="score a run or export folder in Keras")
    add("--no-attention", action="store_true", help="with --run: set every α to 0")
    add_estimator_flags(parser)
    add("--turns", type=number(int, 1, 360), default=4, metavar="N", help="angles per upright photo (default: 4)")
    add("--seed", type=number(int, 0, 1e9), default=0, metavar="N", help="for those angles")
    add("--sheet", type=user_path, metavar="FILE", help="a .jpg or .png of the worst cases (default: under reports/)")
    add("--include-trained", action="store_true", help="also score the photos that the model learned from")
    add("--json", action="store_true", help="print the scores as one JSON object")


def run(arguments: argparse.Namespace) -> int:
    from tilt_keras.core.native_logs import hidden_native_logs
    from tilt_keras.tilt.estimator import TiltEstimator, model_file
    from tilt_keras.tilt.evaluation.cases import cases_in
    from tilt_keras.tilt.evaluation.scoring import draw_confidence, draw_sheet, evaluate

    _check(arguments)
    data = arguments.data and _local_folder(arguments.data)
    file = weights_file_of(arguments.folder) if arguments.folder else model_file(arguments.model)
    if arguments.folder:
        need_train_extra()
    held_out = arguments.folder and _held_out_cases(arguments, data)
    cases, unlisted = (held_out, []) if held_out else cases_in(data, arguments.turns, arguments.seed)
    any_angle = arguments.any_angle or any(case.is_upright for case in cases)
    model = _in_keras(file, arguments, any_angle) if arguments.folder else file
    with hidden_native_logs():
        estimator = TiltEstimator(model, fast=arguments.fast, any_angle=any_angle)
    trained, left_out = left_out_of_score(file, (case.original for case in cases), arguments.include_trained)
    cases = [case for case in cases if case.original not in trained]
    evaluation = evaluate(estimator, with_progress(cases, len(cases)))
    for photo, reason in evaluation.failures.items():
        logging.error("%s", printable(f"{photo}: {reason}"))

    sheet = free_name(arguments.sheet or Path("reports", "worst-cases.jpg"))
    plot = free_name(sheet.with_name(f"{sheet.stem}-confidence.png" if arguments.sheet else "confidence.png"))
    summary = evaluation.summary() | left_out | {"unlisted": len(unlisted)}
    summary |= {"fast": arguments.fast, "any_angle": any_angle, "sheet": str(sheet), "confidence_plot": str(plot)}
    print(json.dumps(summary) if arguments.json else as_text(summary))
    worst = evaluation.worst(WORST_CASES)
    with replacing(sheet, made_from=[answer.case.original for answer in worst]) as partial:
        draw_sheet(worst).save(partial)
    with replacing(plot) as partial:
        draw_confidence(evaluation.confidences, evaluation.errors_deg).save(partial)
    return int(bool(evaluation.failures))


def _local_folder(data: Path) -> Path:
    if (name := data_source(str(data))) not in public_sets.NAMES:
        if not data.exists():
            raise TiltError(f"{data} does not exist.")
        return data
    need_train_extra()
    return public_sets.folder_of(name)


def _in_keras(file: Path, arguments: argparse.Namespace, any_angle: bool) -> object:
    from tilt_keras.models.tilt_network import KerasNetwork
    from tilt_keras.models.weights import TiltWeights
    from tilt_keras.tilt.photo_model.model import KerasPhotoModel

    weights = TiltWeights.load(file)
    network = (weights.with_alpha_0() if arguments.no_attention else weights).network()
    return KerasNetwork(network, weights.size) if arguments.fast else KerasPhotoModel(network, any_angle=any_angle)


def _held_out_cases(arguments: argparse.Namespace, data: Path | None) -> "list[Case]":
    """The run's validation photos, unless the user named other photos than those that it learned from."""
    from tilt_keras.tilt.evaluation.cases import turned_cases
    from tilt_keras.tilt.task import TiltTask
    from tilt_keras.training.runs import RunFolder
    from tilt_keras.training.train import TrainedRun

    run = RunFolder(weights_file_of(arguments.folder).parent)
    if not run.started:
        if not data:
            raise UsageError(f"{run.path} is not a run, and knows no photos. Name a folder of photos to score on.")
        return []
    trained = TrainedRun.open(TiltTask, run.path)
    if data and not _learned_from(trained, data):
        return []
    photos = trained.data(data)
    cases = turned_cases(list(map(Path, photos.validation)), arguments.turns, arguments.seed)
    users = [pair for pair in zip(photos.held_out, photos.originals[1], strict=True) for _ in range(arguments.turns)]
    return [replace(case, name=name, copy_of=file) for case, (name, file) in zip(cases, users, strict=True)]


def _check(arguments: argparse.Namespace) -> None:
    if arguments.model and arguments.folder:
        raise UsageError("Name --model or --run, not both.")
    if not arguments.data and not arguments.folder:
        raise UsageError("Name a folder of photos to score on.")
    if arguments.no_attention and not arguments.folder:
        raise UsageError("--no-attention needs --run. For the shipped model, that is --run exports/default.")
    if arguments.sheet and arguments.sheet.suffix.lower() not in (".jpg", ".jpeg", ".png"):
        raise UsageError("--sheet must end in .jpg or .png.")


def _learned_from(trained: "TrainedRun", folder: Path) -> bool:
    """Whether this is the run's own photo folder, or that folder moved: it has most of its validation photos."""
    names, digests = trained.folder.read_held_out(), trained.folder.read_held_out_digests()
    if 2 * sum((folder / name).is_file() for name in names) <= len(names):
        return False
    if trained.settings.request.data and folder.resolve() == Path(trained.settings.request.data).resolve():
        return True
    # Cameras and data sets use the same names again and again.
    same = ((folder / name).is_file() and file_digest(folder / name) == digest for name, digest in digests.items())
    return not digests or any(same)
