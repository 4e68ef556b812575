import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from tests.detection.labels.writers import Sample, rows, samples, write_coco, write_image, write_voc
from tilt_keras.core.errors import TiltError
from tilt_keras.detection.labels.datasets import open_split, open_splits, with_classes


def shown_box(size, orientation):
    """Where Pillow moves the pixels of the usual box."""
    mask = Image.new("L", size)
    mask.paste(255, (10, 20, 30, 50))
    mask.getexif()[ExifTags.Base.Orientation] = orientation
    return ("fish", *ImageOps.exif_transpose(mask).getbbox())


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("size", [(80, 60), (64, 64)])
def test_labels_in_stored_pixels_turn_with_the_image(tmp_path, size, orientation):
    file = write_coco(tmp_path / "a.json", tmp_path, [Sample("a.jpg", size), Sample("telling.jpg")])
    write_image(tmp_path / "a.jpg", size, orientation)
    write_image(tmp_path / "telling.jpg", orientation=6)
    labelled = open_split(str(file))
    assert rows(labelled) == [shown_box(size, orientation)]
    assert labelled.images[0].size == (size[::-1] if orientation >= 5 else size)


def test_labels_in_shown_pixels_stay_even_in_a_mixed_set(tmp_path):
    file = write_coco(tmp_path / "a.json", tmp_path, samples("a", 3))
    write_image(tmp_path / "a0.jpg", (60, 80), orientation=6)
    write_image(tmp_path / "a1.jpg", orientation=3)
    write_image(tmp_path / "a2.jpg", orientation=6)
    labelled = open_split(str(file))
    assert rows(labelled, 0) == rows(labelled, 1) == [shown_box((80, 60), 1)]
    assert rows(labelled, 2) == [shown_box((80, 60), 6)]


@pytest.mark.parametrize("orientation", [1, 8])
def test_boxes_and_areas_follow_a_resize(tmp_path, orientation):
    file = write_coco(
        tmp_path / "a.json", tmp_path, samples("a", 1), edit=lambda all: all["annotations"][0].update(area=400)
    )
    write_image(tmp_path / "a0.jpg", (40, 30), orientation)
    (image,) = open_split(str(file)).images
    np.testing.assert_allclose(image.boxes[0] * 2, shown_box((80, 60), orientation)[1:])
    assert image.areas.tolist() == [100]


@pytest.mark.parametrize("size", [(60, 80), (80, 50)])
def test_an_image_of_another_shape_is_not_guessed_at(tmp_path, size):
    file = write_coco(tmp_path / "a.json", tmp_path, samples("a"))
    write_image(tmp_path / "a0.jpg", size)
    with pytest.raises(TiltError, match=r"a0\.jpg: its labels are for 80 × 60 pixels"):
        open_split(str(file))


def test_boxes_poke_out_unclipped_and_far_ones_are_counted(tmp_path, caplog):
    boxes = [("fish", -5, -2, 85, 70), ("fish", 90, 0, 99, 9)]
    assert rows(open_split(str(write_coco(tmp_path / "a.json", tmp_path, [Sample("a.jpg", boxes=boxes)])))) == boxes
    assert "outside their image: 1," in caplog.text


def test_training_does_without_a_few_images_but_a_score_does_not(tmp_path, caplog):
    write_coco(tmp_path / "train.json", tmp_path / "train", samples("a", 20))
    write_coco(tmp_path / "val.json", tmp_path / "val", samples("b"))
    (tmp_path / "train/a0.jpg").unlink()
    (tmp_path / "train/a1.jpg").write_text("<html>")
    assert len(open_splits(str(tmp_path)).train.images) == 18
    assert "Leaving out 2 of the 20 images" in caplog.text
    with pytest.raises(TiltError, match=r"2 of the 20.*a0\.jpg: no such file.*a1\.jpg: not a picture"):
        open_split(str(tmp_path), "train")
    (tmp_path / "train/a2.jpg").unlink()
    with pytest.raises(TiltError, match="Cannot use 3 of the 20"):
        open_splits(str(tmp_path))


def test_a_set_without_objects_is_refused(tmp_path):
    with pytest.raises(TiltError, match="no labelled objects"):
        open_split(str(write_coco(tmp_path / "a.json", tmp_path, [Sample("a.jpg", boxes=())])))


@pytest.mark.parametrize("other", ["e\u0301toile de mer", "étoile\u00a0de  mer", "\ufeffétoile de\u202fmer\u200b"])
def test_names_that_look_the_same_are_one_class_in_labels_and_models(tmp_path, other):
    name = "étoile de mer"
    write_voc(tmp_path, tmp_path, [Sample("a.jpg", boxes=((name, 1, 2, 30, 40), (other, 40, 2, 70, 40)))])
    labelled = open_split(str(tmp_path))
    assert labelled.class_names == (name,) and labelled.images[0].classes.tolist() == [0, 0]
    assert with_classes(labelled, ["crab", other]).images[0].classes.tolist() == [1, 1]
