"""Rendered streets and fields, so that training runs with no download."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from tilt_keras.core.cache import cache_folder
from tilt_keras.core.files import replacing

WHAT_THEY_ARE_FOR = (
    "No photos were named, so this uses built-in rendered scenes. They are good for checking that training and export "
    "work, and for timing them. A model trained on them will not straighten real photos: name a folder for that."
)
COUNTS = {"train": 400, "val": 50}
WIDTH, HEIGHT = 384, 288
EYE_HEIGHT = 1.7


def built_in_folder() -> Path:
    """A folder with train/ and val/, rendered on first use."""
    folder = cache_folder("scenes-v1")
    for side, (name, count) in enumerate(COUNTS.items()):
        for number in range(count):
            if not (file := folder / name / f"{number:03}.jpg").exists():
                with replacing(file) as partial:
                    render_scene(np.random.default_rng((side, number))).save(partial, quality=92)
    return folder


def render_scene(rng: np.random.Generator) -> Image.Image:
    """Sky, ground, houses and trees, through a camera with some pitch and no roll."""
    focal, pitch = WIDTH * rng.uniform(0.7, 1.4), np.radians(rng.uniform(-8, 12))

    def project(points: np.ndarray) -> np.ndarray:
        """Metres (right, up, ahead) to pixels, with four fractional bits."""
        right, up, ahead = (points - (0, EYE_HEIGHT, 0)).T
        depth = ahead * np.cos(pitch) + up * np.sin(pitch)
        down = ahead * np.sin(pitch) - up * np.cos(pitch)
        pixels = np.column_stack([right, down]) * focal / depth[:, None] + (WIDTH / 2, HEIGHT / 2)
        return np.round(pixels * 16).astype(np.int32)

    canvas = _sky_and_ground(HEIGHT / 2 + focal * np.tan(pitch), rng)
    for distance in np.sort(rng.uniform(12, 70, rng.integers(3, 14)))[::-1]:
        foot = np.array([rng.uniform(-0.6, 0.6) * distance, 0, distance])
        for corners, colour in (_house if rng.random() < 0.6 else _tree)(rng):
            cv2.fillConvexPoly(canvas, project(foot + corners), colour.tolist(), cv2.LINE_AA, shift=4)
    return Image.fromarray(canvas)


_Faces = list[tuple[np.ndarray, np.ndarray]]


def _sky_and_ground(horizon: float, rng: np.random.Generator) -> np.ndarray:
    rows = np.arange(HEIGHT)[:, None, None]
    sky = rng.uniform((70, 120, 180), (170, 190, 250)) + 60 * rows / HEIGHT
    ground = rng.uniform((50, 70, 30), (140, 140, 100))
    blotches = cv2.resize(rng.normal(0, 10, (18, 8)), (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC)[..., None]
    share_of_ground = np.clip(rows - horizon, 0, 1)
    return (sky + (ground - sky) * share_of_ground + blotches).clip(0, 255).astype(np.uint8)


def _house(rng: np.random.Generator) -> _Faces:
    width, storeys, heading = int(rng.integers(2, 5)) * 2, int(rng.integers(1, 6)), rng.uniform(-0.8, 0.8)
    along, up = np.array([np.cos(heading), 0, np.sin(heading)]), np.array([0, 1, 0])

    def face(*corners: tuple[float, float]) -> np.ndarray:
        return np.array([x * along + y * up for x, y in corners])

    top, glass = 3 * storeys, rng.uniform(20, 90, 3)
    faces = [(face((0, 0), (width, 0), (width, top), (0, top)), rng.uniform(110, 235, 3))]
    faces.append(
        (face((-0.4, top), (width + 0.4, top), (width / 2, top + rng.uniform(0.3, 3))), rng.uniform(60, 150, 3))
    )
    for x in np.arange(0.5, width, 2):
        faces += [(face((x, y), (x + 1, y), (x + 1, y + 1.4), (x, y + 1.4)), glass) for y in range(1, top, 3)]
    return faces


def _tree(rng: np.random.Generator) -> _Faces:
    height = rng.uniform(4, 10)
    trunk = np.array([(-0.2, 0, 0), (0.2, 0, 0), (0.2, 2, 0), (-0.2, 2, 0)])
    crown = np.array([(-height / 4, 1.5, 0), (height / 4, 1.5, 0), (0, height, 0)])
    return [(trunk, rng.uniform(40, 80, 3)), (crown, rng.uniform((10, 60, 10), (70, 130, 60)))]
