import csv
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.stand_ins import sky
from tilt_keras.core.errors import TiltError
from tilt_keras.core.outputs import Ledger, OutputFolder, Source, find_sources
from tilt_keras.photos.finding import PhotoFinder
from tilt_keras.photos.writing import turn_file
from tilt_keras.tilt.straightening.angles_file import read_decisions, write_angles
from tilt_keras.tilt.straightening.job import Outcome
from tilt_keras.tilt.straightening.library import LEDGER


@pytest.fixture(autouse=True)
def lib(tmp_path, monkeypatch):
    """Two photos of one name and size. It is the working folder."""
    (tmp_path / "lib/2020").mkdir(parents=True)
    (tmp_path / "lib/IMG_1.jpg").write_text("outer")
    (tmp_path / "lib/2020/IMG_1.jpg").write_text("inner")
    monkeypatch.chdir(tmp_path / "lib")
    return tmp_path / "lib"


@pytest.fixture(params=["with ids", "as the first release wrote it"])
def table_of(request, tmp_path):
    def write(turns):
        table = write_angles(tmp_path / "t.csv", [Outcome(file, -turn, 0.9, turn) for file, turn in turns.items()])
        if request.param != "with ids":
            table.write_text("file,turned_deg\n" + "".join(f"./{file},{turn}\n" for file, turn in turns.items()))
        return table

    return write


def turns(table, folder):
    decisions = read_decisions(table, find_sources([Path(folder)], PhotoFinder().find))
    return {file.read_text(): decision.turn_deg for file, decision in decisions.items()}


def test_the_table_has_the_measured_tilt_beside_the_turn(tmp_path):
    table = write_angles(tmp_path / "t.csv", [Outcome("IMG_1.jpg", 1.25, 0.4, 0.0, "unsure")])
    (row,) = csv.DictReader(table.read_text("utf-8-sig").splitlines())
    assert (row["file"], float(row["turned_deg"]), row["tilt_deg"]) == ("./IMG_1.jpg", 0, "1.25")
    assert turns(table, ".")["outer"] == 0


def test_a_row_is_not_given_to_another_photo_of_its_name(table_of):
    assert turns(table_of({"IMG_1.jpg": 5}), "2020") == {"inner": 0}


@pytest.mark.parametrize(("working_folder", "folder"), [("2020", "."), ("..", "lib/2020"), ("../..", None)])
def test_an_id_finds_the_photo_from_any_working_folder(lib, tmp_path, monkeypatch, working_folder, folder):
    table = write_angles(tmp_path / "t.csv", [Outcome("IMG_1.jpg", turned_deg=5)])
    monkeypatch.chdir(working_folder)
    assert turns(table, folder or lib / "2020") == {"inner": 0}
    assert turns(table, lib) == {"inner": 0, "outer": 5}


def test_a_row_without_an_id_that_may_mean_two_photos_is_an_error(tmp_path, monkeypatch):
    (table := tmp_path / "t.csv").write_text("file,turned_deg\n./IMG_1.jpg,5\n")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(TiltError, match=r"line 2: .* fits several"):
        turns(table, "lib/2020")


@pytest.mark.parametrize("make", [os.symlink, shutil.copytree])
def test_rows_hold_for_a_linked_or_copied_folder(table_of, lib, tmp_path, make):
    table = table_of({"IMG_1.jpg": 5, "2020/IMG_1.jpg": 7})
    make(lib, tmp_path / "other")
    assert turns(table, "../other") == {"outer": 5, "inner": 7}
    assert turns(table, "../other/2020") == {"inner": 7}


def test_rows_hold_for_a_moved_folder_and_name_a_photo_that_is_gone(lib, tmp_path):
    outcomes = [Outcome(str(lib / "IMG_1.jpg"), turned_deg=5), Outcome(str(lib / "2020/IMG_1.jpg"), turned_deg=7)]
    table = write_angles(tmp_path / "t.csv", outcomes)
    lib.rename(tmp_path / "moved")
    assert turns(table, tmp_path / "moved") == {"outer": 5, "inner": 7}
    (tmp_path / "moved/2020/IMG_1.jpg").unlink()
    with pytest.raises(TiltError, match=r"line 3: .* is not among"):
        turns(table, tmp_path / "moved")


def test_a_photo_keeps_its_row_when_its_caption_is_edited_or_it_has_a_twin(table_of, lib):
    before, after = (caption + 500 * "." for caption in ("Rome", "The old port of Genoa"))
    for name in ("IMG_1.jpg", "2020/IMG_1.jpg"):
        (lib / name).write_text(before)
    table = table_of({"IMG_1.jpg": 5, "2020/IMG_1.jpg": 7})
    assert turns(table, "2020") == {before: 7}
    (lib / "2020/IMG_1.jpg").write_text(after)
    assert turns(table, ".") == turns(table, shutil.copytree(lib, "../copy")) == {before: 5, after: 7}


def test_a_row_is_refused_for_another_picture_at_its_path(lib, tmp_path):
    table = write_angles(tmp_path / "t.csv", [Outcome("IMG_1.jpg", turned_deg=5)])
    (lib / "IMG_1.jpg").write_text("the next card")
    with pytest.raises(TiltError, match=r"line 2: .* is no longer the picture"):
        turns(table, ".")


def test_a_row_is_refused_for_a_photo_that_its_tag_has_turned_since(lib, tmp_path):
    sky(90).save(photo := lib / "IMG_1.jpg")
    table = write_angles(tmp_path / "t.csv", [Outcome("IMG_1.jpg", turned_deg=-90)])
    photo.write_bytes(turn_file(photo, -90).content)
    with pytest.raises(TiltError, match="is no longer the picture"):
        turns(table, ".")


def test_a_table_in_the_output_folder_names_the_photos_and_not_their_copies(lib, tmp_path, monkeypatch):
    OutputFolder(tmp_path / "out", Ledger(LEDGER)).place(Path("2020/IMG_1.jpg"), lib / "2020/IMG_1.jpg", b"turned")
    (table := tmp_path / "out/t.csv").write_text("file,turned_deg\n2020/IMG_1.jpg,5\n")
    monkeypatch.chdir(tmp_path)
    assert turns(table, "lib") == {"outer": 0, "inner": 5}


def test_two_angles_for_one_photo_are_an_error(tmp_path):
    (table := tmp_path / "t.csv").write_text("file,turned_deg\n2020\\IMG_1.jpg,5\n./2020/img_1.JPG,6\n")
    with pytest.raises(TiltError, match=r"line 3: .* in line 2, with another angle"):
        turns(table, ".")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse many of these names")
def test_a_dry_runs_table_loads_whatever_the_names(tmp_path):
    rng = np.random.default_rng(0)
    pieces = [*"aA ,;\"'\t\r\n\\#=@|?%\x85\xa0\u2028\u00e9\udce9\udce8", "e\u0301", ".jpg", "<U+000A>", "file", "tilt"]
    names = {"".join(rng.choice(pieces, rng.integers(1, 6))) + rng.choice([".jpg", ""]) for _ in range(1500)}
    wanted = {Path(name): round(float(rng.uniform(-180, 180)), 3) for name in sorted(names)}
    for file in wanted:
        file.touch()
    table = write_angles(tmp_path / "t.csv", [Outcome(str(file), turned_deg=turn) for file, turn in wanted.items()])
    decisions = read_decisions(table, [Source(file, file) for file in wanted])
    assert {file: decision.turn_deg for file, decision in decisions.items()} == wanted
    assert ";=" not in table.read_text("utf-8")
