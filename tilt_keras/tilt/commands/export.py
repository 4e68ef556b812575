"""Convert a run to one-pass .tflite files and tilt_photo.tflite, and check their accuracy and fitness for phones."""

import argparse

from tilt_keras.core.arguments import add_export_flags
from tilt_keras.core.commands import need_train_extra, number
from tilt_keras.tilt.commands.train import data_source


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_export_flags(parser, "runs/", "exports/")
    parser.add_argument("--data", type=data_source, metavar="DIR", help="the run's photos, if they have moved")
    pictures = "turned validation pictures to compare on (default: 2048)"
    parser.add_argument("--pictures", type=number(int, 64, 20_000), default=2048, metavar="N", help=pictures)


def run(arguments: argparse.Namespace) -> int:
    need_train_extra()
    from tilt_keras.export.export import check_destination, default_folder, export
    from tilt_keras.tilt.export import TiltExporter
    from tilt_keras.tilt.task import TiltTask
    from tilt_keras.training.train import TrainedRun

    trained = TrainedRun.open(TiltTask, arguments.folder)
    folder = arguments.output or default_folder(trained.folder.path.resolve().name)
    check_destination(folder, TiltExporter, trained.weights, arguments.overwrite)
    exporter = TiltExporter(trained.weights, photos := trained.data(arguments.data), arguments.pictures)
    for file, candidate in export(exporter, folder, trained.training_record(photos)).items():
        print(f"{folder / file}: {candidate}\n  {candidate.phone}")
    print(f"Next: tilt-keras predict PHOTO --model {folder / 'tilt_photo.tflite'}")
    return 0
