"""Levelled 360° panoramas, in equirectangular form. Unlike a photo, a view of one has an exact roll and a real pitch.

The columns and JPEG blocks of such a picture follow the true verticals, and a network would learn to read them. So
training looks at a sphere: a smaller copy with its poles tipped over, and with blocks of its own.
"""

import re
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

FOLDER_NAME = "panoramas"
SPHERE_SUFFIX = ".sphere.jpg"
SPHERE_SIZE, SPHERE_QUALITY = (1440, 720), 80
KEPT_SPHERES = 128

FIELDS_DEG = (42.0, 80.0)
# Most photos are taken about level. The others look down at a table, or well up at a building.
STEEP_SHARE, STEEP_PITCHES_DEG, PITCH_SIGMA_DEG = 0.45, (-30.0, 45.0), 8.0
LARGEST_POSE_DEG = 0.1


def is_panorama(file: Path, image: Image.Image) -> bool:
    """By its GPano tags or its folder. It has to be a whole sphere, and one that states a pose is not levelled."""
    xmp = image.info.get("xmp", b"")
    poses = re.findall(rb"GPano:Pose(?:Roll|Pitch)Degrees(?:=[\"']|>)\s*(-?\d+\.?\d*)", xmp)
    is_named = FOLDER_NAME in map(str.lower, file.parts[:-1]) or re.search(rb"GPano:ProjectionType\W+equirect", xmp)
    is_whole = abs(image.width / image.height - 2) < 0.02
    return bool(is_named) and is_whole and all(abs(float(pose)) <= LARGEST_POSE_DEG for pose in poses)


def ends_meet(panorama: np.ndarray) -> bool:
    """A phone's sweep may have the shape of a sphere by chance, but it does not go all the way round."""
    columns = panorama[:, [-2, -1, 0, 1]].astype(np.float32)
    before, across, after = np.abs(np.diff(columns, axis=1)).mean(axis=(0, 2))
    return bool(across < 2 * (before + after) + 2)


def sphere_name(key: str, tip_deg: int) -> str:
    return f"{key}.{tip_deg}{SPHERE_SUFFIX}"


def tipped(panorama: np.ndarray, tip_deg: float) -> np.ndarray:
    width, height = SPHERE_SIZE
    longitude, latitude = np.meshgrid(
        *(
            ((np.arange(count, dtype=np.float32) + 0.5) / count - 0.5) * span
            for count, span in ((width, 2), (height, -1))
        )
    )
    longitude, latitude = np.pi * longitude, np.pi * latitude
    rays = np.stack([np.cos(latitude) * np.sin(longitude), np.sin(latitude), np.cos(latitude) * np.cos(longitude)])
    return _along(panorama, _rotation(-tip_deg, 1, 2), rays)


@lru_cache(KEPT_SPHERES)
def views_of(sphere_file: str) -> Callable[[float, int, np.random.Generator], np.ndarray]:
    """A function that draws a random square view with its content at a tilt. Half of them are mirrored."""
    with Image.open(sphere_file) as image:
        sphere, tip_deg = np.asarray(image), int(sphere_file.removesuffix(SPHERE_SUFFIX).rpartition(".")[2])

    def view(tilt_deg: float, size: int, rng: np.random.Generator) -> np.ndarray:
        pitch = rng.uniform(*STEEP_PITCHES_DEG) if rng.random() < STEEP_SHARE else rng.normal(0, PITCH_SIGMA_DEG)
        mirror = int(rng.choice((-1, 1)))
        camera = (rng.uniform(*FIELDS_DEG), rng.uniform(0, 360), pitch, mirror * tilt_deg)
        return np.ascontiguousarray(panorama_view(sphere, (size, size), *camera, tip_deg)[:, ::mirror])

    return view


def panorama_view(
    panorama: np.ndarray,
    size: tuple[int, int],
    field_deg: float,
    yaw_deg: float,
    pitch_deg: float,
    tilt_deg: float,
    tip_deg: float = 0.0,
) -> np.ndarray:
    """What a camera sees, with its content turned counter-clockwise by `tilt_deg`.

    `field_deg` spans the long side, and a positive pitch looks up. `tip_deg` is how far the panorama was `tipped`.
    """
    right, down = np.meshgrid(*(np.arange(side, dtype=np.float32) - (side - 1) / 2 for side in size))
    ahead = np.full_like(right, max(size) / 2 / np.tan(np.radians(field_deg) / 2))
    camera = _rotation(yaw_deg, 2, 0) @ _rotation(pitch_deg, 2, 1) @ _rotation(-tilt_deg, 0, 1)
    return _along(panorama, _rotation(tip_deg, 1, 2) @ camera, np.stack([right, -down, ahead]))


def _along(panorama: np.ndarray, rotation: np.ndarray, rays: np.ndarray) -> np.ndarray:
    """The colours that [3, rows, columns] rays meet after the rotation. The axes are right, up and ahead."""
    right, up, ahead = np.einsum("ij,jkl->ikl", rotation, rays)
    height, width = panorama.shape[:2]
    across = (np.arctan2(right, ahead) / (2 * np.pi) + 0.5) * width - 0.5
    down = (0.5 - np.arctan2(up, np.sqrt(right * right + ahead * ahead)) / np.pi) * height - 0.5
    return cv2.remap(panorama, across, down.clip(0, height - 1), cv2.INTER_CUBIC, borderMode=cv2.BORDER_WRAP)


def _rotation(angle_deg: float, from_axis: int, to_axis: int) -> np.ndarray:
    matrix, cos, sin = np.eye(3, dtype=np.float32), np.cos(np.radians(angle_deg)), np.sin(np.radians(angle_deg))
    matrix[np.ix_((from_axis, to_axis), (from_axis, to_axis))] = [[cos, -sin], [sin, cos]]
    return matrix
