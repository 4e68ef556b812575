from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tilt_keras.detection.detections import Detections
from tilt_keras.detection.labels.annotations import LabelledImage, LabelledSet
from tilt_keras.detection.mistakes import FALSE_FINDS, MISSES, Mistakes, draw_sheet, fair_score

NAMES = ("urchin", "scallop", "crab")
A, B, C, D, E = ([left, 0, left + 10, 10] for left in range(0, 100, 20))


def mistakes(labels, finds, crowd=(), file=Path("a.png"), min_score=0.5):
    """A label is a box and a class, and a find a box, a class and a score."""
    boxes, classes = np.reshape([box for box, _ in labels], (-1, 4)), np.array([kind for _, kind in labels], int)
    flags = np.isin(np.arange(len(labels)), crowd), np.zeros(len(labels), bool)
    image = LabelledImage(file, (99, 99), boxes.astype(float), classes, *flags, np.ones(len(labels)))
    boxes, classes, scores = ([find[part] for find in finds] for part in range(3))
    found = Detections(np.reshape(boxes, (-1, 4)), np.array(scores), np.array(classes, int))
    return Mistakes(LabelledSet([image], NAMES), [found], min_score)


def test_right_double_confused_false_and_missed_each_have_their_cell():
    labels = [(A, 0), (B, 0), (C, 1), (D, 1)]
    judged = mistakes(labels, [(A, 1, 0.95), (A, 0, 0.9), (A, 0, 0.8), (B, 1, 0.7), (E, 0, 0.6), (C, 1, 0.3)])
    assert judged.confusion().tolist() == [[1, 1, 0, 0], [0, 0, 0, 2], [0, 0, 0, 0], [2, 1, 0, 0]]
    scores = judged.scores()
    expected = {"labelled": 4, "found": 5, "precision": 1 / 5, "recall": 1 / 4, "fair_score": 0.65}
    assert scores.overall == pytest.approx(expected, abs=0.002)
    assert scores.by_class["crab"] == dict.fromkeys(expected) | {"labelled": 0, "found": 0}
    worst = judged.worst()
    assert [(case.box.tolist(), case.score) for case in worst[MISSES] + worst[FALSE_FINDS]] == [(B, 0), (A, 0.95)]


def test_finds_in_a_crowd_are_neither_right_nor_wrong():
    judged = mistakes([([0, 0, 50, 50], 0), (E, 0)], [(A, 0, 0.9), (B, 0, 0.9), (E, 0, 0.8)], crowd=[0])
    assert [judged.scores().overall[name] for name in ("labelled", "found", "precision", "recall")] == [1, 1, 1, 1]


def test_the_confusion_table_always_adds_up_to_the_labels_and_finds():
    random = np.random.default_rng(0)

    def boxes():
        return [(np.tile(random.uniform(0, 12, 2), 2) + A, random.integers(3)) for _ in range(random.integers(9))]

    for _ in range(200):
        judged = mistakes(boxes(), [(*find, 1 - place / 9) for place, find in enumerate(boxes())])
        table = judged.confusion()
        for kind, row in enumerate(judged.scores().by_class.values()):
            assert (table[kind].sum(), table[:, kind].sum()) == (row["labelled"], row["found"])
            assert table[kind, kind] == round((row["recall"] or 0) * row["labelled"])


def test_the_fair_score_counts_as_many_finds_as_there_are_labels_or_else_all():
    scores = np.random.default_rng(0).permutation(np.linspace(0.05, 0.99, 50))
    assert [(scores >= fair_score(scores, labels)).sum() for labels in (1, 20, 80)] == [1, 20, 50]


def test_the_sheet_shows_the_missed_animal_even_at_the_edge_of_a_thin_image(tmp_path):
    image = Image.new("RGB", (99, 12), "blue")
    image.paste("red", A)
    image.save(file := tmp_path / "海参.png")
    sheet = np.asarray(draw_sheet(mistakes([(A, 0)], [], file=file).worst(), NAMES))
    assert (sheet == (255, 0, 0)).all(axis=-1).sum() > 80**2
