"""Convert a run to a quantized .tflite file with its class names, and check its AP against Keras's."""

import argparse
from pathlib import Path

from tilt_keras.cli.photo_lines import user_path
from tilt_keras.cli.running import need_train_extra, number
from tilt_keras.detection.cli.flags import data_source
from tilt_keras.detection.inference.detector import MODEL, SHIPPED_FOLDER
from tilt_keras.detection.labels.opening import open_split, with_classes
from tilt_keras.errors import TiltError

SHIPPED_NAMES = ("default", "android", SHIPPED_FOLDER.name)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--run", dest="folder", type=user_path, metavar="DIR", help="default: the last one under runs/detector/")
    add("-o", "--output", type=user_path, metavar="DIR", help="default: exports/ and the run's name")
    add("--data", type=data_source, metavar="DIR", help="labelled images to check on (default: the run's validation)")
    add("--images", type=number(int, 1, 1e6), default=500, metavar="N", help="the most to check on (default: 500)")
    add("--overwrite", action="store_true", help="replace another model's files in the output folder")


def run(arguments: argparse.Namespace) -> int:
    need_train_extra("pycocotools")
    from tilt_keras.detection.export import export
    from tilt_keras.detection.scoring import spread
    from tilt_keras.detection.training.trained_run import TrainedRun
    from tilt_keras.export.candidates import holds_other_files
    from tilt_keras.training.run_folder import RunFolder

    trained = TrainedRun.open(arguments.folder)
    name = trained.folder.path.resolve().name
    folder = arguments.output or Path("exports", f"{name}-run" if name.lower() in SHIPPED_NAMES else name)
    if RunFolder(folder).started:
        raise TiltError("Exporting into a run's folder would replace its weights. Name another with -o.")
    if holds_other_files(folder, [MODEL], trained.weights.arrays) and not arguments.overwrite:
        raise TiltError(f"{folder} holds another model. Name a new folder with -o, or add --overwrite.")
    labelled = open_split(arguments.data) if arguments.data else trained.validation()
    validation = spread(with_classes(labelled, trained.weights.class_names), arguments.images)
    folder.mkdir(parents=True, exist_ok=True)
    print(f"{folder / MODEL}: {export(trained.weights, validation, folder)}")
    print(f"Next: roiattn detect IMAGE --model {folder / MODEL}")
    return 0
