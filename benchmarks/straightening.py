"""How well `straighten` does with its defaults, beside "always 0" and, if it is installed, `deskew` from PyPI."""

import argparse
import importlib.util
import io
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks import drawn
from tilt_keras import TiltEstimator, angles
from tilt_keras.core.workers import map_in_order
from tilt_keras.photos.finding import PhotoFinder
from tilt_keras.photos.reading import read_photo
from tilt_keras.photos.turning import turn_image
from tilt_keras.tilt.estimator import SHORT_SIDE
from tilt_keras.tilt.evaluation.cases import labelled_cases

Picture = Callable[[], Image.Image | Path]
LAYOUTS = 300


def _ours(model: Path | None, fast: bool) -> Callable[[Picture], tuple[float, float]]:
    estimator = TiltEstimator(model, fast=fast)
    return lambda picture: ((estimate := estimator.predict(picture())).tilt_deg, estimate.advice["turn_deg"])


def _deskew() -> Callable[[Path], float]:
    from deskew import determine_skew

    return lambda file: -(determine_skew(np.asarray(read_photo(file, SHORT_SIDE).convert("L"))) or 0.0)


def _lying(file: Path, quarter_turns: int) -> Image.Image:
    read_photo(file, SHORT_SIDE).rotate(90 * quarter_turns, expand=True).save(saved := io.BytesIO(), "JPEG", quality=90)
    return Image.open(saved)


def _layout(files: Sequence[Path], number: int) -> Image.Image:
    def crooked_photo() -> Image.Image:
        photo = read_photo(files[int(rng.integers(len(files)))], SHORT_SIDE)
        return turn_image(photo, rng.choice([-1, 1]) * rng.uniform(2, 9))

    rng = np.random.default_rng((number, 1))
    return drawn.as_saved(drawn.LAYOUTS[number % len(drawn.LAYOUTS)](crooked_photo, rng), rng)


def _sphere(file: Path, number: int) -> Image.Image:
    """Started at another longitude, and without its tags."""
    pixels, rng = np.asarray(read_photo(file, 2 * SHORT_SIDE)), np.random.default_rng(number)
    return drawn.as_saved(Image.fromarray(np.roll(pixels, rng.integers(pixels.shape[1]), axis=1)), rng)


def _print(title: str, figures: dict[str, np.ndarray]) -> None:
    """Constants were fitted on even-numbered pictures, so the odd ones are the fair test."""
    print(f"{title}: all, and the odd-numbered ones")
    for name, values in figures.items():
        cells = (f"{v.mean():9.1%}" if v.dtype == bool else f"{np.median(v):8.2f}°" for v in (values, values[1::2]))
        print(f"  {name:32}{''.join(cells)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    folders = partial(parser.add_argument, nargs="*", type=Path, default=[])
    folders("--labelled", help="folders with a labels.csv")
    folders("--upright", help="folders of photos to leave alone")
    folders("--lying", help="folders of upright photos to turn over")
    folders("--layouts", help="folders of upright photos to tilt, and to put into screenshots, captions and collages")
    folders("--spheres", help="folders of equirectangular panoramas")
    parser.add_argument("--model", type=Path)
    parser.add_argument("--fast", action="store_true")
    arguments, find = parser.parse_args(), PhotoFinder().find

    def tilts_and_turns(pictures: Sequence[Picture]) -> np.ndarray:
        return np.transpose(list(map_in_order(partial(_ours, arguments.model, arguments.fast), pictures)))

    for folder in arguments.labelled:
        cases = labelled_cases(folder / "labels.csv")
        truth = np.array([case.tilt_deg for case in cases])
        tilts, turns = tilts_and_turns([partial(Path, case.file) for case in cases])
        left = angles.angle_error(-turns, truth)
        figures = {"median error": angles.angle_error(tilts, truth), "median tilt left": left}
        figures |= {
            "mended: at most half is left": left <= np.abs(truth) / 2,
            "worse by over 1°": left > abs(truth) + 1,
        }
        figures["always 0, median"] = np.abs(truth)
        if importlib.util.find_spec("deskew"):
            figures["deskew, median"] = angles.angle_error(list(map_in_order(_deskew, [c.file for c in cases])), truth)
        _print(f"{folder.name}, {len(cases)} photos", figures)
    for folder in arguments.upright:
        turns = np.abs(tilts_and_turns([partial(Path, file) for file in find(folder)])[1])
        _print(f"{folder.name}, {len(turns)} photos", {f"turned by over {d}°": turns > d for d in (0, 1, 5, 45)})
    for folder in arguments.lying:
        turns = tilts_and_turns([partial(_lying, file, 1 + n % 3) for n, file in enumerate(find(folder))])[1]
        upright = angles.angle_error(turns, -90 * (1 + np.arange(len(turns)) % 3)) <= 10
        _print(f"{folder.name}, {len(turns)} photos on their side or upside down", {"set upright": upright})
    for folder in arguments.layouts:
        files = list(find(folder))
        turns = tilts_and_turns([partial(_layout, files, number) for number in range(LAYOUTS)])[1]
        kinds = {f"{kind.__name__} turned": turns[n :: len(drawn.LAYOUTS)] != 0 for n, kind in enumerate(drawn.LAYOUTS)}
        _print(f"{LAYOUTS} layouts of {folder.name}", {"turned": turns != 0} | kinds)
    for folder in arguments.spheres:
        turns = tilts_and_turns([partial(_sphere, file, number) for number, file in enumerate(find(folder))])[1]
        _print(f"{folder.name}, {len(turns)} spheres", {"turned": turns != 0})


if __name__ == "__main__":
    main()
