"""Convert a run to int8, float16 and float32 .tflite files, and check their accuracy and fitness for phones."""

import argparse

from tilt_keras.core.arguments import user_path
from tilt_keras.core.commands import need_train_extra, number
from tilt_keras.tilt.commands.training_flags import data_source


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--run",
        dest="folder",
        type=user_path,
        metavar="DIR",
        help="the run (default: the last one trained under runs/)",
    )
    add(
        "-o",
        "--output",
        type=user_path,
        metavar="DIR",
        help="where the files go (default: exports/ and the run's name)",
    )
    add("--data", type=data_source, metavar="DIR", help="the run's photos, if they have moved")
    pictures = "turned validation pictures to compare on (default: 2048)"
    add("--pictures", type=number(int, 64, 20_000), default=2048, metavar="N", help=pictures)
    add("--overwrite", action="store_true", help="replace another model's files in the output folder")


def run(arguments: argparse.Namespace) -> int:
    need_train_extra()
    from tilt_keras.export.export import check_destination, default_folder
    from tilt_keras.tilt.export import FILES, export
    from tilt_keras.training.trained_run import TrainedRun

    trained = TrainedRun.open(arguments.folder)
    folder = arguments.output or default_folder(trained.folder.path.resolve().name)
    check_destination(folder, FILES, trained.weights.arrays, arguments.overwrite)
    folder.mkdir(parents=True, exist_ok=True)
    for file, candidate in export(trained.weights, trained.photos(arguments.data), folder, arguments.pictures).items():
        print(f"{folder / file}: {candidate}\n  {candidate.phone}")
    print(f"Next: tilt-keras predict PHOTO --model {folder / 'tilt_int8.tflite'}")
    return 0
