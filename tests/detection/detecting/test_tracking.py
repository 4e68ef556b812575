import cv2
import numpy as np
import pytest
from PIL import Image

from tilt_keras.detection import Detections
from tilt_keras.detection.detecting.tracking import STILL, Tracker, camera_motion

IMAGE = Image.new("RGB", (400, 300))
BOX = np.array([100.0, 100, 140, 140])


def found(*finds):
    """Each is a box, a score and a class."""
    boxes, scores, classes = zip(*finds, strict=True) if finds else ((), (), ())
    return Detections(np.reshape(boxes, (-1, 4)), np.array(scores), np.array(classes, int))


def counted(looks, shifts=None, weight=1):
    tracker, animals = Tracker(2, 0.5), []
    for number, finds in enumerate(looks):
        tracker.move(STILL + np.array([[0, 0, shifts[number] if shifts else 0], [0, 0, 0]]))
        animals += tracker.look(0.2 * weight * number, IMAGE, found(*finds), weight)
    return sorted(animals + tracker.finish(), key=lambda animal: animal.number)


def test_the_cameras_shift_turn_and_zoom_are_measured():
    random = np.random.default_rng(0)
    floor = cv2.resize(random.integers(0, 255, (30, 40), np.uint8), (320, 240), interpolation=cv2.INTER_CUBIC)
    for _ in range(10):
        motion = cv2.getRotationMatrix2D((160, 120), random.uniform(-2, 2), random.uniform(0.97, 1.03))
        motion[:, 2] += random.uniform(-10, 10, 2)
        measured = camera_motion(floor, cv2.warpAffine(floor, motion, (320, 240)))
        assert measured @ [40, 200, 1] == pytest.approx(motion @ [40, 200, 1], abs=0.5)


@pytest.mark.parametrize("size", [(1, 1), (240, 320)])
def test_open_water_shows_no_motion(size):
    assert (camera_motion(*np.zeros((2, *size), np.uint8)) == STILL).all()


@pytest.mark.parametrize("seed", range(5))
def test_a_row_of_like_animals_is_counted_through_a_pan_and_missed_looks(seed):
    random = np.random.default_rng(seed)
    # The camera moves by exactly their spacing, so that each lands where its neighbour was.
    floor = BOX + np.arange(5, 25)[:, None] * [50, 0, 50, 0]
    looks = []
    for number in range(28):
        boxes = floor - [50 * number, 0, 50 * number, 0] + random.uniform(-2, 2, floor.shape)
        is_seen = (boxes[:, 0] >= 0) & (boxes[:, 2] <= 400) & ((np.arange(20) + number) % 5 > 0)
        looks.append([(box, 0.9, 0) for box in boxes[is_seen]])
    assert [animal.number for animal in counted(looks, [-50] * 28)] == list(range(1, 21))


def test_an_animal_that_leaves_and_comes_back_with_the_camera_counts_once():
    here = [[(BOX, 0.9, 0)]] * 5
    assert len(counted([*here, *[[]] * 6, *here], [0] * 5 + [-300] + [0] * 5 + [300] + [0] * 4)) == 1


def test_a_swimmer_counts_once():
    assert len(counted([[(BOX + np.array([20, 0, 20, 0]) * step, 0.9, 0)] for step in range(12)])) == 1


def test_a_flicker_does_not_count_except_in_a_time_lapse():
    looks = [[], [(BOX, 0.95, 0)], *[[]] * 8]
    assert (len(counted(looks)), len(counted(looks, weight=5))) == (0, 1)


def test_an_animal_with_two_boxes_and_a_wavering_class_is_one_of_its_likeliest_class():
    (animal,) = counted([[(BOX, 0.7, 0), (BOX + 2, 0.6, 1)], *[[(BOX, 0.8, 1)]] * 3, [(BOX, 0.9, 0)]])
    assert (animal.kind, animal.first_s, animal.last_s) == (1, 0, 0.8)


def test_an_animals_picture_is_taken_clear_of_the_edge():
    at_the_edge = np.array([0.0, 100, 30, 140])
    (animal,) = counted([[(at_the_edge, 0.99, 0)], *[[(at_the_edge + np.array([10, 0, 20, 0]), 0.7, 0)]] * 4])
    picture, marked = animal.portrait()
    assert animal.best_s == 0.2
    assert marked.boxes[0] / picture.width * 120 == pytest.approx([10, 40, 50, 80])
