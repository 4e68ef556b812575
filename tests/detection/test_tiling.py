"""With a network that finds white rectangles, but like a real one only from a certain size on."""

import cv2
import numpy as np
import pytest
from PIL import Image

from tilt_keras.detection.detections import Detections, ious
from tilt_keras.detection.detector import Canvas
from tilt_keras.detection.tiling import Magnifier, tiles_over

CANVAS = Canvas(256, 160, 256, 160)


class Network:
    """With `grain`, it also takes specks for animals, without being sure, once they are shown at their own size."""

    def __init__(self, grain=False):
        self.grain, self.passes = grain, 0

    def __call__(self, pixels):
        self.passes += 1
        stats = cv2.connectedComponentsWithStats((pixels[0, ..., 2] > 128).astype(np.uint8))[2][1:]
        lengths = stats[:, 2:4].max(axis=1)
        stats = stats[(lengths >= 12) | (self.grain & (lengths <= 2))]
        scores = np.where(stats[:, 2:4].max(axis=1) > 2, 0.9, np.resize([0.85, 0.6, 0.6], len(stats)))
        boxes = np.c_[stats[:, :2], stats[:, :2] + stats[:, 2:4]].astype(float)
        return {"boxes": boxes[None], "scores": scores[None], "classes": np.zeros((1, len(boxes)))}


def picture(size, boxes):
    image = Image.new("RGB", size)
    for box in boxes:
        image.paste("white", tuple(map(int, box)))
    return image


def scattered(random, size, cell, sides):
    """One box in each cell of a grid, so that none touch."""
    corners = np.mgrid[: size[0] - cell + 1 : cell, : size[1] - cell + 1 : cell].reshape(2, -1).T
    lengths = random.integers(*sides, corners.shape)
    corners = corners + random.integers(0, cell - lengths - 4)
    return np.c_[corners, corners + lengths]


def assert_each_found_once(found, boxes):
    assert len(found) == len(boxes)
    assert (ious(np.array(boxes, float), found.boxes).max(axis=1) > 0.7).all()


def test_tiles_cover_any_image_and_their_cores_share_it_out():
    random = np.random.default_rng(0)
    for _ in range(100):
        size, tile_size = tuple(random.integers(1, 900, 2).tolist()), random.uniform(60, 400, 2)
        tiles = tiles_over(size, tile_size)
        boxes, cores = np.array([(tile.box, tile.core) for tile in tiles]).swapaxes(0, 1)
        assert (boxes[:, 2:] - boxes[:, :2] <= tile_size + 2).all() and (boxes[:, 2:] <= size).all()
        for point in random.uniform(0, size, (20, 2)):
            (owner,) = np.flatnonzero(((cores[:, :2] <= point) & (point < cores[:, 2:])).all(axis=1))
            assert (boxes[owner, :2] <= point).all() and (point <= boxes[owner, 2:]).all()


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(("cell", "sides"), [(70, (20, 50)), (330, (60, 320))])
def test_animals_on_seams_are_found_once_and_whole_even_if_larger_than_a_tile(seed, cell, sides):
    random = np.random.default_rng(seed)
    size = tuple(random.integers(700, 1100, 2).tolist())
    boxes = scattered(random, size, cell, sides)
    found, _ = CANVAS.search(picture(size, boxes), Network(), zoom=size[1] / 160 * random.uniform(0.8, 1.2))
    assert_each_found_once(found, boxes)


def test_a_mosaic_is_tiled_by_default_and_keeps_a_large_animal_whole(tmp_path):
    boxes = [*scattered(np.random.default_rng(0), (1000, 1000), 125, (16, 40)), (1100, 200, 1500, 700)]
    picture((1600, 1000), boxes).save(tmp_path / "a.png")
    found, zoom = CANVAS.search(tmp_path / "a.png", Network())
    assert zoom > 3
    assert_each_found_once(found, boxes)
    assert len(CANVAS.search(tmp_path / "a.png", Network(), zoom=1)[0]) == 1


@pytest.mark.parametrize(("shrink", "rock_zooms"), [(12, 1), (26, 1), (26, 2)])
def test_rocks_that_look_like_animals_from_far_away_do_not_end_the_search_of_a_mosaic(shrink, rock_zooms):
    size, random = (256 * shrink, 160 * shrink), np.random.default_rng(0)
    rocks, animals = scattered(random, size, 50 * shrink, (300, 400)), scattered(random, size, 20 * shrink, (20, 40))

    class Survey(Magnifier):
        def at(self, zoom):
            boxes = rocks if zoom < 1.5**rock_zooms else animals[: round(len(animals) * (zoom / shrink) ** 2)]
            return Detections(boxes.astype(float), np.full(len(boxes), 0.9), np.zeros(len(boxes), int))

    assert_each_found_once(Survey(None, size, 1 / shrink, (256, 160), None).search()[0], animals)


def test_one_small_animal_in_an_empty_frame_is_found():
    found, _ = CANVAS.search(picture((800, 500), [box := (400, 300, 420, 320)]), Network())
    assert_each_found_once(found, [box])


@pytest.mark.parametrize("animals", [0, 1, 3])
def test_a_close_up_is_not_searched_down_to_its_grain(animals):
    boxes = [(100 + 500 * place, 300, 450 + 500 * place, 650) for place in range(animals)]
    specks = scattered(np.random.default_rng(0), (1600, 280), 40, (1, 2))
    found, zoom = CANVAS.search(picture((1600, 1000), [*boxes, *specks]), network := Network(grain=True))
    assert (len(found), zoom) == (animals, 1)
    assert network.passes == 1 or animals < 3


def test_a_frame_of_about_the_canvas_size_takes_one_pass():
    CANVAS.search(picture((280, 170), []), network := Network())
    assert network.passes == 1


@pytest.mark.parametrize("size", [(1, 1), (3000, 1), (2, 900)])
@pytest.mark.parametrize("zoom", [None, 1000])
def test_any_shape_can_be_searched(size, zoom):
    assert not len(CANVAS.search(picture(size, []), Network(), zoom)[0])
