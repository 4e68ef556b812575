"""The detector's counts in mosaics, enlarged frames and panning clips that are made from labelled images."""

import argparse
import tempfile
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from fractions import Fraction
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from tilt_keras.core.arguments import user_path
from tilt_keras.core.commands import make_parser, number, run_program
from tilt_keras.detection import Detector
from tilt_keras.detection.commands.detect import SHOWN_SCORE
from tilt_keras.detection.commands.train import data_source
from tilt_keras.detection.detecting.tracking import Tracker
from tilt_keras.detection.detecting.transect import follow
from tilt_keras.detection.detecting.video import VideoWriter
from tilt_keras.detection.detector import UNSHRUNK
from tilt_keras.detection.labels.annotations import LabelledImage
from tilt_keras.detection.labels.datasets import open_split
from tilt_keras.photos.reading import read_photo

RATE, IMAGES_PER_CLIP = 25, 6
# Seconds for the view to move by its own width, and how far the camera sways, in degrees.
PANS = {"Slow pan": (3.0, 0.0), "Fast pan": (0.8, 0.0), "Swaying pan": (2.0, 3.0)}


def main() -> None:
    parser = make_parser("python -m benchmarks.detector_counts", __doc__)
    add = parser.add_argument
    add("data", type=data_source)
    add("--split", default="val")
    add("--model", type=user_path)
    add("--trials", type=number(int, 1, 1000), default=6)
    add("--only", choices=("images", "clips", "large-clips"))
    parser.set_defaults(run=run)
    run_program(parser)


def run(arguments: argparse.Namespace) -> int:
    detector, rng = Detector(arguments.model), np.random.default_rng(0)
    images = open_split(arguments.data, arguments.split).images
    [(size, _)] = Counter(image.size for image in images).most_common(1)
    images = [image for image in images if image.size == size]

    def draw(count: int) -> list[list[LabelledImage]]:
        return [
            [images[index] for index in rng.choice(len(images), count, replace=False)] for _ in range(arguments.trials)
        ]

    def count(photo: Image.Image | Path, zoom: float | None = None) -> int:
        return len(detector.detect(photo, SHOWN_SCORE, zoom))

    print("| Input | Counted | Expected | Ratio | Lowest | Highest |\n|---|---|---|---|---|---|")
    if arguments.only in (None, "images"):
        for side in (2, 4):
            groups = draw(side**2)
            alone = [sum(count(image.file) for image in group) for group in groups]
            _row(f"{side} × {side} mosaic", [count(mosaic(group, side)) for group in groups], alone)
            _row("The same, with `--zoom 1`", [count(mosaic(group, side), 1) for group in groups], alone)
        groups = draw(8)
        enlarged = [sum(count(close_up(image, 10, rng)) for image in group) for group in groups]
        _row("Frames enlarged 10 times", enlarged, [sum(count(image.file) for image in group) for group in groups])
    if arguments.only in (None, "clips"):
        for name, (crossing_s, sway_deg) in PANS.items():
            groups = draw(IMAGES_PER_CLIP)
            distinct = [_distinct(detector, mosaic(group, len(group)), size, crossing_s, sway_deg) for group in groups]
            _row(name, distinct, _labels(groups))
    if arguments.only in (None, "large-clips"):
        rng = np.random.default_rng(1)
        groups, large = draw(IMAGES_PER_CLIP), (size[0] * 3, size[1] * 3)
        strips = (mosaic(group, len(group)).resize((large[0] * len(group), large[1])) for group in groups)
        _row("Pan enlarged 3 times", [_distinct(detector, strip, large, 1.5, 0) for strip in strips], _labels(groups))
    return 0


def mosaic(images: Sequence[LabelledImage], columns: int) -> Image.Image:
    width, height = images[0].size
    whole = Image.new("RGB", (width * columns, height * len(images) // columns))
    for place, image in enumerate(images):
        whole.paste(read_photo(image.file, UNSHRUNK), (place % columns * width, place // columns * height))
    return whole


def close_up(image: LabelledImage, times: int, rng: np.random.Generator) -> Image.Image:
    """With a sensor's grain. It lacks the fine detail of a real photo of that size."""
    pixels = np.asarray(read_photo(image.file, UNSHRUNK).resize((image.size[0] * times, image.size[1] * times)))
    return Image.fromarray((pixels + rng.integers(-6, 7, (*pixels.shape[:2], 1), np.int16)).clip(0, 255).astype("u1"))


def write_pan(file: Path, strip: Image.Image, size: tuple[int, int], crossing_s: float, sway_deg: float) -> None:
    pixels = np.asarray(strip)
    with closing(VideoWriter(file)) as film:
        for index, left in enumerate(np.arange(0, strip.width - size[0] + 1, size[0] / crossing_s / RATE)):
            motion = cv2.getRotationMatrix2D((left + size[0] / 2, size[1] / 2), sway_deg * np.sin(4 * index / RATE), 1)
            motion[0, 2] -= left
            view = cv2.warpAffine(pixels, motion, size, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
            film.add(Image.fromarray(view), index / RATE, Fraction(RATE))


def _distinct(detector: Detector, strip: Image.Image, size: tuple[int, int], crossing_s: float, sway_deg: float) -> int:
    tracker = Tracker(len(detector.class_names), SHOWN_SCORE)
    with tempfile.TemporaryDirectory() as folder:
        write_pan(file := Path(folder, "pan.mp4"), strip, size, crossing_s, sway_deg)
        return sum(len(step.gone) for step in follow(file, [detector], tracker, 1)) + len(tracker.finish())


def _labels(groups: Sequence[Sequence[LabelledImage]]) -> list[int]:
    return [sum(int(image.is_demanded.sum()) for image in group) for group in groups]


def _row(name: str, counted: Sequence[int], expected: Sequence[int]) -> None:
    ratios = np.divide(counted, np.maximum(expected, 1))
    shares = (f"{share:.0%}" for share in (sum(counted) / sum(expected), ratios.min(), ratios.max()))
    print(f"| {name} | {sum(counted)} | {sum(expected)} | {' | '.join(shares)} |", flush=True)


if __name__ == "__main__":
    main()
