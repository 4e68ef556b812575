"""Find objects in images and videos."""

import argparse
from pathlib import Path

from absl import logging
from tqdm import tqdm

from tilt_keras.core.arguments import add_paths, print_line, printable, user_path
from tilt_keras.core.commands import number
from tilt_keras.core.errors import UsageError

DEFAULT_FOLDER = Path("detections")
# Average precision gains from unsure detections, and a reader does not.
LISTED_SCORE = 0.05
SHOWN_SCORE = 0.5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_paths(parser, "an image, a video", line_per="image or sampled frame")
    parser.epilog = "A video gets its counts over time, a list of its distinct animals, and a copy with boxes."
    add = parser.add_argument
    add("--model", type=user_path, metavar="FILE", help="an exported .tflite (default: the underwater one)")
    output = f"for drawn copies and counts (default: {DEFAULT_FOLDER}; --json and --coco draw only with -o)"
    add("-o", "--output", type=user_path, metavar="DIR", help=output)
    add("--coco", type=user_path, metavar="FILE", help="write a COCO results list")
    add("--coco-ids", type=user_path, metavar="LABELS.json", help="use this COCO file's ids in it")
    scores = f"default: {LISTED_SCORE} for --json and --coco, {SHOWN_SCORE} for drawing and counting"
    add("--min-score", type=number(float, 0, 1), metavar="S", help=scores)
    every = "between the rows of a video's counts (default: 1)"
    add("--every", type=number(float, 0.001, 86_400), default=1.0, metavar="SECONDS", help=every)
    add_zoom(parser)


def add_zoom(parser: argparse.ArgumentParser) -> None:
    zoom = "look at tiles, N times as closely as at the whole image (default: what shows most animals)"
    parser.add_argument("--zoom", type=number(float, 1, 1000), metavar="N", help=zoom)


def run(arguments: argparse.Namespace) -> int:
    from tilt_keras.detection.detecting.pipeline import Options, Pipeline, find_inputs

    if arguments.coco_ids and not arguments.coco:
        raise UsageError("--coco-ids needs --coco FILE, the results to write.")
    if arguments.output and arguments.output.is_file():
        raise UsageError(f"{arguments.output} is a file, and -o names a folder.")
    options = Options(
        model=arguments.model,
        folder=arguments.output or DEFAULT_FOLDER,
        draws=bool(arguments.output) or not (arguments.json or arguments.coco),
        listed_score=LISTED_SCORE if arguments.min_score is None else arguments.min_score,
        shown_score=SHOWN_SCORE if arguments.min_score is None else arguments.min_score,
        every_s=arguments.every,
        coco=arguments.coco,
        coco_ids=arguments.coco_ids,
        workers=arguments.workers,
        zoom=arguments.zoom,
        searched=next((path for path in arguments.paths if path.is_dir()), None),
    )
    sources = find_inputs(arguments.paths, options.folder)
    failed = False
    with tqdm(total=len(sources), unit="file", leave=False, disable=None, miniters=0) as progress:
        for line in Pipeline(options).lines(sources):
            failed |= "error" in line.fields
            if line.fields if arguments.json else line.sentence:
                print_line({"file": str(line.file), **line.fields}, line.sentence, arguments.json)
            elif line.sentence:
                logging.info("%s", printable(f"{line.file}: {line.sentence}"))
            progress.set_postfix_str(f"at {line.fields['time_s']:.0f} s" if "time_s" in line.fields else "", False)
            progress.update(bool(line.sentence))
    return int(failed)
