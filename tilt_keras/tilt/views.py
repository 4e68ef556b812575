"""The network's opinion of a photo, from one look or from several."""

import itertools
from typing import Protocol

import cv2
import numpy as np
from PIL import Image

from tilt_keras import angles
from tilt_keras.photos.reading import read_photo
from tilt_keras.tilt.surround import scene_mask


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


# Each is (quarter turns, mirrored). They cost no resampling.
VIEWS = tuple(itertools.product(range(4), (False, True)))
# End views look at the two ends of a 3:2 photo, and no farther out in a wider one.
LONGEST_SHAPE = 1.5
# Levelled views stop short of level on either side, so that a wrong first answer does not confirm itself.
OFF_LEVEL_DEG = 4
# Close views trade the surroundings for detail.
CLOSE_ZOOM = 1.4
CENTRE_WEIGHT, END_WEIGHT, CLOSE_WEIGHT = 0.25, 0.5, 0.25


class Network(Protocol):
    size: int

    def __call__(self, squares: np.ndarray) -> np.ndarray:
        """[count, size, size, 3] uint8 to [count, 360] probabilities."""


def one_view(network: Network, image: Image.Image) -> np.ndarray:
    """Log-probabilities from the centre square, as a phone gets them."""
    return angles.log_of(network(centre_square(image, network.size)[None])[0])


def centre_views(network: Network, image: Image.Image) -> np.ndarray:
    """Log-probabilities averaged over the centre square's quarter turns and their mirror images.

    The views see the same pixels, so they are averaged, not multiplied as independent evidence would be.
    """
    square = centre_square(image, network.size)
    looks = network(np.stack([np.rot90(square[:, ::-1] if mirrored else square, turns) for turns, mirrored in VIEWS]))
    return np.mean([angles.log_of(angles.undo_view(look, *view)) for look, view in zip(looks, VIEWS, strict=True)], 0)


def end_views(network: Network, image: Image.Image, rough_deg: float) -> np.ndarray:
    """Log-probabilities averaged over the squares at both ends of the photo, turned to about level.

    They show what the centre square leaves out, at the angles that the network has practised most.
    """
    small = read_photo(image, 2 * network.size)
    side = min(small.size)
    scene_sides = cv2.boundingRect(scene_mask(np.asarray(small)))[2:]  # without a letterbox
    width, height = np.clip(scene_sides, side, LONGEST_SHAPE * side).tolist()
    squares, views = [], []
    for end, mirrored in itertools.product((-1, 1), (False, True)):
        turn = -round(rough_deg) + OFF_LEVEL_DEG * end * (-1 if mirrored else 1)
        shift = (end * (width - side) / 2, end * (height - side) / 2)
        squares.append(centre_square(small, network.size, turn, shift))
        views.append((turn, mirrored))
    return _averaged(network, squares, views)


def close_views(network: Network, image: Image.Image, rough_deg: float) -> np.ndarray:
    """Log-probabilities averaged over the enlarged middle of the photo, turned to about level, and its mirror image."""
    side = max(1, round(min(image.size) / CLOSE_ZOOM))
    left, top = (image.width - side) // 2, (image.height - side) // 2
    middle = read_photo(image.crop((left, top, left + side, top + side)), 2 * network.size)
    views = [(-round(rough_deg) + OFF_LEVEL_DEG, False), (-round(rough_deg) - OFF_LEVEL_DEG, True)]
    return _averaged(network, [centre_square(middle, network.size, turn) for turn, _ in views], views)


def all_views(network: Network, image: Image.Image, log_prior: np.ndarray) -> np.ndarray:
    """A weighted mean of all three kinds' log-probabilities. The prior only aims those that are turned to level."""
    centre = centre_views(network, image)
    rough_deg = float(angles.decode(angles.from_logits(centre + log_prior))[0])
    ends, close = end_views(network, image, rough_deg), close_views(network, image, rough_deg)
    return CENTRE_WEIGHT * centre + END_WEIGHT * ends + CLOSE_WEIGHT * close


def _averaged(network: Network, squares: list[np.ndarray], views: list[tuple[int, bool]]) -> np.ndarray:
    """Each view is the turn in degrees that its square has had, and whether to mirror it."""
    shown = [square[:, ::-1] if mirrored else square for square, (_, mirrored) in zip(squares, views, strict=True)]
    looks = zip(network(np.stack(shown)), views, strict=True)
    undone = [np.roll(angles.undo_view(look, 0, mirrored), -turn) for look, (turn, mirrored) in looks]
    return np.mean(angles.log_of(np.array(undone)), 0)
