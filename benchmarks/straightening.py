"""How well `straighten` does with its defaults, beside "always 0" and, if it is installed, `deskew` from PyPI."""

import argparse
import importlib.util
import io
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from tilt_keras import TiltEstimator, angles
from tilt_keras.core.workers import map_in_order
from tilt_keras.photos.finding import PhotoFinder
from tilt_keras.photos.reading import read_photo
from tilt_keras.tilt.decision import Rules, decide
from tilt_keras.tilt.estimator import SHORT_SIDE
from tilt_keras.tilt.evaluation.cases import labelled_cases
from tilt_keras.tilt.evaluation.scoring import error_scores

Order = tuple[Path, int]


def _ours(model: Path | None) -> Callable[[Order], tuple[float, float]]:
    estimator = TiltEstimator(model)

    def measure(order: Order) -> tuple[float, float]:
        """The measured tilt and the turn, for a file that is first given some quarter turns and saved."""
        file, quarter_turns = order
        picture = read_photo(file, SHORT_SIDE)
        if quarter_turns:
            picture.rotate(90 * quarter_turns, expand=True).save(saved := io.BytesIO(), "JPEG", quality=90)
            picture = Image.open(saved)
        estimate = estimator.predict(picture)
        return estimate.tilt_deg, decide(estimate, Rules()).turn_deg

    return measure


def _deskew() -> Callable[[Order], float]:
    from deskew import determine_skew

    return lambda order: -(determine_skew(np.asarray(read_photo(order[0], SHORT_SIDE).convert("L"))) or 0.0)


def score_labelled(folder: Path, model: Path | None) -> None:
    cases = labelled_cases(folder / "labels.csv")
    orders, truth = [(case.file, 0) for case in cases], np.array([case.tilt_deg for case in cases])
    tilts, turns = np.transpose(list(map_in_order(partial(_ours, model), orders)))
    rows = {"measured": tilts, "left after straighten": -turns, "always 0": 0 * truth}
    if importlib.util.find_spec("deskew"):
        rows["deskew"] = np.array(list(map_in_order(_deskew, orders)))
    print(f"{folder.name}, {len(cases)} photos: median, within 1°, within 2°, worse by over 1°, odd photos' median")
    for name, answers in rows.items():
        errors = angles.angle_error(answers, truth)
        scores, worse = error_scores(errors), np.sum(errors > np.abs(truth) + 1)
        shares = f"{scores['within_1']:8.1%}{scores['within_2']:8.1%}"
        print(f"  {name:22}{scores['median_deg']:6.2f}°{shares}{worse:5}{np.median(errors[1::2]):7.2f}°")


def score_upright(folder: Path, model: Path | None) -> None:
    orders = [(file, 0) for file in PhotoFinder().find(folder)]
    turns = np.abs([turn for _, turn in map_in_order(partial(_ours, model), orders)])
    print(f"{folder.name}, {len(orders)} photos as they are")
    print(f"  turned {np.mean(turns > 0):.1%}, by over 5° {np.mean(turns > 5):.1%}, over 45° {np.mean(turns > 45):.2%}")


def score_lying(folder: Path, model: Path | None) -> None:
    orders = [(file, 1 + number % 3) for number, file in enumerate(PhotoFinder().find(folder))]
    turns = np.array([turn for _, turn in map_in_order(partial(_ours, model), orders)])
    upright = angles.angle_error(turns, [-90 * quarter_turns for _, quarter_turns in orders]) <= 10
    print(f"{folder.name}, {len(orders)} photos on their side or upside down\n  set upright {upright.mean():.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--labelled", nargs="*", type=Path, default=[], help="folders with a labels.csv")
    parser.add_argument("--upright", nargs="*", type=Path, default=[], help="folders of photos to leave alone")
    parser.add_argument("--lying", nargs="*", type=Path, default=[], help="folders of upright photos to turn over")
    parser.add_argument("--model", type=Path)
    arguments = parser.parse_args()
    for name, score in {"labelled": score_labelled, "upright": score_upright, "lying": score_lying}.items():
        for folder in getattr(arguments, name):
            score(folder, arguments.model)


if __name__ == "__main__":
    main()
