"""Moving pixels, tile by tile: no full-size copy is made, and no side is too long for OpenCV."""

from collections.abc import Iterator

import cv2
import numpy as np
from PIL import Image

from tilt_keras.photos.geometry import Levelling, levelling, oriented
from tilt_keras.photos.reading import UPRIGHT_BY_ORIENTATION, PhotoError, stated_orientation

Box = tuple[int, int, int, int]

TILE = 512
# Bicubic interpolation reads two pixels to each side.
REACH = 3
BLACK_BY_MODE = {"CMYK": (0, 0, 0, 255), "YCbCr": (0, 128, 128), "LAB": (0, 128, 128)}
ZERO = (0, 0, 0, 0)
PALETTE_KEYS = ("transparency", "background")


def image_levelling(image: Image.Image, turn_deg: float, keep_frame: bool) -> Levelling:
    """The map from the decoded pixels to the turned picture, with the EXIF orientation folded in."""
    # Loading comes first: Pillow applies a TIFF's orientation as it loads, and then drops the tag.
    image.load()
    if 0 in image.size:
        raise PhotoError("the picture has no pixels")
    return levelling(*image.size, turn_deg, keep_frame, stated_orientation(image))


def warp_image(image: Image.Image, turn: Levelling) -> Image.Image:
    """Applies the map to the pixels as they are. Empty corners are transparent where there is alpha, or else black."""
    if orientation := _exact_orientation(turn):
        return image.copy() if orientation == 1 else image.transpose(UPRIGHT_BY_ORIENTATION[orientation])
    mode = _blendable_mode(image)
    turned = Image.new(mode, turn.size, None)
    turned.info = {key: value for key, value in image.info.items() if key not in PALETTE_KEYS}
    black = BLACK_BY_MODE.get(mode, ZERO) if _has_empty_corners(turn) else None
    # Pillow holds RGB in four bytes, so this layout is copied in and out without repacking.
    layout = "RGBX" if mode == "RGB" else mode
    for target, source, inverse in _tiles(turn):
        patch = image.crop(source)
        size = (target[2] - target[0], target[3] - target[1])
        pixels = _unpack(patch if patch.mode == mode else patch.convert(mode))
        pixels = _warp_tile(pixels, inverse, size, black, has_alpha=mode in ("LA", "RGBA"))
        turned.paste(_pack(pixels, mode, layout), target)
    return turned


def warp_array(
    pixels: np.ndarray, turn: Levelling, has_alpha: bool = False, black: tuple[int, ...] = ZERO
) -> np.ndarray:
    """Applies the map to [height, width] or [height, width, channels]. Empty corners get `black`."""
    if orientation := _exact_orientation(turn):
        return oriented(pixels, orientation).copy()
    turned = np.empty((turn.height, turn.width, *pixels.shape[2:]), pixels.dtype)
    fill = black if _has_empty_corners(turn) else None
    for (left, top, right, bottom), source, inverse in _tiles(turn):
        patch = pixels[source[1] : source[3], source[0] : source[2]]
        turned[top:bottom, left:right] = _warp_tile(patch, inverse, (right - left, bottom - top), fill, has_alpha)
    if pixels.dtype.kind == "f":
        # Floats have no ceiling of their own to stop the overshoot at sharp edges.
        darkest = np.nanmin(pixels)
        turned.clip(min(darkest, 0) if fill else darkest, np.nanmax(pixels), out=turned)
    return turned


def _exact_orientation(turn: Levelling) -> int | None:
    return turn.orientation if sorted(turn.size) == sorted(turn.source_size) else None


def _has_empty_corners(turn: Levelling) -> bool:
    right, bottom = turn.width - 0.5, turn.height - 0.5
    corners = turn.inverse() @ [[0.5, right, 0.5, right], [0.5, 0.5, bottom, bottom], [1, 1, 1, 1]]
    return bool((corners < 0).any() or (turn.source_size < corners.T).any())


def _tiles(turn: Levelling) -> Iterator[tuple[Box, Box, np.ndarray]]:
    """Each tile of the output, the part of the source that it reads, and the map from its pixel indices to those."""
    inverse = turn.inverse()
    linear = inverse[:, :2]
    for top in range(0, turn.height, TILE):
        for left in range(0, turn.width, TILE):
            right, bottom = min(left + TILE, turn.width), min(top + TILE, turn.height)
            corners = inverse @ [[left, right, left, right], [top, top, bottom, bottom], [1, 1, 1, 1]]
            low = np.floor(corners.min(axis=1) - REACH).clip(0, np.subtract(turn.source_size, 1)).astype(int)
            high = np.ceil(corners.max(axis=1) + REACH).clip(low + 1, turn.source_size).astype(int)
            shift = inverse @ (left + 0.5, top + 0.5, 1) - 0.5 - low
            yield (left, top, right, bottom), (low[0], low[1], high[0], high[1]), np.column_stack([linear, shift])


def _warp_tile(
    patch: np.ndarray, inverse: np.ndarray, size: tuple[int, int], fill: tuple[int, ...] | None, has_alpha: bool
) -> np.ndarray:
    def warp(values: np.ndarray) -> np.ndarray:
        border = cv2.BORDER_REPLICATE if fill is None else cv2.BORDER_CONSTANT
        flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(values, inverse, size, flags=flags, borderMode=border, borderValue=fill or ZERO)

    shape = (size[1], size[0], *patch.shape[2:])
    # Colour is weighted by alpha, or what hides under transparent pixels would bleed into the edges.
    is_weighted = has_alpha and (fill is not None or patch[..., -1].min() < patch[..., -1].max())
    fits_opencv = patch.shape[2:] <= (4,)
    if patch.dtype in (np.uint8, np.uint16, np.float32) and fits_opencv and not is_weighted:
        return warp(patch).reshape(shape)
    values: np.ndarray = patch.astype(np.float32 if patch.itemsize <= 2 else np.float64)
    if is_weighted:
        values[..., :-1] *= values[..., -1:]
    values = warp(values).reshape(shape) if fits_opencv else np.dstack([warp(one) for one in values.transpose(2, 0, 1)])
    if is_weighted:
        alpha = values[..., -1:]
        values[..., :-1] = np.divide(values[..., :-1], alpha, out=np.zeros_like(values[..., :-1]), where=alpha > 0)
    if patch.dtype.kind == "b":
        return values >= 0.5
    if patch.dtype.kind in "iu":
        values = values.round().clip(np.iinfo(patch.dtype).min, np.iinfo(patch.dtype).max)
    return values.astype(patch.dtype)


def _blendable_mode(image: Image.Image) -> str:
    if image.has_transparency_data and image.mode not in ("La", "RGBa") and not image.mode.startswith("I"):
        return "LA" if image.mode in ("1", "L", "LA") else "RGBA"
    return "RGB" if image.mode in ("P", "HSV") else image.mode


def _unpack(patch: Image.Image) -> np.ndarray:
    if patch.mode == "RGB":
        return np.frombuffer(patch.tobytes("raw", "RGBX"), np.uint8).reshape(patch.height, patch.width, 4)
    # As an array, LAB has signed a and b in unsigned bytes, which would blend across the wrap.
    return np.dstack([np.asarray(band) for band in patch.split()]) if patch.mode == "LAB" else np.asarray(patch)


def _pack(pixels: np.ndarray, mode: str, layout: str) -> Image.Image:
    if mode == "1":
        return Image.fromarray(pixels)
    if mode == "LAB":
        return Image.merge(mode, [Image.fromarray(pixels[..., band]) for band in range(3)])
    return Image.frombytes(mode, (pixels.shape[1], pixels.shape[0]), pixels, "raw", layout)
