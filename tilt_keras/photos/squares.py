"""The square that the network sees."""

import numpy as np
from PIL import Image


def centre_square(
    image: Image.Image, size: int, turn_deg: float = 0.0, shift: tuple[float, float] = (0, 0)
) -> np.ndarray:
    """[size, size, 3] uint8: the largest centred square, turned counter-clockwise and then shrunk.

    A turn leaves the corners empty. They lie outside the disc that the network looks at. `shift` moves the square
    right and down, in pixels.
    """
    side = min(image.size)
    left, top = (image.width - side) / 2 + shift[0], (image.height - side) / 2 + shift[1]
    box = (left, top, left + side, top + side)
    if not turn_deg:
        return np.asarray(image.resize((size, size), Image.Resampling.BILINEAR, box))
    # Turning at a larger size, and shrinking afterwards, leaves no trace of the angle in the resampling.
    large = image.resize((max(side, 2 * size),) * 2, Image.Resampling.BICUBIC, box)
    return centre_square(large.rotate(turn_deg, Image.Resampling.BICUBIC), size)
