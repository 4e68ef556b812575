"""Convert a run to a quantized .tflite file with its class names, and check its AP against Keras's."""

import argparse

from tilt_keras.core.arguments import user_path
from tilt_keras.core.commands import need_train_extra, number
from tilt_keras.detection.commands.flags import data_source
from tilt_keras.detection.detector import MODEL
from tilt_keras.detection.labels.datasets import open_split, with_classes


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--run", dest="folder", type=user_path, metavar="DIR", help="default: the last one under runs/detector/")
    add("-o", "--output", type=user_path, metavar="DIR", help="default: exports/detector- and the run's name")
    add("--data", type=data_source, metavar="DIR", help="labelled images to check on (default: the run's validation)")
    add("--images", type=number(int, 1, 1e6), default=500, metavar="N", help="the most to check on (default: 500)")
    add("--overwrite", action="store_true", help="replace another model's files in the output folder")


def run(arguments: argparse.Namespace) -> int:
    need_train_extra("pycocotools")
    from tilt_keras.detection.export import export
    from tilt_keras.detection.scoring import spread
    from tilt_keras.detection.training.trained_run import TrainedRun
    from tilt_keras.export.export import check_destination, default_folder

    trained = TrainedRun.open(arguments.folder)
    folder = arguments.output or default_folder(f"detector-{trained.folder.path.resolve().name}")
    check_destination(folder, [MODEL], trained.weights.arrays, arguments.overwrite)
    labelled = open_split(arguments.data) if arguments.data else trained.validation()
    validation = spread(with_classes(labelled, trained.weights.class_names), arguments.images)
    folder.mkdir(parents=True, exist_ok=True)
    print(f"{folder / MODEL}: {export(trained.weights, validation, folder)}")
    print(f"Next: roiattn detect IMAGE --model {folder / MODEL}")
    return 0
