"""Draw what chosen regions of a photo attend to, at each map size and at several rotations."""

import argparse
import re

from tilt_keras.core.arguments import printable, user_path, weights_file_of
from tilt_keras.core.commands import need_modules, need_train_extra, number
from tilt_keras.core.errors import TiltError, UsageError
from tilt_keras.core.formats import WEIGHTS

MOST_QUERIES = 6
MOST_ANGLES = 8
SUFFIXES = (".png", ".jpg", ".jpeg", ".pdf", ".svg")
SHORT_SIDE = 640


def add_arguments(parser: argparse.ArgumentParser) -> None:
    # Before Python 3.14, argparse takes -30,0,30 for an unknown flag.
    parser._negative_number_matcher = re.compile(r"-\.?\d")
    add = parser.add_argument
    add("photo", type=user_path, metavar="PHOTO", help="the photo to look at")
    output = "a .png, .jpg, .pdf or .svg; a name that is taken gets a number"
    add("-o", "--output", type=user_path, required=True, metavar="FILE", help=output)
    model = f"a run, an export folder or a {WEIGHTS} (default: the shipped model)"
    add("--run", dest="folder", type=user_path, metavar="DIR", help=model)
    query = (
        "a point, in shares of the photo's width and height from its top left; "
        f"repeat for up to {MOST_QUERIES} (default: above, on and below the middle)"
    )
    add("--query", dest="queries", type=_point, action="append", default=[], metavar="X,Y", help=query)
    turns = f"up to {MOST_ANGLES} counter-clockwise turns of the photo, in degrees (default: %(default)s)"
    add("--angles", type=_angles, default="0,45,150", metavar="A,B,C", help=turns)


def run(arguments: argparse.Namespace) -> int:
    _check(arguments)
    need_modules("matplotlib")
    from tilt_keras.photos.reading import PhotoError, read_photo
    from tilt_keras.tilt.heatmaps import default_queries, draw_figure, is_seen, probe, save_figure

    weights_file = weights_file_of(arguments.folder)
    try:
        photo = read_photo(arguments.photo, SHORT_SIDE)
    except PhotoError as error:
        raise TiltError(printable(f"{arguments.photo}: {error}")) from error
    for x, y in arguments.queries:
        if not is_seen((x, y), photo.size):
            across, down = (min(photo.size) / side / 2 for side in photo.size)
            raise UsageError(
                f"--query {x:g},{y:g} is outside the disc that the network sees. "
                f"In this photo, it reaches {across:.2f} sideways and {down:.2f} up and down from 0.5,0.5."
            )
    arguments.output.parent.mkdir(parents=True, exist_ok=True)

    need_train_extra()
    from tilt_keras.models.weights import TiltWeights

    weights = TiltWeights.load(weights_file)
    maps = probe(weights, photo, arguments.queries or default_queries(photo.size), arguments.angles)
    model = f"{arguments.folder or 'The shipped model'}, at {weights.size} × {weights.size} pixels"
    figure = draw_figure(maps, arguments.photo.name, model)
    output = save_figure(figure, arguments.output, arguments.photo)
    print(printable(f"Heatmaps: {output}"))
    return 0


def _check(arguments: argparse.Namespace) -> None:
    if arguments.output.suffix.lower() not in SUFFIXES:
        raise UsageError("-o must end in .png, .jpg, .pdf or .svg.")
    if len(arguments.queries) > MOST_QUERIES:
        raise UsageError(f"Give --query at most {MOST_QUERIES} times.")
    if len(arguments.angles) > MOST_ANGLES:
        raise UsageError(f"Give at most {MOST_ANGLES} angles.")


def _point(text: str) -> tuple[float, ...]:
    if text.count(",") != 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not X,Y, such as 0.5,0.3")
    return tuple(map(number(float, 0, 1), text.split(",")))


def _angles(text: str) -> list[float]:
    return list(map(number(float, -360, 360), text.split(",")))
