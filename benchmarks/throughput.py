"""`tilt-keras straighten` on 12 MP JPEGs that all need turning, against Pillow's open, rotate and save on as many
processes. Both are whole commands, start-up included."""

import argparse
import os
import tempfile
from pathlib import Path

from benchmarks.processes import run_python, save_tilted_photo
from tilt_keras.core.workers import usable_cores

PILLOW = """
import multiprocessing, pathlib, sys
from PIL import Image
def rotate(file):
    Image.open(file).rotate(-5, Image.Resampling.BICUBIC).save(pathlib.Path(sys.argv[2], file.name), quality=92)
if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(int(sys.argv[3])) as pool:
        pool.map(rotate, sorted(pathlib.Path(sys.argv[1]).iterdir()), chunksize=1)
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=int, default=40)
    parser.add_argument("--no-baseline", action="store_true", help="only our time and memory")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        photos, ours, theirs, script = (Path(scratch, name) for name in ("in", "ours", "pillow", "baseline.py"))
        photos.mkdir()
        theirs.mkdir()
        script.write_text(PILLOW)
        save_tilted_photo(first := photos / "0.jpg")
        for number in range(1, arguments.photos):
            os.link(first, photos / f"{number}.jpg")
        cost = run_python("-m", "tilt_keras", "straighten", photos, "-o", ours, "--changed-only")
        if len(list(ours.iterdir())) != arguments.photos:
            raise SystemExit("Not every photo was turned, so the comparison would not be fair.")
        print(f"straighten: {cost.seconds:.1f} s on {usable_cores()} cores, largest process {cost.megabytes:.0f} MB")
        if not arguments.no_baseline:
            baseline = run_python(script, photos, theirs, usable_cores())
            print(f"Pillow:     {baseline.seconds:.1f} s, so straighten takes {cost.seconds / baseline.seconds:.2f} ×")


if __name__ == "__main__":
    main()
