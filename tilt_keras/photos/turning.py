"""Turning a picture that is already in memory."""

from typing import Any

import numpy as np
from PIL import Image

from tilt_keras.photos.geometry import Levelling, levelling
from tilt_keras.photos.reading import PhotoError
from tilt_keras.photos.warping import image_levelling, warp_array, warp_image
from tilt_keras.photos.writing.exif import turned_exif
from tilt_keras.photos.writing.xmp import turned_xmp

# These describe how the source file was laid out, and pillow-heif would act on them when saving.
LAYOUT_KEYS = ("original_orientation", "thumbnails", "depth_images", "aux", "tiling", "mp", "mpoffset")
RAW_EXIF_KEY = "Raw profile type exif"


def turn_image(image: Image.Image, turn_deg: float, keep_frame: bool = False) -> Image.Image:
    """The picture as a viewer shows it, turned counter-clockwise.

    Blending makes new colours, so a palette or a transparent colour becomes RGB(A) unless the turn is a quarter turn.
    """
    turn = image_levelling(image, turn_deg, keep_frame)
    turned = warp_image(image, turn)
    turned.info = _turned_info(turned.info, turn)
    return turned


def turn_array(pixels: np.ndarray, turn_deg: float, keep_frame: bool = False) -> np.ndarray:
    """Turns [height, width] or [height, width, channels] counter-clockwise. The last of 2 or 4 channels is alpha."""
    if pixels.ndim not in (2, 3) or pixels.size == 0 or pixels.dtype.kind not in "biuf":
        raise PhotoError(f"an array must hold [height, width] or [height, width, channels] numbers, not {pixels.shape}")
    turn = levelling(pixels.shape[1], pixels.shape[0], turn_deg, keep_frame)
    return warp_array(pixels, turn, has_alpha=pixels.shape[2:] in ((2,), (4,)))


def _turned_info(source: dict[Any, Any], turn: Levelling) -> dict[Any, Any]:
    info = {key: value for key, value in source.items() if key not in LAYOUT_KEYS}
    if raw_exif := info.pop(RAW_EXIF_KEY, None):
        info.setdefault("exif", bytes.fromhex("".join(raw_exif.split()[2:])))
    if info.get("exif"):
        info["exif"] = turned_exif(info["exif"], turn, [])
    for key in ("xmp", "XML:com.adobe.xmp"):
        if isinstance(packet := info.get(key), str):
            info[key] = turned_xmp(packet.encode(), turn, []).decode()
        elif isinstance(packet, bytes):
            info[key] = turned_xmp(packet, turn, [])
    if "dpi" in info and turn.swaps_axes:
        info["dpi"] = info["dpi"][::-1]
    return info
