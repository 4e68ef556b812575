"""Photos whose pixels `straighten` does not rewrite."""

import json

import pytest

from tests.photos.writing.pictures import encoded
from tests.raw_files import write_dng
from tests.stand_ins import sky


def lines(result):
    return {record.pop("file")[3:]: record for record in map(json.loads, result.stdout.splitlines())}


def test_raw_files_are_measured_and_reach_the_output_unchanged(command, stand_in, tmp_path):
    (folder := tmp_path / "in").mkdir()
    write_dng(folder / "a.dng", sky(6), orientation=6)
    sky(6).save(folder / "a.jpg")
    flags = ("--model", stand_in, "--fast", "--json", "--workers", 1)
    tilts = {name: line["tilt_deg"] for name, line in lines(command("predict", "in", *flags)).items()}
    assert tilts == pytest.approx({"a.dng": 6, "a.jpg": 6}, abs=1)
    (folder / "b.CR3").write_bytes(b"from a camera that LibRaw does not know" * 9)
    done = lines(command("straighten", "in", "-o", "out", *flags))
    assert done["a.jpg"]["turned_deg"] and not done["a.dng"]["turned_deg"]
    assert "--sidecars" in done["a.dng"]["reason"] and "not measured" in done["b.CR3"]["reason"]
    for name in ("a.dng", "b.CR3"):
        assert (tmp_path / "out" / name).read_bytes() == (folder / name).read_bytes()


def test_a_slightly_tilted_motion_photo_is_copied_whole_unless_its_turn_is_asked_for(command, stand_in, tmp_path):
    (folder := tmp_path / "in").mkdir()
    for name, tilt_deg in (("slight.jpg", 4), ("steep.jpg", 9)):
        (folder / name).write_bytes(encoded(sky(tilt_deg), "JPEG") + b"\0\0\0\x18ftypmp42")
    flags = ("--model", stand_in, "--fast", "--json", "--workers", 1)
    done = lines(command("straighten", "in", "-o", "out", *flags))
    assert "motion" in done["slight.jpg"]["reason"] and not done["slight.jpg"]["turned_deg"]
    assert (tmp_path / "out/slight.jpg").read_bytes() == (folder / "slight.jpg").read_bytes()
    assert done["steep.jpg"]["turned_deg"] and done["steep.jpg"]["left_behind"] == ["motion"]
    assert lines(command("straighten", "in", "--dry-run", "--eager", *flags))["slight.jpg"]["turned_deg"]
