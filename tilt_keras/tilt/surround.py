"""The plain black or white around a picture: a scanner's border, a letterbox, or corners that a rotation left.

Its long straight edges say how the frame lies, not how the scene does, so geometry must not see them.
"""

import cv2
import numpy as np

BLACK, WHITE = 10, 250
MARGIN_PIXELS = 4
# A blown-out sky is plain white too. What gives a surround away is that it holds all four corners.
CORNERS = ([0, 0, -1, -1], [0, -1, 0, -1])


def scene_mask(pixels: np.ndarray) -> np.ndarray:
    """[height, width] uint8: 1 for the scene, 0 for the surround and a margin inside it."""
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    surround = np.zeros(grey.shape, np.uint8)
    for plain in (grey <= BLACK, grey >= WHITE):
        if plain[CORNERS].all():
            _, regions = cv2.connectedComponents(plain.astype(np.uint8), connectivity=4)
            surround |= np.isin(regions, regions[CORNERS])
    return 1 - cv2.dilate(surround, np.ones((2 * MARGIN_PIXELS + 1,) * 2, np.uint8))
