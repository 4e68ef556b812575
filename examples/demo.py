"""`make demo`: straightens a few real photos with the shipped model, then trains briefly and exports."""

import subprocess
import sys
from pathlib import Path

import skimage.data
from PIL import Image, ImageDraw, ImageFont, ImageOps

from tilt_keras import straighten
from tilt_keras.core.files import free_name
from tilt_keras.photos.turning import turn_image

# Photos that scikit-image bundles, and the tilt that each is given.
TILTS = {"rocket": -5.0, "stereo_motorcycle": 8.0, "camera": 12.0, "astronaut": 90.0}
CELL, CAPTION, GAP = (300, 225), 26, 8
TRAINING_MINUTES = 1


def sample_photo(name: str) -> Image.Image:
    pixels = getattr(skimage.data, name)()
    return Image.fromarray(pixels[0] if isinstance(pixels, tuple) else pixels).convert("RGB")


def before_and_after(folder: Path) -> Image.Image:
    sheet = Image.new("RGB", (len(TILTS) * (CELL[0] + GAP) + GAP, 2 * (CELL[1] + CAPTION) + GAP), "white")
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(15)
    for column, (name, tilt_deg) in enumerate(TILTS.items()):
        tilted = turn_image(sample_photo(name), tilt_deg)
        tilted.save(file := folder / f"{name}.jpg", quality=92)
        result = straighten(file)
        assert isinstance(result.image, Image.Image)
        print(f"{file}: tilted by {tilt_deg:+g}°, measured {result.tilt_deg:+.1f}° ({result.reason})", flush=True)
        after = f"turned by {result.turned_deg:+.1f}°" if result.turned_deg else "left alone"
        for row, (picture, caption) in enumerate(((tilted, f"tilted by {tilt_deg:+g}°"), (result.image, after))):
            left, top = GAP + column * (CELL[0] + GAP), GAP + row * (CELL[1] + CAPTION)
            sheet.paste(ImageOps.pad(picture, CELL, color="white"), (left, top))
            draw.text((left + CELL[0] / 2, top + CELL[1] + 3), caption, "black", font, anchor="ma")
    return sheet


def tilt_keras(*arguments: object) -> None:
    print("\n$ tilt-keras", *arguments, flush=True)
    if status := subprocess.run([sys.executable, "-m", "tilt_keras", *map(str, arguments)]).returncode:
        sys.exit(status)


def main() -> None:
    folder = free_name(Path("demo", "try"))
    folder.mkdir(parents=True)
    before_and_after(folder).save(picture := folder / "before-and-after.jpg", quality=88)
    print(f"Wrote {picture}")
    tilt_keras("train", "--init", "shipped", "--minutes", TRAINING_MINUTES, "--run", folder / "run")
    tilt_keras("export", "--run", folder / "run", "--pictures", 512, "-o", folder / "export")
    print(f"\nDone. Look at {picture} and {folder / 'run' / 'curves.png'}.")


if __name__ == "__main__":
    main()
