"""Views of a levelled 360° panorama. Unlike a photo, they have an exact roll and a real pitch."""

import cmath
import math

import cv2
import numpy as np


def panorama_view(
    panorama: np.ndarray, size: tuple[int, int], field_deg: float, yaw_deg: float, pitch_deg: float, tilt_deg: float
) -> np.ndarray:
    """What a camera sees of an equirectangular picture, with its content turned counter-clockwise by `tilt_deg`.

    `field_deg` spans the long side, and a positive pitch looks up.
    """
    width, height = size
    field, yaw, pitch, tilt = np.radians([field_deg, yaw_deg, pitch_deg, tilt_deg]).tolist()
    rows, columns = np.mgrid[:height, :width].astype(np.float32)
    level = (columns - (width - 1) / 2 + 1j * ((height - 1) / 2 - rows)) * cmath.exp(-1j * tilt)
    focal = max(size) / 2 / math.tan(field / 2)
    ray = (focal + 1j * level.imag) * cmath.exp(1j * pitch)  # ahead, and up
    longitude = np.arctan2(level.real, ray.real) + yaw
    latitude = np.arctan2(ray.imag, np.hypot(level.real, ray.real))
    across = longitude / math.tau % 1 * panorama.shape[1] - 0.5
    down = (0.5 - latitude / math.pi) * panorama.shape[0] - 0.5
    return cv2.remap(panorama, across, down.clip(0, len(panorama) - 1), cv2.INTER_CUBIC, borderMode=cv2.BORDER_WRAP)
