import json

import pytest

from tests.detection.labels.writers import (
    CLASSES,
    Sample,
    coco_document,
    file_names,
    rows,
    samples,
    write,
    write_coco,
    write_image,
)
from tilt_keras.core.errors import TiltError
from tilt_keras.detection.labels import coco
from tilt_keras.detection.labels.coco import coco_ids
from tilt_keras.detection.labels.datasets import open_split, open_splits

FISH = [("fish", 10, 20, 30, 50)]


@pytest.fixture
def edited(tmp_path):
    """Opens a set of two images after changing the last entry of one of its lists."""

    def opened(section, **fields):
        file = write_coco(tmp_path / "a.json", tmp_path, samples("a"), edit=lambda all: all[section][-1].update(fields))
        return open_split(str(file))

    return opened


@pytest.mark.parametrize(
    ("labels", "images"),
    [
        ("{}.json", "{}"),
        ("{}.JSON", "images/{}"),
        ("annotations/instances_{}2017.json", "{}2017"),
        ("annotations/instances_{}2017.json", "images/{}2017"),
        ("Annotations/{}.json", "{}/images"),
        ("{}/_annotations.coco.json", "{}"),
        ("{}/labels.json", "{}/data"),
    ],
)
def test_each_split_finds_its_own_images_though_their_names_are_the_same(tmp_path, labels, images):
    for split in ("train", "valid"):
        write_coco(tmp_path / labels.format(split), tmp_path / images.format(split), samples("a"))
    splits = open_splits(str(tmp_path))
    assert {image.file.parent for image in splits.train.images} == {tmp_path / images.format("train")}
    assert {image.file.parent for image in splits.validation.images} == {tmp_path / images.format("valid")}
    assert rows(splits.train) == FISH


@pytest.mark.parametrize("labels", ["result.json", "annotations/instances_default.json"])
@pytest.mark.parametrize("name", ["images\\a1.jpg", "/data/upload/3/a1.jpg", "C:\\dives\\a1.jpg", "A1.JPG"])
def test_file_names_from_another_machine_are_found(tmp_path, labels, name):
    def rename(document):
        for number, image in enumerate(document["images"]):
            image["file_name"] = name.replace("1", str(number))

    write_coco(tmp_path / labels, tmp_path / "images", samples("a"), edit=rename)
    assert [name.lower() for name in file_names(open_split(str(tmp_path)))] == ["a0.jpg", "a1.jpg"]


def test_variants_and_other_tasks_beside_the_labels_are_passed_over(tmp_path):
    write_coco(tmp_path / "annotations/instances_val2017.json", tmp_path / "val2017", samples("a"))
    variant = tmp_path / "annotations/instances_val2017_waterweeds.json"
    write_coco(variant, tmp_path / "val2017", samples("a"), (*CLASSES, "waterweeds"))
    write(tmp_path / "annotations/captions_val2017.json", "{}")
    assert open_split(str(tmp_path)).class_names == CLASSES
    assert open_split(str(variant)).class_names[-1] == "waterweeds"
    write(tmp_path / "annotations/instances_val2014.json", "{}")
    with pytest.raises(TiltError, match=r"Several files.*val2014"):
        open_split(str(tmp_path))


@pytest.mark.parametrize("project", ["reef", "fish"])
def test_roboflows_unused_parent_class_is_dropped(tmp_path, project):
    def as_roboflow(document):
        for category in document["categories"]:
            category["supercategory"] = project
        document["categories"][0] = {"id": 0, "name": project, "supercategory": "none"}

    file = write_coco(tmp_path / "a.json", tmp_path, samples("a"), edit=as_roboflow)
    assert open_split(str(file)).class_names == ("fish", "urchin")
    assert coco_ids(file)[1] == {"fish": 3, "urchin": 6}


def test_an_ordinary_unused_class_0_stays(edited):
    assert edited("images").class_names == CLASSES


def test_order_follows_the_ids_and_not_the_file(tmp_path):
    def reverse(document):
        document["images"].reverse()
        document["categories"].reverse()

    labelled = open_split(str(write_coco(tmp_path / "a.json", tmp_path, samples("a"), edit=reverse)))
    assert (file_names(labelled), labelled.class_names) == (["a0.jpg", "a1.jpg"], CLASSES)


def test_crowds_and_stated_areas_are_kept(edited):
    plain, crowd = edited("annotations", iscrowd=1, area=123.5).images
    assert (plain.crowd[0], plain.areas[0], crowd.crowd[0], crowd.areas[0]) == (False, 600, True, 123.5)


@pytest.mark.parametrize(
    "fields",
    [
        {"image_id": "1", "category_id": 3.0, "iscrowd": "0"},
        {"bbox": ["10", "20", "20.0", "30"]},
        {"bbox": [], "segmentation": [[10, 20, 15, 20, 12, 25], [30, 50, 28, 50, 29, 40]]},
    ],
)
def test_other_spellings_of_an_annotation_read_the_same(edited, fields):
    labelled = edited("annotations", **fields)
    assert rows(labelled, 1) == FISH
    assert not labelled.images[1].crowd.any()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_that_windows_saved_are_read(tmp_path, encoding):
    file = write_coco(tmp_path / "a.json", tmp_path, samples("a"))
    file.write_text(file.read_text(), encoding, newline="\r\n")
    assert rows(open_split(str(file))) == FISH


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"bbox": [1, 2, 3]}, "bbox must be"),
        ({"bbox": None}, "bbox is missing"),
        ({"bbox": [1, 2, float("nan"), 4]}, "must be a number, not nan"),
        ({"bbox": [1, 2, 10**400, 4]}, "must be a number"),
        ({"bbox": [1, 2, -3, 4]}, "negative"),
        ({"image_id": 7}, "no image has the id 7"),
        ({"category_id": 1}, "no category has the id 1"),
        ({"category_id": [3]}, "whole number"),
        ({"iscrowd": "maybe"}, "0 or 1"),
    ],
)
def test_a_broken_annotation_names_its_file_line_and_id(tmp_path, edited, fields, reason):
    with pytest.raises(TiltError, match=reason) as caught:
        edited("annotations", **fields)
    line_of_its_brace = (tmp_path / "a.json").read_text().splitlines().index('   "id": 101,')
    assert f"a.json, line {line_of_its_brace}, annotations[1] (id 101): " in str(caught.value)


@pytest.mark.parametrize("section", ["images", "categories"])
def test_a_repeated_id_is_refused(edited, section):
    with pytest.raises(TiltError, match=rf"line \d+, {section}.*same id"):
        edited(section, id=0)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ('{\n"images": [,', "line 2, column 12"),
        ("[]", "not a COCO label file"),
        ("[" * 100_000, "not valid JSON"),
        ('{"images": [], "categories": []}', "holds no labels"),
    ],
    ids=["cut short", "results", "endless", "unlabelled"],
)
def test_other_json_is_refused(tmp_path, text, reason):
    with pytest.raises(TiltError, match=reason):
        open_split(str(write(tmp_path / "a.json", text)))


def test_boxes_in_fractions_are_refused(tmp_path):
    file = write_coco(tmp_path / "a.json", tmp_path, [Sample("a.jpg", boxes=[("fish", 0.1, 0.1, 0.9, 0.5)])])
    with pytest.raises(TiltError, match="not fractions"):
        open_split(str(file))


def test_the_images_of_another_split_are_never_borrowed(tmp_path):
    write_image(tmp_path / "train/a0.jpg")
    file = write(tmp_path / "val.json", json.dumps(coco_document(samples("a", 1))))
    with pytest.raises(TiltError, match=r"Cannot find the images.*a0\.jpg"):
        open_split(str(file))


def test_a_file_over_the_limit_is_refused(edited, monkeypatch):
    monkeypatch.setattr(coco, "MAX_JSON_MB", 0)
    with pytest.raises(TiltError, match="larger than the limit"):
        edited("images")


def test_ids_keep_their_spelling_and_need_no_images_or_annotations(tmp_path):
    document = coco_document(samples("a"))
    document["images"][1]["id"] = "007"
    del document["annotations"]
    ids = coco_ids(write(tmp_path / "a.json", json.dumps(document)))
    assert ids == ({"a0.jpg": 0, "a1.jpg": "007"}, {"crab": 0, "fish": 3, "urchin": 6})


def test_uodd_is_read_whole(test_data):
    splits = open_splits(str(test_data / "underwater/uodd"))
    assert splits.train.class_names == ("holothurian", "echinus", "scallop")
    assert (len(splits.train.images), len(splits.validation.images)) == (2045, 494)
    assert sum(len(image.boxes) for image in splits.validation.images) == 2741
    assert rows(splits.validation)[0] == ("holothurian", 1.4, 210.5, 139.4, 278.1)
