"""Whether the model minds how a 12 MP photo is shrunk: as `predict` does, as TiltEstimator.kt does, or in one step.

The photos are enlarged to 12 MP, given sensor noise and saved as JPEG. They have less fine detail than a camera's, so
this understates what aliasing costs.
"""

import argparse
import tempfile
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps

from benchmarks.processes import TWELVE_MEGAPIXELS
from tilt_keras import angles
from tilt_keras.tilt.estimator import TiltEstimator
from tilt_keras.tilt.evaluation.cases import labelled_cases

REFERENCE = "predict"
GRAIN_LEVELS = 14


def as_from_a_camera(photo: Image.Image, grain: np.ndarray) -> Image.Image:
    large = np.asarray(ImageOps.fit(photo, TWELVE_MEGAPIXELS))
    return Image.fromarray(np.minimum(large, 256 - GRAIN_LEVELS) + grain)


def tilts_by_method(estimator: TiltEstimator, file: Path) -> dict[str, float]:
    sides = (estimator.network.size,) * 2
    with Image.open(file) as photo:
        aspect = np.array([photo.width / photo.height], np.float32)
        squares = {
            # tests/android_app holds TiltEstimator.kt's square equal to this one, byte for byte.
            "TiltEstimator.kt": photo.resize(sides, Image.Resampling.BILINEAR),
            # Four pixels read for each one written, as `Bitmap.createScaledBitmap` does.
            "one bilinear step": cv2.resize(np.asarray(photo), sides, interpolation=cv2.INTER_LINEAR),
        }
    tilts = {
        name: estimator.network(pixels=np.asarray(square, np.float32)[None], aspect=aspect)["tilt_deg"].item()
        for name, square in squares.items()
    }
    return {REFERENCE: estimator.predict(file).tilt_deg} | tilts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labels", type=Path, help="a labels.csv of photos with a known tilt")
    parser.add_argument("--model", type=Path, help="default: the shipped photo file")
    parser.add_argument("--pictures", type=int, default=50)
    arguments = parser.parse_args()

    estimator = TiltEstimator(arguments.model)
    cases = labelled_cases(arguments.labels)[: arguments.pictures]
    grain = np.random.default_rng(0).integers(0, GRAIN_LEVELS, (*TWELVE_MEGAPIXELS[::-1], 1), np.uint8)
    answers = []
    with tempfile.TemporaryDirectory() as folder:
        for case in cases:
            as_from_a_camera(case.picture(), grain).save(file := Path(folder, "photo.jpg"), quality=92)
            answers.append(tilts_by_method(estimator, file))

    tilts = {name: [answer[name] for answer in answers] for name in answers[0]}
    print(f"{len(cases)} photos of 12 MP, shrunk to {estimator.network.size} pixels")
    print(f"{'':18}{'within 2°':>10}{'median error':>14}   from {REFERENCE}: median, 90th percentile")
    for name, measured in (tilts | {"always answer 0": [0.0] * len(cases)}).items():
        errors = angles.angle_error(measured, [case.tilt_deg for case in cases])
        median, high = np.percentile(angles.angle_error(measured, tilts[REFERENCE]), (50, 90))
        print(f"{name:18}{np.mean(errors <= 2):10.0%}{np.median(errors):13.2f}°   {median:.2f}°, {high:.2f}°")


if __name__ == "__main__":
    main()
