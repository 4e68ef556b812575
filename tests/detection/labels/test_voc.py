import pytest

from tests.detection.labels.writers import Sample, file_names, rows, samples, voc_text, write, write_image, write_voc
from tilt_keras.core.errors import TiltError
from tilt_keras.detection.labels.datasets import open_split, open_splits

FISH = [("fish", 10, 20, 30, 50)]


@pytest.fixture
def edited(tmp_path):
    def opened(old, new):
        write_image(tmp_path / "a.jpg")
        write(tmp_path / "a.xml", voc_text(Sample("a.jpg")).replace(old, new))
        return open_split(str(tmp_path))

    return opened


def write_year(folder, **lists):
    names = {name for listed in lists.values() for name in listed.split()}
    write_voc(folder / "Annotations", folder / "JPEGImages", [Sample(f"{name}.jpg") for name in names])
    for split, listed in lists.items():
        write(folder / f"ImageSets/Main/{split}.txt", "\r\n".join(listed.split()))
    write(folder / "ImageSets/Main/fish_train.txt", "a -1")


def stems(source):
    splits = open_splits(str(source))
    return tuple("".join(image.file.stem for image in side.images) for side in (splits.train, splits.validation))


def test_years_train_on_trainval_and_validate_on_2007s_test(tmp_path):
    write_year(tmp_path / "VOCdevkit/VOC2007", train="a", val="b", trainval="a b", test="c")
    write_year(tmp_path / "VOCdevkit/VOC2012", train="d", val="e", trainval="d e")
    write(tmp_path / "VOCdevkit/VOC2012/ImageSets/Main/test.txt", "secret")
    assert stems(tmp_path) == stems(tmp_path / "VOCdevkit") == ("abde", "c")
    assert stems(tmp_path / "VOCdevkit/VOC2007") == ("ab", "c")
    assert stems(tmp_path / "VOCdevkit/VOC2012") == ("d", "e")


def test_a_set_that_is_no_year_keeps_its_test_split_apart(tmp_path):
    write_year(tmp_path, train="a", val="b", trainval="a b", test="c")
    assert stems(tmp_path) == ("a", "b")
    assert file_names(open_split(str(tmp_path), "test")) == ["c.jpg"]


def test_xml_beside_images_in_split_folders_is_read(tmp_path):
    write_voc(tmp_path / "train", tmp_path / "train", samples("a"))
    write_voc(tmp_path / "valid", tmp_path / "valid", samples("b"))
    assert stems(tmp_path) == ("a0a1", "b0b1")


def test_a_box_from_1_to_the_last_pixel_is_the_whole_image(edited):
    whole = "<xmin>1</xmin><ymin>1</ymin><xmax>80</xmax><ymax>60</ymax>"
    assert rows(edited("<xmin>11</xmin><ymin>21</ymin><xmax>30</xmax><ymax>50</ymax>", whole)) == [
        ("fish", 0, 0, 80, 60)
    ]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("<annotation>", '\ufeff<?xml version="1.0"?>\r\n<annotation verified="yes">'),
        ("<object>", "<object><part><name>fin</name><bndbox><xmin>1</xmin></bndbox></part>"),
        ("<difficult>0</difficult>", ""),
        ("fish", "\n\tfish "),
        ("11", "11.0"),
        ("80", "0"),
        ("a.jpg", "C:\\old\\renamed.jpg"),
    ],
)
def test_harmless_differences_give_the_same_box(edited, old, new):
    assert rows(edited(old, new)) == FISH


def test_the_difficult_flag_is_kept(edited):
    assert edited(">0<", ">1<").images[0].difficult.tolist() == [True]


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("11", "NaN", "line 3: the object's <xmin> must be a number"),
        ("<ymax>50</ymax>", "", "line 3: the object's <ymax> is missing"),
        ("11", "40", "line 3: the object ends at"),
        ("fish", "", "line 3: the object has no <name>"),
        ("bndbox", "polygon", "line 3: the object needs one <bndbox>"),
        ("80", "wide", "line 2: <width> must be a number"),
        ("</bndbox>", "", "line 4: not valid"),
        ("annotation", "annotations", "line 1: a Pascal VOC file starts with"),
    ],
)
def test_a_broken_label_names_its_file_and_line(edited, old, new, reason):
    with pytest.raises(TiltError, match=rf"a\.xml, {reason}"):
        edited(old, new)


def test_a_listed_image_without_labels_names_the_lists_line(tmp_path):
    write_year(tmp_path, val="a b")
    (tmp_path / "Annotations/b.xml").unlink()
    with pytest.raises(TiltError, match=r"val\.txt, line 2: .* has no b\.xml"):
        open_split(str(tmp_path))


def test_a_stated_file_name_finds_an_image_but_never_takes_anothers(tmp_path, caplog):
    write_image(tmp_path / "a.jpg")
    write_image(tmp_path / "unlabelled.jpg")
    write(tmp_path / "1.xml", voc_text(Sample("a.jpg")))
    assert file_names(open_split(str(tmp_path))) == ["a.jpg"]
    assert "no XML file, left out: 1" in caplog.text
    write(tmp_path / "a.xml", voc_text(Sample("a.jpg")))
    with pytest.raises(TiltError, match=r"1\.jpg: no such file"):
        open_split(str(tmp_path))


def test_objects_are_found_inside_a_wrapper(tmp_path):
    write_image(tmp_path / "a.jpg")
    text = voc_text(Sample("a.jpg"))
    write(tmp_path / "a.xml", text.replace("<object>", "<objects><object>").replace("</object>", "</object></objects>"))
    assert rows(open_split(str(tmp_path))) == FISH


def test_a_box_under_another_tag_is_an_error_and_no_empty_image(edited):
    with pytest.raises(TiltError, match="line 4: this <bndbox> is not inside an <object>"):
        edited("object>", "item>")
