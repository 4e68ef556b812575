import pytest

from tests.detection.labels.writers import CLASSES, Sample, file_names, rows, samples, write, write_image, write_yolo
from tilt_keras.core.errors import TiltError
from tilt_keras.detection.labels.datasets import open_split, open_splits

FISH = [("fish", 10, 15, 30, 45)]
ROW = "1 0.25 0.5 0.25 0.5"
NAMES = "names: [crab, fish, urchin]\n"


@pytest.fixture
def labelled_as(tmp_path):
    def opened(text, settings=NAMES):
        write_image(tmp_path / "images/a.jpg")
        write(tmp_path / "labels/a.txt", text)
        return open_split(str(write(tmp_path / "data.yaml", f"val: images\n{settings}")))

    return opened


@pytest.mark.parametrize(
    "text",
    [
        ROW,
        f"\ufeff{ROW}\r\n\r\n \r\n",
        ROW.replace(" ", "\t"),
        ROW.replace(" ", ",") + "\n,,,,",
        ROW.replace(" ", ", "),
        ROW.replace(".", ","),
        ROW.replace(" ", ";").replace(".", ","),
        "# by a script\n1.0  2.5e-1 .5 0.25 0.5 ",
        "1 0.125 0.25 0.375 0.3 0.2 0.75",
    ],
)
def test_rows_as_people_save_them_and_polygons_give_the_same_box(labelled_as, text):
    assert rows(labelled_as(text)) == FISH


def test_keypoints_are_not_taken_for_a_polygon(labelled_as):
    assert rows(labelled_as(f"{ROW} 0.9 0.9", f"{NAMES}kpt_shape: [1, 2]")) == FISH


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ("1 20 30 20 30", "30 looks like pixels"),
        ("3 .5 .5 .1 .1", "class 3 is not one of"),
        ("-1 .5 .5 .1 .1", "class -1 is not one of"),
        ("0.5 .5 .1 .1 1", "class 0.5 is not one of"),
        ("fish .5 .5 .1 .1", "must be a number, not 'fish'"),
        ("1 nan .5 .1 .1", "must be a number, not 'nan'"),
        ("1 .5 .5 -.1 .1", "negative"),
        ("1 .5 .5 .1", "has 4 values"),
        ("1 .5 .5 .1 .1 0.97", "has 6 values"),
        ("1 .5 .5 .1 .1 1.0", "has 6 values"),
    ],
)
def test_a_broken_row_names_its_file_and_line(labelled_as, row, reason):
    with pytest.raises(TiltError, match=rf"a\.txt, line 3: .*{reason}"):
        labelled_as(f"{ROW}\n\n{row}")


@pytest.mark.parametrize("row", [ROW, "1 .125 .25 .375 .25 .375 .75"])
@pytest.mark.parametrize("track", ["0", "1", "7", "120.0", "-1"])
def test_a_track_id_after_a_box_or_polygon_is_passed_over(labelled_as, row, track):
    assert rows(labelled_as(f"{row} {track}")) == FISH


def test_names_may_be_numbered_and_are_never_taken_for_booleans(labelled_as):
    assert labelled_as(ROW, "names:\n  1: no\n  0: 007\n").class_names == ("007", "no")


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ("names: {1: a, 2: b}", "without gaps"),
        (f"nc: 4\n{NAMES}", "nc is 4"),
        ("nc: 3", "names must list"),
        ("names: [[a]]", "names must list"),
        ("names:\n\t- a", "line 3: not valid YAML"),
    ],
)
def test_a_broken_yaml_is_named(labelled_as, settings, reason):
    with pytest.raises(TiltError, match=rf"data\.yaml.*{reason}"):
        labelled_as(ROW, settings)


@pytest.mark.parametrize(
    ("images", "description"),
    [
        ("{}/images", "train: ../train/images\nval: ../val/images\ntest: ../test/images"),
        ("{}/images", "train: /content/set/train/images\nval: C:\\set\\val\\images"),
        ("images/{}", "path: ../datasets/gone\ntrain: images/train\nval: [images/val]\ntest:"),
        ("set/images/{}", "path: set\ntrain: images/train\nval: images/val"),
        ("images/{}", "train: train.txt\nval: val.txt"),
        ("images/{}", None),
        ("{}/images", None),
        ("{}", None),
    ],
)
def test_layouts_are_found(tmp_path, images, description):
    for split in ("train", "val"):
        folder = images.format(split)
        write_yolo(tmp_path / folder.replace("images", "labels"), tmp_path / folder, samples(split))
        if ".txt" in (description or ""):
            write(tmp_path / f"{split}.txt", f"./{folder}/{split}0.jpg\r\n/old/{folder}/{split}1.jpg\r\n")
    if description:
        write(tmp_path / "data.yaml", f"{description}\n{NAMES}")
    else:
        write(tmp_path / "classes.txt", "\n".join(CLASSES) + "\n\n")
    splits = open_splits(str(tmp_path))
    assert file_names(splits.train) + file_names(splits.validation) == [
        s.name for s in samples("train") + samples("val")
    ]
    assert rows(splits.validation) == [("fish", 10, 20, 30, 50)]


def test_roboflows_paths_do_not_reach_into_a_neighbouring_set(tmp_path):
    write_yolo(tmp_path / "valid/labels", tmp_path / "valid/images", samples("other", 1))
    write_yolo(tmp_path / "set/valid/labels", tmp_path / "set/valid/images", samples("own", 1))
    file = write(tmp_path / "set/data.yaml", f"val: ../valid/images\n{NAMES}")
    assert file_names(open_split(str(file))) == ["own0.jpg"]


def test_labels_beside_their_images_are_read_in_any_letter_case(tmp_path, caplog):
    write_yolo(tmp_path, tmp_path, [Sample("A.JPG"), Sample("test.png")])
    (tmp_path / "A.txt").rename(tmp_path / "A.TXT")
    write(tmp_path / "classes.txt", "\n".join(CLASSES))
    assert [len(image.boxes) for image in open_split(str(tmp_path)).images] == [1, 1]
    assert not [message for message in caplog.messages if "no validation split" not in message]


def test_missing_and_empty_label_files_mean_no_objects_and_mismatches_are_counted(tmp_path, labelled_as, caplog):
    write_yolo(tmp_path / "labels", tmp_path / "images", [Sample("empty.jpg", boxes=())])
    write_image(tmp_path / "images/unlabelled.jpg")
    write(tmp_path / "labels/gone.txt", ROW)
    assert [image.boxes.shape for image in labelled_as(ROW).images] == [(1, 4), (0, 4), (0, 4)]
    assert "no objects: 1, such as" in caplog.text
    assert "no image, left out: 1, such as" in caplog.text


def test_a_set_without_any_label_file_is_refused(tmp_path):
    write_image(tmp_path / "images/a.jpg")
    with pytest.raises(TiltError, match=r"No image of .* has a label file"):
        open_split(str(write(tmp_path / "data.yaml", f"val: images\n{NAMES}")))


def test_a_stated_split_that_is_absent_is_named(tmp_path):
    write_yolo(tmp_path / "labels", tmp_path / "images", samples("a"))
    with pytest.raises(TiltError, match="cannot find valid/images"):
        open_splits(str(write(tmp_path / "data.yaml", f"train: images\nval: valid/images\n{NAMES}")))


@pytest.mark.parametrize(
    ("other", "reason"), [("fish\ncrab", "different classes"), ("crab\n\nfish", "line 2: a blank")]
)
def test_class_lists_that_leave_the_numbers_in_doubt_are_refused(tmp_path, other, reason):
    write(tmp_path / "classes.txt", "crab\nfish")
    write(tmp_path / "labels/classes.txt", other)
    with pytest.raises(TiltError, match=reason):
        open_split(str(tmp_path))


def test_the_aquarium_is_read_as_it_is(test_data):
    splits = open_splits(str(test_data / "underwater/aquarium"))
    assert (len(splits.train.images), len(splits.validation.images), len(splits.train.class_names)) == (448, 127, 7)
    files = (test_data / "underwater/aquarium/train/labels").iterdir()
    row_count = sum(len(file.read_text().splitlines()) for file in files)
    assert sum(len(image.boxes) for image in splits.train.images) == row_count
