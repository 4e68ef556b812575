from functools import partial

import numpy as np
import pytest

from tests.stand_ins import sky
from tilt_keras import TiltEstimator
from tilt_keras.core.errors import TiltError
from tilt_keras.tilt.data import screening
from tilt_keras.tilt.data.photo_set import load_photo_set


@pytest.fixture
def library(tmp_path, monkeypatch, stand_in):
    monkeypatch.setattr(screening, "TiltEstimator", partial(TiltEstimator, stand_in))
    monkeypatch.setattr("tilt_keras.tilt.data.photo_set.are_copies", lambda files, _: np.zeros(len(files), bool))
    tilts = {"train/level": 0, "train/slight": 2, "train/far": 14, "train/lying": 90, "val/level": 1, "val/lying": -90}
    for name, tilt in tilts.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        sky(tilt).save(tmp_path / f"{name}.jpg")
    return tmp_path


def stems(photos):
    return [sorted(file.stem for file in side) for side in photos.originals]


def test_photos_that_are_surely_not_upright_are_left_out_and_named(library, caplog):
    assert stems(load_photo_set(library, {}, keep_crooked=False)) == [["level", "slight"], ["level"]]
    assert "far.jpg: it is tilted by +14°" in caplog.text
    assert "3 photos are not upright" in caplog.text


def test_the_user_a_label_and_a_begun_run_overrule_the_model(library):
    assert stems(load_photo_set(library, {}, keep_crooked=True))[0] == ["far", "level", "lying", "slight"]
    assert stems(load_photo_set(library, {}, ["val/lying.jpg"], keep_crooked=False))[1] == ["lying"]
    (library / "train/labels.csv").write_text("file,tilt_deg\nlying.jpg,90\n")
    assert stems(load_photo_set(library, {}, keep_crooked=False))[0] == ["lying"]


def test_a_library_with_no_upright_photo_is_an_error(library):
    for file in [*library.glob("*/level.jpg"), library / "train/slight.jpg"]:
        file.unlink()
    with pytest.raises(TiltError, match="None of the photos is upright"):
        load_photo_set(library, {}, keep_crooked=False)
