"""What happens to the photos that users bring: JPEG saves, blur, noise, poor light, wide lenses, empty corners."""

from functools import lru_cache

import cv2
import numpy as np

LEVELS = np.linspace(0, 1, 256, dtype=np.float32)[:, None]
BARREL_STRENGTHS = (0.05, 0.1, 0.18)


def before_shrinking(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Changes that follow the turn, and so lie on the turned picture's own pixel grid."""
    if rng.random() < 0.05:
        pixels = cv2.remap(pixels, *_barrel_maps(len(pixels), rng.choice(BARREL_STRENGTHS)), cv2.INTER_LINEAR)
    if rng.random() < 0.05:
        pixels = _empty_corners(pixels, rng)
    return pixels


def after_shrinking(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    if rng.random() < 0.08:
        pixels = cv2.GaussianBlur(pixels, (0, 0), rng.uniform(0.4, 1.4))
    if rng.random() < 0.07:
        pixels = cv2.cvtColor(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    if rng.random() < 0.7:
        pixels = _relight(pixels, rng)
    if rng.random() < 0.1:
        noise = rng.standard_normal(pixels.shape, np.float32) * rng.uniform(2, 10)
        pixels = (pixels + noise).clip(0, 255).astype(np.uint8)
    return pixels


def saved_as_jpeg(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    quality = (cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(50, 96)))
    _, jpeg = cv2.imencode(".jpg", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR), quality)
    return np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR_RGB))


@lru_cache(len(BARREL_STRENGTHS))
def _barrel_maps(size: int, strength: float) -> tuple[np.ndarray, np.ndarray]:
    """For `cv2.remap`: a wide lens, which swells the middle and leaves the disc's rim where it is."""
    middle = (size - 1) / 2
    offsets = np.mgrid[:size, :size] - middle
    rows, columns = middle + offsets * (1 + strength * np.square(offsets / middle).sum(axis=0)) / (1 + strength)
    return columns.astype(np.float32), rows.astype(np.float32)


def _relight(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    exposure = rng.uniform(0.25, 0.7) if rng.random() < 0.08 else rng.uniform(0.8, 1.2)
    haze = rng.uniform(0, 0.3) if rng.random() < 0.15 else 0.0
    curve = haze + (1 - haze) * LEVELS ** np.exp(rng.normal(0, 0.2))
    table = 255 * curve * exposure * np.exp(rng.normal(0, 0.05, size=3))
    return cv2.LUT(pixels, table.clip(0, 255).astype(np.uint8)[:, None])


def _empty_corners(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Fills what lies outside a frame, as another tool's rotation does. The frame's angle is unrelated to the tilt."""
    size = len(pixels)
    frame = ((size / 2, size / 2), (size * rng.uniform(0.75, 1.3), size * rng.uniform(0.6, 1)), rng.uniform(0, 180))
    inside = np.zeros((size, size), np.uint8)
    cv2.fillConvexPoly(inside, cv2.boxPoints(frame).round().astype(np.int32), 1)
    return cv2.copyTo(pixels, inside, np.full_like(pixels, rng.choice((0, 255))))
