"""Writes exports/reference/expected.csv: the shipped files' answers for a few pictures, to check a port against.

The pictures are drawn only if they are missing, because their bytes depend on the versions of Pillow and OpenCV.
"""

import csv
from pathlib import Path

import numpy as np
import skimage.data
from PIL import ExifTags, Image, ImageOps

from tilt_keras import TiltEstimator
from tilt_keras.core.shipped import shipped_file
from tilt_keras.photos.turning import turn_image
from tilt_keras.tilt.data.scenes import render_scene

FOLDER = Path(__file__).parents[1] / "exports" / "reference"


def scene(seed: int) -> Image.Image:
    return render_scene(np.random.default_rng(seed))


# What each shows, its tilt and its size. The photo is Lav Varshney's, under CC0.
PICTURES = {
    "square.png": (scene(15), 7, (512, 512)),
    "wide.jpg": (scene(19), -12, (1280, 720)),
    "tall.jpg": (scene(21), 9, (600, 900)),
    "level.jpg": (scene(8), 0, (800, 600)),
    "exif.jpg": (scene(11), -5, (600, 800)),
    "sideways.jpg": (Image.fromarray(skimage.data.camera()), 95, (480, 480)),
    "stripes.jpg": (Image.fromarray(np.tile(np.repeat(np.array([40, 200], np.uint8), 20), (300, 8))), 4, (480, 480)),
}


def draw(file: Path, content: Image.Image, tilt_deg: float, size: tuple[int, int]) -> None:
    picture, exif = ImageOps.fit(turn_image(ImageOps.scale(content.convert("RGB"), 4), tilt_deg), size), Image.Exif()
    if file.stem == "exif":  # as a phone stores an upright photo
        picture, exif[ExifTags.Base.Orientation] = picture.transpose(Image.Transpose.ROTATE_90), 6
    picture.save(file, quality=85, exif=exif, optimize=True)


def answers() -> list[dict[str, str | float]]:
    whole, one_pass = TiltEstimator(), TiltEstimator(shipped_file("tilt_int8.tflite"), fast=True)
    rows: list[dict[str, str | float]] = []
    for name in PICTURES:
        advice, frame = whole.predict(FOLDER / name).advice, one_pass.predict(FOLDER / name)
        outputs = {output: advice[output] for output in ("tilt_deg", "confidence", "turn_deg")}
        one_pass_outputs = {"one_pass_tilt_deg": frame.tilt_deg, "one_pass_confidence": frame.confidence}
        rows.append({"file": name, **outputs, "reason": round(advice["reason"]), **one_pass_outputs})
    return rows


def main() -> None:
    for name, recipe in PICTURES.items():
        if not (FOLDER / name).exists():
            draw(FOLDER / name, *recipe)
    rows = answers()
    with (FOLDER / "expected.csv").open("w", newline="") as stream:
        table = csv.DictWriter(stream, list(rows[0]), lineterminator="\n")
        table.writeheader()
        table.writerows(rows)
    print(f"Wrote {stream.name}")


if __name__ == "__main__":
    main()
