"""Looks at a large image in overlapping tiles, at the zoom where the detector knows its animals."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image

from tilt_keras.detection.detections import Detections, areas_of, best_pairs, centres_of, ious, shared_areas
from tilt_keras.photos.reading import Photo, read_photo

OVERLAP_SHARE = 0.25
# A box that ends within this share of a tile's short side from an inner edge is taken to be cut by it.
CUT_SHARE = 0.015
SAME_ANIMAL_IOU = 0.4

# Canvas pixels for each of the image's. Enlarging a little finds more, and enlarging further finds only fragments.
FINEST_SCALE, FINEST_FORCED_SCALE = 1.25, 4
FOUND_SCORE, SURE_SCORE = 0.5, 0.8
# In canvas pixels. Of animals that have been shrunk too far, the largest are found, with a median of 15 to 35.
CLEAR_SIDE = 40
# The further an image is shrunk, the likelier a find is a rock. So it takes one more for each such factor.
SHRINK_PER_SURE_FIND = 4
# An image that is shrunk further, as from over 50 megapixels, is hardly a close-up, whatever its whole shows.
CAMERA_SHRINK = 20
# A look that finds less than this share of the last one's finds again is too close, or those were false.
WITNESS_IOU, WITNESS_SHARE, MANY_FINDS = 0.5, 0.4, 8
CROWD, FAINT_SHARE = 40, 0.08
# Of the finds in grain, up to 44% were sure, and of those in mosaics mostly over 60%.
SURE_SHARE = 0.55
# A closer look must add more sure finds per tile than empty floor does.
GAIN_PER_TILE = 0.05
# An animal longer than this share of a tile's short side is taken from the wider look, and its fragments are dropped.
LARGE_SHARE = 0.5
INSIDE_SHARE = 0.6

Look = Callable[[Photo], Detections]


@dataclass(frozen=True)
class Magnifier:
    """The looks at one photo. A zoom of 1 is the whole photo in one pass, and at 2 everything is twice as large.

    Attributes:
        size: The photo's width and height.
        scale: Canvas pixels for each of the photo's, at a zoom of 1.
        window: The width and height that one `look` takes in without shrinking.
    """

    photo: Photo
    size: tuple[int, int]
    scale: float
    window: tuple[int, int]
    look: Look

    def at(self, zoom: float) -> Detections:
        """Only one tile is in memory beside the photo, which is decoded no larger than this zoom needs."""
        if (scale := min(self.scale * zoom, FINEST_FORCED_SCALE)) <= self.scale:
            return self.look(self.photo)
        image = read_photo(self.photo, max(1, round(min(self.size) * scale)))
        growth = np.divide(self.size, image.size)
        found = in_tiles(image, tiles_over(image.size, np.divide(self.window, scale * growth)), self.look)
        return replace(found, boxes=(found.boxes * np.tile(growth, 2)).clip(0, np.tile(self.size, 2)))

    def search(self) -> tuple[Detections, float]:
        """About doubles the zoom while that shows more animals, and returns the last look that did, with its zoom.

        Nothing tells a close-up from a mosaic but the animals in it. An animal is found at two zooms in a row, and
        such a find is a witness. Sand and grain give false finds at some zoom too, but other ones at the next. In a
        photo that has misled it so, the search goes on, and believes only a look whose finds are mostly sure.
        """
        whole, deepest = self.at(1), FINEST_SCALE / self.scale
        steps = round(math.log2(deepest))
        best, best_zoom, wider = whole, 1.0, whole
        may_be_close, is_witnessed, was_misled = self.scale * CAMERA_SHRINK >= 1, False, False
        for zoom in np.geomspace(1, deepest, max(steps, 0) + 1)[1:].tolist():
            if (is_witnessed or (may_be_close and best is whole)) and self._is_clear(best, best_zoom):
                break
            closer = self.at(zoom)
            earlier = wider.above(FOUND_SCORE)
            witnesses = np.count_nonzero(_with_partner(earlier, closer.above(FOUND_SCORE), ious, WITNESS_IOU))
            is_lost = witnesses < WITNESS_SHARE * len(earlier)
            if is_witnessed and is_lost:
                break
            if not is_witnessed and ((is_lost and len(earlier) >= MANY_FINDS) or _is_from_nowhere(closer, wider)):
                best, best_zoom, was_misled = whole, 1.0, True
            wider = closer
            if was_misled and len(closer.above(SURE_SCORE)) < SURE_SHARE * len(closer.above(FOUND_SCORE)):
                continue
            is_witnessed |= bool(witnesses) and (may_be_close or best is not whole)
            if self._shows_more(closer, best, zoom):
                best, best_zoom = self._with_large_animals(closer, best, zoom), zoom
            elif is_witnessed:
                break
        return best, best_zoom

    def _is_clear(self, found: Detections, zoom: float) -> bool:
        """Several sure animals of a good size need no closer look."""
        sides = np.sqrt(areas_of(found.above(FOUND_SCORE).boxes)) * self.scale * zoom
        is_enough = len(found.above(SURE_SCORE)) >= max(2, 1 / (SHRINK_PER_SURE_FIND * self.scale))
        return is_enough and bool(np.median(sides) >= CLEAR_SIDE)

    def _shows_more(self, closer: Detections, wider: Detections, zoom: float) -> bool:
        """An urchin's spines look like urchins from nearby, so finds inside known animals are not new."""
        new = int(np.sum(~_inside(closer.above(SURE_SCORE), wider.above(FOUND_SCORE))))
        tiles = math.prod(self.size) * (self.scale * zoom) ** 2 / math.prod(self.window)
        return new >= max(2 if len(wider.above(SURE_SCORE)) else 1, GAIN_PER_TILE * tiles)

    def _with_large_animals(self, closer: Detections, wider: Detections, zoom: float) -> Detections:
        sure = wider.above(SURE_SCORE)
        lengths = (sure.boxes[:, 2:] - sure.boxes[:, :2]).max(axis=1) * self.scale * zoom
        large = sure.where(lengths > LARGE_SHARE * min(self.window))
        return Detections.joined([large, closer.where(~_inside(closer, large))])


def _is_from_nowhere(closer: Detections, wider: Detections) -> bool:
    """Of a crowd of real animals, some show at least faintly from twice as far."""
    sure = closer.above(SURE_SCORE)
    return len(sure) >= CROWD and _with_partner(sure, wider, ious, SAME_ANIMAL_IOU).mean() < FAINT_SHARE


def _inside(found: Detections, others: Detections) -> np.ndarray:
    def shares(boxes: np.ndarray, box: np.ndarray) -> np.ndarray:
        return shared_areas(boxes, box) / areas_of(boxes)[:, None]

    return _with_partner(found, others, shares, INSIDE_SHARE)


def _with_partner(
    found: Detections, others: Detections, fit: Callable[[np.ndarray, np.ndarray], np.ndarray], least: float
) -> np.ndarray:
    """Which finds fit another of their class. Only those with their centre in its columns are tried."""
    order = np.argsort(centres_of(found.boxes)[:, 0])
    has_partner, middles = np.zeros(len(found), bool), centres_of(found.boxes)[order, 0]
    for box, kind in zip(others.boxes, others.classes, strict=True):
        near = order[slice(*np.searchsorted(middles, box[::2]))]
        has_partner[near] |= (fit(found.boxes[near], box[None])[:, 0] >= least) & (found.classes[near] == kind)
    return has_partner


@dataclass(frozen=True)
class Tile:
    """All are left, top, right and bottom in the image's pixels.

    Attributes:
        core: Its share of the image. The cores of neighbours meet in the middle of their overlap.
        safe: Where a box is not cut. At the image's own edges it has no end.
    """

    place: tuple[int, int]
    box: np.ndarray
    core: np.ndarray
    safe: np.ndarray


def tiles_over(size: tuple[int, int], tile_size: np.ndarray) -> list[Tile]:
    overlap, margin = (share * min(tile_size) for share in (OVERLAP_SHARE, CUT_SHARE))

    def spans(side: int, length: float) -> Iterator[tuple[int, np.ndarray]]:
        count = 1 + max(0, math.ceil((side - length - 1) / (length - overlap)))
        starts = np.linspace(0, max(0, side - length), count).round()
        ends = np.append((starts[:-1] + length).round(), side)
        borders = np.r_[-np.inf, (starts[1:] + ends[:-1]) / 2, np.inf]
        lows = starts, borders[:-1], np.append(-np.inf, starts[1:] + margin)
        highs = ends, borders[1:], np.append(ends[:-1] - margin, np.inf)
        return enumerate(np.transpose([lows, highs]))  # each [box, core or safe; low or high]

    pairs = itertools.product(*map(spans, size, tile_size))
    return [Tile((column, row), *np.stack([x, y], axis=-1).reshape(3, 4)) for (column, x), (row, y) in pairs]


def in_tiles(image: Image.Image, tiles: list[Tile], look: Look) -> Detections:
    """Each animal once, with its whole box, however many tiles it lies in."""
    finds = []
    for tile in tiles:
        found = look(image.crop(tile.box.tolist()))
        finds.append(replace(found, boxes=found.boxes + np.tile(tile.box[:2], 2)))
    boxes, scores, classes = [], [], []
    for group in _same_animals(tiles, finds):
        parts = np.array([finds[number].boxes[index] for number, index in group])
        safe, cores = np.array([(tiles[number].safe, tiles[number].core) for number, _ in group]).swapaxes(0, 1)
        depths = _depths(parts, safe)
        number, index = max(group, key=lambda member: finds[member[0]].scores[member[1]])
        is_whole = depths.max() >= 0
        box = parts[depths.argmax()] if is_whole else np.r_[parts[:, :2].min(axis=0), parts[:, 2:].max(axis=0)]
        # A sliver in an overlap is part of something that the next tile saw better.
        if is_whole or (_depths(np.tile(centres_of(box), 2), cores) >= 0).any():
            boxes.append(box)
            scores.append(finds[number].scores[index])
            classes.append(finds[number].classes[index])
    return Detections.joined([Detections(np.reshape(boxes, (-1, 4)), np.array(scores), np.array(classes, np.int64))])


def _depths(boxes: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """How far each box lies inside its frame. Negative if it pokes out."""
    return ((boxes - frames) * [1, 1, -1, -1]).min(axis=-1)


def _same_animals(tiles: list[Tile], finds: list[Detections]) -> list[list[tuple[int, int]]]:
    """Groups of a tile's number and a find's index. Two finds are one if they agree where both tiles can see."""
    numbers = {tile.place: number for number, tile in enumerate(tiles)}
    groups = {(number, index): [(number, index)] for number, found in enumerate(finds) for index in range(len(found))}
    for (column, row), one in numbers.items():
        for other in filter(None, (numbers.get((column + x, row + y)) for x, y in ((0, 1), (1, -1), (1, 0), (1, 1)))):
            low, high = (
                np.maximum(tiles[one].box, tiles[other].box)[:2],
                np.minimum(tiles[one].box, tiles[other].box)[2:],
            )
            fits = ious(*(finds[number].boxes.clip(np.tile(low, 2), np.tile(high, 2)) for number in (one, other)))
            fits *= finds[one].classes[:, None] == finds[other].classes
            # Sure finds pair first, so that a faint second box on an animal does not take its partner.
            ranks = (fits >= SAME_ANIMAL_IOU) * (fits + np.minimum.outer(finds[one].scores, finds[other].scores))
            for first, second in best_pairs(ranks, SAME_ANIMAL_IOU):
                if (group := groups[one, first]) is not (joining := groups[other, second]):
                    group += joining
                    groups.update(dict.fromkeys(joining, group))
    return list({id(group): group for group in groups.values()}.values())
