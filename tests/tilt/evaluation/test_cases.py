from pathlib import Path

import pytest
from PIL import Image

from tilt_keras.core.errors import TiltError
from tilt_keras.tilt.evaluation.cases import cases_in


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("set/train/a.jpg", "set/val/b.jpg", "set/val/more/c.jpg"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (40, 40)).save(name)


def tilts(data):
    return {case.file.name: None if case.is_upright else case.tilt_deg for case in cases_in(Path(data), 1, 0)[0]}


@pytest.mark.parametrize("separator", ["/", "\\"])
def test_a_photo_has_its_label_whichever_folder_is_named(separator, monkeypatch):
    table = "file,tilt_deg\ntrain/a.jpg,1\nval/b.jpg,9\nval/more/c.jpg,-3\n"
    Path("set/Labels.csv").write_text(table.replace("/", separator))
    assert tilts("set") == tilts("set/val") == tilts(".") == {"b.jpg": 9, "c.jpg": -3}
    assert tilts("set/val/more") == tilts("set/val/more/c.jpg") == {"c.jpg": -3}
    monkeypatch.chdir("set/val/more")
    assert tilts("..") == {"b.jpg": 9, "c.jpg": -3}


def test_every_table_is_scored_and_tilted_photos_are_not_mixed_with_upright_ones():
    assert tilts("set/val") == {"b.jpg": None, "c.jpg": None}
    Path("set/val/more/labels.csv").write_text("file,tilt_deg\nc.jpg,-3\n")
    with pytest.raises(TiltError, match="more are tilted"):
        tilts("set/val")
    Path("set/val/labels.csv").write_text("file,tilt_deg\nb.jpg,9\n")
    assert tilts("set/val") == {"b.jpg": 9, "c.jpg": -3}


def test_a_photo_that_its_folders_table_omits_is_not_taken_for_upright():
    Path("set/val/labels.csv").write_text("file,tilt_deg\nb.jpg,9\n")
    assert cases_in(Path("set"), 1, 0)[1] == [Path("set/val/more/c.jpg")]
    Image.new("RGB", (40, 40)).save("set/val/d.jpg")
    with pytest.raises(TiltError, match="does not list"):
        tilts("set/val/d.jpg")
