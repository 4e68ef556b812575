import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from tilt_keras.detection.detections import Detections, with_sides
from tilt_keras.detection.labels.annotations import LabelledImage, LabelledSet
from tilt_keras.detection.labels.datasets import open_split
from tilt_keras.detection.scoring import coco_scores, voc_scores

A, B, C, ELSEWHERE = ([left, 0, left + 10, 10] for left in (0, 20, 40, 60))


def one_image(boxes, difficult=()):
    count = len(boxes)
    flags = np.zeros(count, bool), np.isin(np.arange(count), difficult)
    image = LabelledImage(Path(), (99, 99), np.array(boxes, float), np.zeros(count, int), *flags, np.full(count, 100))
    return LabelledSet([image], ("urchin", "absent"))


def ranked(*boxes):
    return [Detections(np.reshape(boxes, (-1, 4)), np.linspace(0.9, 0.1, len(boxes)), np.zeros(len(boxes), int))]


def test_one_right_box_scores_1_and_what_has_no_labels_has_no_score():
    scores = coco_scores(one_image([A]), ranked(A))
    assert scores.overall == pytest.approx({"AP": 1, "AP50": 1, "AP75": 1, "APs": 1, "APm": None, "APl": None})
    assert scores.by_class["absent"] == {"AP": None, "AP50": None}


def test_finding_nothing_scores_0():
    assert coco_scores(one_image([A]), ranked()).overall["AP"] == 0
    assert voc_scores(one_image([A]), ranked()).overall == {"VOC": 0, "VOC07": 0}


def test_voc_counts_a_second_box_on_an_object_as_wrong_and_interpolates_precision():
    scores = voc_scores(one_image([A, B, C]), ranked(A, A, ELSEWHERE, B)).overall
    assert scores == pytest.approx({"VOC": (1 + 0.5) / 3, "VOC07": (4 * 1 + 3 * 0.5) / 11})


@pytest.mark.parametrize("found", [ranked(A), ranked(B, B, A)])
def test_a_difficult_object_is_neither_demanded_nor_held_against(found):
    labelled = one_image([A, B], difficult=[1])
    assert voc_scores(labelled, found).overall["VOC"] == 1
    assert coco_scores(labelled, found).overall["AP"] == pytest.approx(1)


def test_scores_equal_pycocotools_on_the_original_file(test_data):
    file, rng = test_data / "underwater/uodd/val.json", np.random.default_rng(0)
    labelled, truth = open_split(str(file)), COCO(file)
    labelled = replace(labelled, images=labelled.images[::5])
    ids = {image["file_name"]: image["id"] for image in json.loads(file.read_text())["images"]}
    found, results = [], []
    for image in labelled.images:
        boxes, scores = image.boxes + rng.uniform(-4, 4, image.boxes.shape), np.sort(rng.random(len(image.boxes)))[::-1]
        found.append(Detections(boxes, scores, np.where(rng.random(len(boxes)) < 0.8, image.classes, 0)))
        for box, score, kind in zip(with_sides(boxes).tolist(), scores, found[-1].classes.tolist(), strict=True):
            results.append({"image_id": ids[image.file.name], "bbox": box, "score": score, "category_id": kind})
    evaluation = COCOeval(truth, truth.loadRes(results), "bbox")
    evaluation.params.imgIds = [ids[image.file.name] for image in labelled.images]
    evaluation.evaluate(), evaluation.accumulate(), evaluation.summarize()
    assert list(coco_scores(labelled, found).overall.values()) == pytest.approx(evaluation.stats[:6], abs=1e-9)
    assert voc_scores(labelled, found).overall["VOC"] == pytest.approx(evaluation.stats[1], abs=0.01)
