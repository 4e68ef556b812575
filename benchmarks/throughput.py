"""`tilt-keras straighten` on 12 MP photos that all need turning, against Pillow's open, rotate and save on as many
processes, and its dry run against decoding alone. All are whole commands, start-up included."""

import argparse
import shutil
import tempfile
from pathlib import Path

from benchmarks.processes import Cost, print_costs, run_python, tilted_photo
from tilt_keras.core.workers import usable_cores

PILLOW = """
import multiprocessing, pathlib, sys
from PIL import Image
def work(file):
    if file.suffix == ".heic":
        import pillow_heif
        pillow_heif.register_heif_opener()
    image = Image.open(file)
    image.load()
    for output in sys.argv[3:]:
        image.rotate(-5, Image.Resampling.BICUBIC).save(pathlib.Path(output, file.name), quality=92)
if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(int(sys.argv[1])) as pool:
        pool.map(work, sorted(pathlib.Path(sys.argv[2]).iterdir()), chunksize=1)
"""
# Each comparison's kind of photo, and whether the photos are turned.
COMPARISONS = {"turn": (".jpg", True), "dry-jpeg": (".jpg", False), "dry-heic": (".heic", False)}


def costs(comparison: str, count: int, has_baseline: bool) -> dict[str, Cost]:
    suffix, turns = COMPARISONS[comparison]
    with tempfile.TemporaryDirectory() as scratch:
        photos, ours, theirs, script = (Path(scratch, name) for name in ("in", "ours", "pillow", "baseline.py"))
        photos.mkdir()
        theirs.mkdir()
        script.write_text(PILLOW)
        for number in range(count):
            shutil.copy(tilted_photo(suffix), photos / f"{number}{suffix}")
        found = {}
        if has_baseline:
            name = "Pillow, open, rotate, save" if turns else f"Pillow, decode {suffix}"
            found[name] = run_python(script, usable_cores(), photos, *[theirs] * turns)
        flags = ("-o", ours, "--changed-only") if turns else ("--dry-run",)
        found["straighten" if turns else "straighten --dry-run"] = run_python(
            "-m", "tilt_keras", "straighten", photos, *flags
        )
        if turns and len(list(ours.glob(f"*{suffix}"))) != count:
            raise SystemExit("Not every photo was turned, so the comparison would not be fair.")
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=int, default=40)
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--only", choices=COMPARISONS)
    parser.add_argument("--no-baseline", action="store_true", help="only our time and memory")
    arguments = parser.parse_args()
    print(f"{arguments.photos} photos on {usable_cores()} cores")
    for comparison in [arguments.only] if arguments.only else COMPARISONS:
        costs(comparison, 4, not arguments.no_baseline)  # compiles the modules, those of workers too
        rounds = [costs(comparison, arguments.photos, not arguments.no_baseline) for _ in range(arguments.rounds)]
        print_costs(list(rounds[0]), rounds)


if __name__ == "__main__":
    main()
