"""A model that reads the trace of a rotation, and not the scene, loses its score when that trace is wiped out."""

import io

from PIL import Image

SCALE = 0.75
QUALITY = 70
DESCRIPTION = f"resized to {SCALE:.0%} and saved as JPEG at quality {QUALITY}"


def resaved(picture: Image.Image) -> Image.Image:
    small = picture.resize([max(1, round(side * SCALE)) for side in picture.size], Image.Resampling.LANCZOS)
    small.save(file := io.BytesIO(), "JPEG", quality=QUALITY)
    return Image.open(file)
