"""Follows animals from look to look, so that each is counted once.

Animals on the floor hardly move, and the camera does. So boxes are carried by the whole picture's motion, and then
matched with finds: the sure ones first, as in ByteTrack (Zhang et al., 2022). The maintained trackers do not fit this
install: `trackers` needs the OpenCV that clashes with the headless one, and `norfair` needs NumPy 1.
"""

from collections import deque
from dataclasses import dataclass, field

import cv2
import numpy as np
from PIL import Image

from tilt_keras.detection.detecting.drawing import cut_out
from tilt_keras.detection.detections import Detections, areas_of, best_pairs, centres_of, ious, shared_areas

STILL = np.eye(2, 3)
MOST_CORNERS, FEWEST_CORNERS = 150, 8
# Boxes are compared at this many times their size, so that an animal may have crawled or swum off its old box.
REACH = 2
LEAST_FIT = 0.25
# A new find that shares this much of the smaller box with a followed animal is a second box on it.
SECOND_BOX_SHARE = 0.7
# An animal counts once its mean score over so many looks in a row is high enough. A flicker does not.
LOOKS_TO_COUNT = 4
# How long an animal that is not found stays known, before and after it counts.
PATIENCE_S, MEMORY_S = 1, 5
EDGE_PIXELS = 3


def camera_motion(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """[2, 3]: the shift, turn and zoom that take most of one grey picture to the next. `STILL` if none does."""
    corners = cv2.goodFeaturesToTrack(before, MOST_CORNERS, qualityLevel=0.005, minDistance=10)
    if corners is None:
        return STILL
    moved, is_found, _ = cv2.calcOpticalFlowPyrLK(before, after, corners, corners.copy(), winSize=(15, 15))
    if is_found.sum() < FEWEST_CORNERS:
        return STILL
    motion, agree = cv2.estimateAffinePartial2D(corners[is_found == 1], moved[is_found == 1], ransacReprojThreshold=1)
    return motion if motion is not None and agree.sum() >= FEWEST_CORNERS else STILL


@dataclass
class Animal:
    """
    Attributes:
        box: Where it should be now, which may be outside the frame.
        votes: [classes] the sum of its finds' scores.
        scores: Of the latest looks, with 0 for a miss.
        number: From 1, once it counts.
        best_s: When its picture was taken: at its `best_score`, and clear of the frame's edge if it ever was.
    """

    box: np.ndarray
    votes: np.ndarray
    first_s: float
    last_s: float = 0.0
    scores: deque[float] = field(default_factory=lambda: deque(maxlen=LOOKS_TO_COUNT))
    number: int = 0
    best_s: float = 0.0
    best_score: float = 0.0
    _rank: tuple[bool, float] = (False, 0.0)
    _picture: tuple[Image.Image, np.ndarray] = field(init=False)

    @property
    def kind(self) -> int:
        return int(self.votes.argmax())

    def portrait(self) -> tuple[Image.Image, Detections]:
        """Its best picture with some of its surroundings, and its box in that."""
        picture, box = self._picture
        return picture, Detections(box[None], np.array([self.best_score]), np.array([self.kind]))

    def seen(self, time_s: float, image: Image.Image, box: np.ndarray, score: float, kind: int) -> None:
        self.box, self.last_s = box, time_s
        self.votes[kind] += score
        is_whole = bool(min(*box[:2], *(image.size - box[2:])) > EDGE_PIXELS)
        if (is_whole, score) > self._rank:
            self._rank, self.best_s, self.best_score = (is_whole, score), time_s, score
            self._picture = cut_out(image, box)


class Tracker:
    """Only the animals of the last few seconds are in memory. `min_score` is the lowest that counts."""

    def __init__(self, classes: int, min_score: float) -> None:
        self._classes, self._min_score = classes, min_score
        self._animals: list[Animal] = []
        self._counted = 0

    def move(self, motion: np.ndarray) -> None:
        growth = np.hypot(*motion[0, :2])
        for animal in self._animals:
            centre = centres_of(animal.box)
            animal.box = _grown(animal.box, growth) + np.tile(motion @ [*centre, 1] - centre, 2)

    def look(self, time_s: float, image: Image.Image, found: Detections, weight: int = 1) -> list[Animal]:
        """Returns the counted animals that are now gone. In a time-lapse, a look has the `weight` of several."""
        frame = np.tile(image.size, 2)
        expected = np.reshape([animal.box for animal in self._animals], (-1, 4)).clip(0, frame)
        fits = ious(_grown(expected, REACH), _grown(found.boxes, REACH))
        ranks = (fits >= LEAST_FIT) * (fits + (found.scores >= self._min_score))
        matches = dict(best_pairs(ranks, LEAST_FIT))
        taken = found.boxes[list(matches.values())]
        for index in np.flatnonzero(found.scores >= self._min_score).tolist():
            box = found.boxes[index]
            if not (shared_areas(box[None], taken) >= SECOND_BOX_SHARE * areas_of(taken).clip(0, areas_of(box))).any():
                matches[len(self._animals)], taken = index, np.r_[taken, box[None]]
                self._animals.append(Animal(box, np.zeros(self._classes), time_s))
        for place, animal in enumerate(self._animals):
            score = float(found.scores[matches[place]]) if place in matches else 0.0
            if place in matches:
                animal.seen(time_s, image, found.boxes[matches[place]], score, found.classes[matches[place]])
            animal.scores.extend([score] * min(weight, LOOKS_TO_COUNT))
            if len(animal.scores) == LOOKS_TO_COUNT:
                self._count(animal)
        is_gone = [time_s - animal.last_s > (MEMORY_S if animal.number else PATIENCE_S) for animal in self._animals]
        gone = [animal for animal, left in zip(self._animals, is_gone, strict=True) if left and animal.number]
        self._animals = [animal for animal, left in zip(self._animals, is_gone, strict=True) if not left]
        return gone

    def finish(self) -> list[Animal]:
        """The counted animals that were not gone yet, with those that the video's end left too few looks."""
        for animal in self._animals:
            self._count(animal)
        return [animal for animal in self._animals if animal.number]

    def in_view(self) -> tuple[Detections, list[str]]:
        """The finds of the last look where they are now, and for each its number, or "" if it does not count yet."""
        shown = [one for one in self._animals if one.scores[-1] >= self._min_score and one.scores[-1] > 0]
        boxes = np.reshape([one.box for one in shown], (-1, 4))
        scores, classes = np.array([one.scores[-1] for one in shown]), np.array([one.kind for one in shown], int)
        return Detections(boxes, scores, classes), [f"#{one.number}" if one.number else "" for one in shown]

    def _count(self, animal: Animal) -> None:
        if not animal.number and np.mean(animal.scores) >= self._min_score:
            self._counted += 1
            animal.number = self._counted


def _grown(boxes: np.ndarray, factor: float) -> np.ndarray:
    centres = np.tile(centres_of(boxes), 2)
    return centres + (boxes - centres) * factor
