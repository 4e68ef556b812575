import logging
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.detection.labels.writers import (
    CLASSES,
    Sample,
    file_names,
    rows,
    samples,
    write,
    write_coco,
    write_voc,
    write_yolo,
)
from tilt_keras.core.errors import TiltError, UsageError
from tilt_keras.detection.labels.datasets import open_split, open_splits, with_classes


@pytest.fixture
def two_splits(tmp_path):
    write_coco(tmp_path / "set/train.json", tmp_path / "set/train", samples("a", 3))
    write_coco(tmp_path / "set/val.json", tmp_path / "set/val", samples("b"))
    return tmp_path / "set"


def random_sample(random, name):
    size = random.integers(20, 120, 2)
    boxes = []
    for _ in range(random.integers(5)):
        centre, reach = random.uniform(0, size), random.uniform(0.5, size / 2)
        boxes.append((str(random.choice(CLASSES)), *np.r_[centre - reach, centre + reach].round(2).tolist()))
    return Sample(name, tuple(size.tolist()), boxes)


@pytest.mark.parametrize("seed", range(5))
def test_the_same_boxes_read_back_equal_from_all_three_formats(tmp_path, seed):
    random = np.random.default_rng(seed)
    items = [random_sample(random, f"{number}.jpg") for number in range(8)]
    write_coco(tmp_path / "coco/labels.json", tmp_path / "coco/images", items, CLASSES[::-1])
    write_voc(tmp_path / "voc/Annotations", tmp_path / "voc/JPEGImages", items)
    write_yolo(tmp_path / "yolo/labels", tmp_path / "yolo/images", items)
    write(tmp_path / "yolo/classes.txt", "\n".join(CLASSES))
    for form in ("coco", "voc", "yolo"):
        labelled = with_classes(open_split(str(tmp_path / form)), CLASSES)
        assert labelled.class_names == CLASSES
        for index, (image, item) in enumerate(zip(labelled.images, items, strict=True)):
            assert (image.file.name, image.size, rows(labelled, index)) == item
            np.testing.assert_allclose(image.areas, (image.boxes[:, 2:] - image.boxes[:, :2]).prod(axis=1))


def test_validation_of_another_format_is_matched_by_name(tmp_path, two_splits, caplog):
    boxes = [("Urchin", 1, 2, 3, 4), ("eel", 5, 6, 7, 8)]
    write_voc(tmp_path / "other", tmp_path / "other", [Sample("c.jpg", boxes=boxes)])
    splits = open_splits(str(two_splits), str(tmp_path / "other"))
    assert splits.train.class_names == splits.validation.class_names == (*CLASSES, "eel")
    assert splits.validation.images[0].classes.tolist() == [2, 3]
    assert "Only the validation images have these classes: eel" in caplog.text


def test_a_copy_of_a_validation_image_is_not_trained_on(two_splits, caplog):
    shutil.copy(two_splits / "val/b0.jpg", two_splits / "train/a1.jpg")
    assert file_names(open_splits(str(two_splits)).train) == ["a0.jpg", "a2.jpg"]
    assert "are not trained on: 1" in caplog.text


def test_a_resaved_copy_is_not_trained_on_whether_the_split_is_given_or_held_out(two_splits, motorcycle):
    for name, size in (("train/a0.jpg", (400, 300)), ("train/a2.jpg", (200, 150)), ("val/b0.jpg", (320, 240))):
        motorcycle.resize(size).save(two_splits / name, quality=size[0] // 5)
    assert file_names(open_splits(str(two_splits)).train) == ["a1.jpg"]
    splits = open_splits(str(two_splits / "train.json"))
    assert (file_names(splits.train), file_names(splits.validation)) == (["a1.jpg"], ["a2.jpg"])


def test_a_place_among_the_images_is_not_taken_for_a_split(tmp_path):
    for place in ("Val Thorens", "harbour"):
        write_yolo(tmp_path / "labels" / place, tmp_path / "images" / place, samples("a"))
    write(tmp_path / "classes.txt", "\n".join(CLASSES))
    assert len(open_split(str(tmp_path)).images) == 4


def test_naming_the_training_images_for_validation_is_allowed_with_a_warning(two_splits, caplog):
    splits = open_splits(str(two_splits / "val.json"), str(two_splits))
    assert file_names(splits.train) == file_names(splits.validation)
    assert "say nothing about new ones" in caplog.text


@pytest.mark.parametrize("settings", ["train: images", "train: images\nval: images"])
def test_without_validation_images_of_its_own_a_set_has_a_tenth_held_out(tmp_path, settings, caplog):
    caplog.set_level(logging.INFO, "absl")
    write_yolo(tmp_path / "labels", tmp_path / "images", samples("a", 20))
    splits = open_splits(str(write(tmp_path / "data.yaml", f"{settings}\nnames: [crab, fish]")))
    assert (len(splits.train.images), file_names(splits.validation)) == (18, ["a18.jpg", "a19.jpg"])
    assert "Holding out 2 of its 20" in caplog.text


def test_a_single_file_is_scored_whole_unless_its_held_out_part_is_asked_for(two_splits):
    file = str(two_splits / "train.json")
    assert len(open_split(file).images) == len(open_split(file, "train").images) == 3
    assert file_names(open_split(file, "val")) == file_names(open_splits(file).validation) == ["a2.jpg"]
    assert len(open_split(str(two_splits / "val.json"), "val").images) == 2


def test_one_image_is_too_few_to_split(tmp_path):
    with pytest.raises(TiltError, match="too few"):
        open_splits(str(write_coco(tmp_path / "a.json", tmp_path, samples("a", 1))))


@pytest.mark.parametrize("split", [None, "val", "Valid", "validation"])
def test_only_the_split_that_is_scored_is_read(two_splits, split):
    write(two_splits / "train.json", "broken")
    assert file_names(open_split(str(two_splits), split)) == ["b0.jpg", "b1.jpg"]


def test_a_wrong_split_is_named(two_splits):
    with pytest.raises(TiltError, match=r"no test split\. It has train and val"):
        open_split(str(two_splits), "test")
    with pytest.raises(UsageError, match="train, val or test"):
        open_split(str(two_splits), "dev")


def test_a_set_is_found_inside_the_folder_that_it_unpacked_into(two_splits):
    assert len(open_split(str(two_splits.parent)).images) == 2


@pytest.mark.parametrize(
    ("name", "reason"), [("gone", "voc and voc2007"), ("a.zip", "Unpack"), ("", "Found no labels")]
)
def test_what_is_no_data_set_is_refused(tmp_path, name, reason):
    write(tmp_path / "a.zip", "")
    with pytest.raises(TiltError, match=reason):
        open_splits(str(tmp_path / name))


def test_a_models_indices_stay_valid(two_splits):
    labelled = open_split(str(two_splits))
    matched = with_classes(labelled, ["eel", "ray", " FISH "])
    assert matched.class_names == ("eel", "ray", " FISH ", "crab", "urchin")
    assert matched.images[0].classes.tolist() == [2]
    assert with_classes(labelled, ["fish", "Fish"]).images[0].classes.tolist() == [0]
    with pytest.raises(TiltError, match=r"crab, fish, urchin\. The model has eel, ray"):
        with_classes(labelled, ["eel", "ray"])


def test_reading_labels_needs_neither_tensorflow_nor_yaml(two_splits):
    code = "import sys, tilt_keras.detection.labels.datasets as o; o.open_splits(sys.argv[1]); print(*sys.modules)"
    modules = subprocess.check_output(
        [sys.executable, "-c", code, two_splits], cwd=Path(__file__).parents[3], text=True
    )
    assert not {"tensorflow", "keras", "yaml"} & set(modules.split())
