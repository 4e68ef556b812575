"""Convert a run to a quantized .tflite file with its class names, and check its AP against Keras's."""

import argparse

from tilt_keras.core.arguments import add_export_flags
from tilt_keras.core.commands import need_train_extra, number
from tilt_keras.detection.commands.train import data_source
from tilt_keras.detection.detector import MODEL
from tilt_keras.detection.labels.datasets import open_split, with_classes


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_export_flags(parser, "runs/detector/", "exports/detector-")
    add("--data", type=data_source, metavar="DIR", help="labelled images to check on (default: the run's validation)")
    add("--images", type=number(int, 1, 1e6), default=500, metavar="N", help="the most to check on (default: 500)")


def run(arguments: argparse.Namespace) -> int:
    need_train_extra("pycocotools")
    from tilt_keras.detection.export import DetectorExporter
    from tilt_keras.detection.scoring import spread
    from tilt_keras.detection.task import DetectionTask
    from tilt_keras.export.export import check_destination, default_folder, export
    from tilt_keras.training.train import TrainedRun

    trained = TrainedRun.open(DetectionTask, arguments.folder)
    folder = arguments.output or default_folder(f"detector-{trained.folder.path.resolve().name}")
    check_destination(folder, DetectorExporter, trained.weights, arguments.overwrite)
    labelled = open_split(arguments.data) if arguments.data else trained.data().validation
    validation = spread(with_classes(labelled, trained.weights.class_names), arguments.images)
    files = export(DetectorExporter(trained.weights, validation), folder, trained.training_record())
    print(f"{folder / MODEL}: {files[MODEL]}")
    print(f"Next: roiattn detect IMAGE --model {folder / MODEL}")
    return 0
