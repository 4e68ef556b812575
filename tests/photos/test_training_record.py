import shutil

import pytest
from PIL import ImageDraw

from tilt_keras.core import formats
from tilt_keras.core.errors import TiltError
from tilt_keras.photos.training_record import RECORD, TrainingRecord, left_out_of_score, record_training_photos


@pytest.fixture
def model(tmp_path, motorcycle, cameraman):
    """It learned from the motorcycle."""
    for name in ("weights.npz", "model.tflite"):
        (tmp_path / name).write_text(name)
    (tmp_path / "train").mkdir()
    motorcycle.save(tmp_path / "train/a.png")
    record_training_photos(tmp_path, tmp_path / "train")
    (tmp_path / "train/a.png").rename(tmp_path / "moved.png")
    motorcycle.reduce(2).save(tmp_path / "resaved.jpg", quality=60)
    cameraman.save(tmp_path / "new.jpg")
    return tmp_path / "model.tflite"


def test_moved_and_resaved_training_photos_are_left_out_unless_asked_for(model):
    files = [model.with_name(name) for name in ("moved.png", "resaved.jpg", "new.jpg", "gone.jpg")]
    summary = {"training_photos_left_out": 2, "training_record": "complete"}
    assert left_out_of_score(model, files) == (set(files[:2]), summary)
    with pytest.raises(TiltError, match="learned from all 2"):
        left_out_of_score(model, files[:2])
    assert left_out_of_score(model, files[:2], include=True)[0] == set()


def test_a_record_goes_with_its_models_content_and_not_with_its_name(model, caplog):
    assert TrainingRecord.of(shutil.copy(model, model.with_name("renamed.tflite")))
    model.write_text("another model")
    assert left_out_of_score(model, [model.with_name("moved.png")])[1]["training_record"] == "none"
    assert "has no record of its training photos" in caplog.text


@pytest.mark.parametrize("length", [0, 10, 400])
def test_a_record_that_is_cut_short_is_named(model, length):
    model.with_name(RECORD).write_bytes(model.with_name(RECORD).read_bytes()[:length])
    with pytest.raises(TiltError, match=f"{RECORD} is damaged"):
        TrainingRecord.of(model)


def test_a_later_releases_record_is_refused(model, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(formats.VERSIONS, "training photos", 99)
        TrainingRecord().save(model.parent, [model])
    with pytest.raises(TiltError, match="Upgrade"):
        TrainingRecord.of(model)


def test_a_still_cameras_other_frames_can_be_scored(tmp_path, motorcycle):
    files = [tmp_path / f"{left}.jpg" for left in (100, 250, 400)]
    for file in files:
        frame = motorcycle.copy()
        ImageDraw.Draw(frame).circle((int(file.stem), 450), 12, "black")
        frame.save(file)
    assert TrainingRecord().with_photos(files[:1], files[1:2]).knows(files).tolist() == [True, False, False]
