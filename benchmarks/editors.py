"""Develops tilted RAW files in darktable and RawTherapee with our sidecars, and measures the tilt that is left.

    python -m benchmarks.editors            # the turns are the true ones, so this tests signs and crops alone
    python -m benchmarks.editors level.jpg  # the files are views of this level photo, and the model finds the turns

It needs `darktable-cli` and `rawtherapee-cli`, as from `apt install darktable rawtherapee`.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
import skimage.data
from PIL import Image, ImageOps

from tests.raw_files import write_dng
from tilt_keras.photos.geometry import levelling
from tilt_keras.photos.reading import read_photo

SCENE, LANDSCAPE, PORTRAIT = (1734, 1300), (1200, 800), (640, 960)
# The picture as the camera's EXIF orientation shows it: its size, that orientation, and its tilt.
CASES = [
    (LANDSCAPE, 1, 5.0),
    (LANDSCAPE, 1, -3.0),
    (LANDSCAPE, 3, 4.0),
    (PORTRAIT, 6, 5.0),
    (PORTRAIT, 6, -3.0),
    (PORTRAIT, 8, 4.0),
    (PORTRAIT, 8, -7.0),
    (LANDSCAPE, 1, 94.0),
    (PORTRAIT, 6, -93.0),
    (PORTRAIT, 8, 90.0),
    (LANDSCAPE, 1, 176.0),
]
MOST_LEFT_DEG, LEAST_WIDTH = 0.3, 0.97
# The scene has nothing darker than the first, so what is darker than the second is an empty corner.
DARKEST, EMPTY = 90, 30


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("photo", nargs="?", type=Path, help="a photo that is exactly level")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="a new folder to leave the files in")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        (folder := arguments.keep or Path(scratch) / "photos").mkdir()
        return prove(folder.resolve(), arguments.photo)


def prove(folder: Path, photo: Path | None) -> int:
    scene = read_photo(photo or skimage.data.stereo_motorcycle()[0], SCENE[1])
    scene = ImageOps.fit(scene, SCENE, Image.Resampling.BICUBIC)
    scene = scene.point(lambda level: DARKEST + level * (255 - DARKEST) // 255)
    files = [folder / f"{number:02}.dng" for number in range(len(CASES))]
    for file, (size, orientation, tilt) in zip(files, CASES, strict=True):
        left, top = np.subtract(scene.size, size) // 2
        tilted = scene.rotate(tilt, Image.Resampling.BICUBIC, fillcolor="grey")
        write_dng(file, tilted.crop((left, top, left + size[0], top + size[1])), orientation, preview=True)
    rows = (f"{file.name},{tilt}\n" for file, (_, _, tilt) in zip(files, CASES, strict=True))
    (table := folder / "tilts.csv").write_text("file,tilt_deg\n" + "".join(rows))
    turns = ["--eager"] if photo else ["--angles", table]
    run(sys.executable, "-m", "tilt_keras", "straighten", *files, "-o", folder, "--sidecars", "--pp3", *turns)

    print("| Editor | Orientation | Tilt | Tilt left | Share of the widest crop | Empty pixels |\n" + "|---" * 6 + "|")
    failures = 0
    for editor in (darktable, rawtherapee):
        for file, (size, orientation, tilt) in zip(files, CASES, strict=True):
            editor(file, developed := file.with_suffix(f".{editor.__name__}.jpg"))
            picture = ImageOps.exif_transpose(Image.open(developed)).convert("L")
            left_deg, scale = registered(scene.convert("L"), picture)
            share = picture.width / scale / levelling(*size, -tilt).width
            empty = np.count_nonzero(np.asarray(picture) < EMPTY)
            print(f"| {editor.__name__} | {orientation} | {tilt:g}° | {left_deg:+.2f}° | {share:.3f} | {empty} |")
            failures += bool(abs(left_deg) > MOST_LEFT_DEG or share < LEAST_WIDTH or empty)
    return int(failures > 0)


def darktable(raw: Path, developed: Path) -> None:
    """It is given no sidecar: it finds NAME.xmp by itself, as Lightroom's, when it first opens the photo."""
    settings = ["--configdir", raw.parent / "config", "--cachedir", raw.parent / "cache", "--disable-opencl"]
    run("darktable-cli", raw, developed, "--core", *settings)


def rawtherapee(raw: Path, developed: Path) -> None:
    run("rawtherapee-cli", "-o", developed, "-S", "-j95", "-c", raw)


def registered(level: Image.Image, picture: Image.Image) -> tuple[float, float]:
    """The picture's counter-clockwise tilt and its scale, from points that it shares with the level scene."""
    sift = cv2.SIFT.create(2000)
    (ours, our_looks), (theirs, their_looks) = (
        sift.detectAndCompute(np.asarray(ImageOps.equalize(image)), None) for image in (level, picture)
    )
    matches = cv2.BFMatcher(crossCheck=True).match(our_looks, their_looks)
    points = np.array([(ours[match.queryIdx].pt, theirs[match.trainIdx].pt) for match in matches], np.float32)
    cos, sin = cv2.estimateAffinePartial2D(points[:, 0].copy(), points[:, 1].copy())[0][0, :2]
    return float(np.degrees(np.arctan2(sin, cos))), float(np.hypot(cos, sin))


def run(*command: object) -> None:
    done = subprocess.run(list(map(str, command)), check=False, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{command[0]} failed:\n{done.stdout}{done.stderr}")


if __name__ == "__main__":
    sys.exit(main())
