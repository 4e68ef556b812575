"""Drawn sea floors with urchins, starfish and shells, to try training with no data at hand."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image

from tilt_keras.core.cache import cache_folder
from tilt_keras.core.files import replacing, write_json

WIDTH, HEIGHT = 320, 192
SCENES = {"val": 40, "train": 240}
# Each is a colour, the number of its arms, and how deep the notches between them are.
ANIMALS = {"urchin": ((35, 25, 45), 18, 0.45), "starfish": ((225, 120, 60), 5, 0.6), "shell": ((225, 215, 195), 9, 0.1)}


def scenes_folder() -> Path:
    """A data set in COCO's format, drawn on first use."""
    folder = cache_folder("sea-floors-v1")
    for seed, (split, count) in enumerate(SCENES.items()):
        if not (folder / f"{split}.json").exists():
            _write_split(folder, split, count, np.random.default_rng(seed))
    return folder


def draw_scene(rng: np.random.Generator) -> tuple[np.ndarray, list[tuple[int, list[int]]]]:
    """RGB pixels, and each animal's class with its left, top, width and height."""
    blotches = sum(cv2.resize(rng.normal(0, 12, (rows, 2 * rows)), (WIDTH, HEIGHT)) for rows in (3, 12, 48))
    pixels = np.clip(np.array([150, 140, 110]) + np.asarray(blotches)[..., None], 0, 255).astype(np.uint8)
    animals = []
    for cell in rng.permutation(15)[: rng.integers(7)]:
        kind = int(rng.integers(len(ANIMALS)))
        colour, arms, depth = list(ANIMALS.values())[kind]
        angles = np.linspace(0, 2 * np.pi, 2 * arms, endpoint=False) + rng.uniform(0, np.pi)
        radii = rng.uniform(10, 26) * (1 - depth * (np.arange(2 * arms) % 2))
        centre = 64 * np.array([cell % 5, cell // 5]) + rng.uniform(26, 38, 2)
        outline = (centre + radii[:, None] * np.stack([np.cos(angles), np.sin(angles)], axis=1)).astype(np.int32)
        cv2.fillPoly(pixels, [outline], (np.array(colour) * rng.uniform(0.8, 1.1)).tolist(), cv2.LINE_AA)
        animals.append((kind, list(cv2.boundingRect(outline))))
    murk, water = rng.uniform(0.2, 0.55), rng.uniform((10, 100, 90), (50, 160, 170))
    return cv2.GaussianBlur(((1 - murk) * pixels + murk * water).astype(np.uint8), (0, 0), 0.8), animals


def _write_split(folder: Path, split: str, count: int, rng: np.random.Generator) -> None:
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for number in range(count):
        pixels, animals = draw_scene(rng)
        images.append({"id": number, "file_name": f"{split}-{number:03}.jpg", "width": WIDTH, "height": HEIGHT})
        with replacing(folder / split / images[-1]["file_name"]) as partial:
            Image.fromarray(pixels).save(partial, quality=90)
        for kind, box in animals:
            annotations.append({"id": len(annotations) + 1, "image_id": number, "category_id": kind, "bbox": box})
    categories = [{"id": kind, "name": name} for kind, name in enumerate(ANIMALS)]
    write_json(folder / f"{split}.json", {"images": images, "annotations": annotations, "categories": categories})
