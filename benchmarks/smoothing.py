"""How much `TiltSmoother` steadies a video from a fixed camera, and how far it falls behind when the frames sway."""

import argparse
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from tilt_keras import angles
from tilt_keras.tilt.estimator import TiltEstimator, centre_square
from tilt_keras.tilt.smoothing import TiltSmoother

SWAY_DEG, SWAY_PERIOD_S = 10.0, 4.0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path)
    parser.add_argument("--model", type=Path, help="default: the shipped file")
    parser.add_argument("--frames", type=int, default=200)
    arguments = parser.parse_args()

    estimator, video = TiltEstimator(arguments.model, fast=True), cv2.VideoCapture(str(arguments.video))
    still: list[tuple[float, ...]] = []
    swaying: list[tuple[float, ...]] = []
    while len(still) < arguments.frames and (frame := video.read()[1]) is not None:
        picture, time_s = Image.fromarray(frame[..., ::-1]), len(still) / video.get(cv2.CAP_PROP_FPS)
        for series, turn in ((still, 0), (swaying, SWAY_DEG * np.sin(2 * np.pi * time_s / SWAY_PERIOD_S))):
            estimate = estimator.predict(centre_square(picture, estimator.network.size, turn))
            series.append((estimate.tilt_deg, estimate.confidence, time_s, turn))
    if len(still) < 2:
        parser.error(f"{arguments.video} is not a video")

    def smoothed(series: list[tuple[float, ...]]) -> np.ndarray:
        smoother = TiltSmoother()
        return np.array([smoother.update(*frame[:3]) for frame in series])

    truth = np.median(np.array(still)[:, 0]) + np.array(swaying)[:, 3]
    print(f"{len(still)} frames. Jumps between frames: median, largest. Error while swaying: median.")
    for name, tilts in {"one pass": lambda series: np.array(series)[:, 0], "smoothed": smoothed}.items():
        jumps, errors = np.abs(angles.wrap(np.diff(tilts(still)))), angles.angle_error(tilts(swaying), truth)
        print(f"{name}  {np.median(jumps):.2f}°, {jumps.max():.2f}°.  {np.median(errors):.2f}°")


if __name__ == "__main__":
    main()
