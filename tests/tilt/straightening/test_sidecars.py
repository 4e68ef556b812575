import json
import shutil

import pytest

from tests.raw_files import write_dng
from tests.stand_ins import sky
from tests.tilt.straightening.sidecar_files import fields, xmp
from tilt_keras.core.outputs import find_sources
from tilt_keras.photos.finding import PhotoFinder
from tilt_keras.tilt.decision import Decision
from tilt_keras.tilt.straightening.job import Options
from tilt_keras.tilt.straightening.sidecars import write_sidecars

EDITED = xmp('crs:Exposure2012="+0.50" crs:HasCrop="False"')


@pytest.fixture
def shoot(tmp_path):
    (tmp_path / "in").mkdir()
    write_dng(tmp_path / "in/a.dng", sky(6, (256, 384)), orientation=6, preview=True)
    return tmp_path / "in"


@pytest.fixture
def hand_over(stand_in, shoot):
    def run(out, turn=-6, sidecars=(".xmp",), **options):
        sources = find_sources([shoot], PhotoFinder(every_raw=True).find)
        decisions = {source.file: Decision(turn, "asked for") for source in sources}
        options = Options(stand_in, fast=True, sidecars=sidecars, **options)
        return list(write_sidecars(sources, out, options, decisions, workers=1))

    return run


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.glob("[!.]*")}


def test_the_command_writes_sidecars_for_the_photos_to_turn_and_no_pixels(command, stand_in, shoot, tmp_path):
    sky(0).save(shoot / "level.jpg")
    sky(-5).save(shoot / "b.jpg")
    (shoot / "unknown.cr3").write_bytes(b"from a camera that LibRaw does not know" * 9)
    before = contents(shoot)
    flags = ("--sidecars", "--pp3", "--fast", "--model", stand_in, "--json", "--workers", 1)
    lines = list(map(json.loads, command("straighten", "in", "-o", "out", *flags, status=1).stdout.splitlines()))
    assert ["error" in line for line in lines] == [False, False, False, True]
    assert contents(shoot) == before and set(contents(tmp_path / "out")) == {"a.xmp", "a.dng.pp3", "b.xmp", "b.jpg.pp3"}
    written = fields((tmp_path / lines[0]["output"]).read_bytes())
    assert (written["ImageWidth"], written["Orientation"]) == ("384", "6")
    assert float(written["CropAngle"]) == lines[0]["turned_deg"] == pytest.approx(-6, abs=1)


@pytest.mark.parametrize("folder", ["in", "out"])
def test_a_rerun_corrects_or_removes_its_own_sidecar(hand_over, tmp_path, folder):
    for turn in (-6, 2):
        hand_over(tmp_path / folder, turn)
        assert float(fields((tmp_path / folder / "a.xmp").read_bytes())["CropAngle"]) == turn
    hand_over(tmp_path / folder, 0)
    assert set(contents(tmp_path / folder)) <= {"a.dng"}


def test_in_another_folder_the_users_edits_are_kept_in_a_copy(hand_over, shoot, tmp_path, usual_umask):
    (shoot / "a.XMP").write_bytes(EDITED)
    (shoot / "a.XMP").chmod(0o600)
    hand_over(out := tmp_path / "out", update_sidecars=True)
    assert fields(contents(out)["a.XMP"]).items() > {"Exposure2012": "+0.50", "CropAngle": "-6.000"}.items()
    assert contents(shoot)["a.XMP"] == EDITED and (out / "a.XMP").stat().st_mode & 0o777 == 0o600
    (out / "a.XMP").write_bytes(b"edited since")
    assert "a.XMP is another file" in hand_over(out, 2, update_sidecars=True)[0].error
    assert contents(out) == {"a.XMP": b"edited since"}


def test_the_users_own_sidecar_changes_only_on_request_and_can_be_restored(hand_over, shoot):
    (shoot / "a.xmp").write_bytes(EDITED)
    (outcome,) = hand_over(shoot)
    assert not outcome.turned_deg and "--update-sidecars" in outcome.reason
    hand_over(shoot, update_sidecars=True, dry_run=True)
    assert contents(shoot)["a.xmp"] == EDITED
    for turn in (-6, 92, 92):
        hand_over(shoot, turn, update_sidecars=True)
    assert "--update-sidecars" in hand_over(shoot, 0)[0].reason
    assert fields(contents(shoot)["a.xmp"]).items() > {"Exposure2012": "+0.50", "CropAngle": "2.000"}.items()
    hand_over(shoot, 0, update_sidecars=True)
    assert contents(shoot)["a.xmp"] == EDITED


@pytest.mark.parametrize("place", ["a.xmp", "a.dng.pp3", "our own, edited since", "inside the photo", "inside a DNG"])
def test_a_crop_is_never_overridden(hand_over, shoot, place):
    if place == "our own, edited since":
        hand_over(shoot, -6, (".xmp", ".pp3"))
        (shoot / "a.xmp").write_bytes(contents(shoot)["a.xmp"].replace(b"-6.000", b"-5.500"))
    elif place == "inside the photo":
        (shoot / "a.dng").unlink()
        sky(6).save(shoot / "a.jpg", xmp=xmp('crs:HasCrop="True"'))
    elif place == "inside a DNG":
        write_dng(shoot / "a.dng", sky(6), xmp=xmp('crs:HasCrop="True"'))
    else:
        (shoot / place).write_bytes(xmp('crs:HasCrop="True"') if place == "a.xmp" else b"[Crop]\nEnabled=true\n")
    before = contents(shoot)
    (outcome,) = hand_over(shoot, 3, (".xmp", ".pp3"), update_sidecars=True)
    assert not outcome.turned_deg and "already cropped" in outcome.reason and contents(shoot) == before


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.xmp", EDITED[:-40]), ("a.xmp", b"<html/>"), ("a.dng.pp3", b"\xff"), ("a.dng.pp3", b"text")],
)
def test_a_damaged_sidecar_is_named_and_nothing_is_written(hand_over, shoot, name, content):
    (shoot / name).write_bytes(content)
    (outcome,) = hand_over(shoot, -6, (".xmp", ".pp3"), update_sidecars=True)
    assert f"{name} cannot be read" in outcome.error
    assert set(contents(shoot)) == {"a.dng", name} and contents(shoot)[name] == content


def test_of_a_pair_the_raw_file_gets_the_xmp(hand_over, shoot, tmp_path):
    sky(6).save(shoot / "a.JPG")
    jpeg, raw = hand_over(tmp_path / "out")
    assert jpeg.reason == "a.xmp belongs to a.dng" and raw.output
    assert fields(contents(tmp_path / "out")["a.xmp"])["Orientation"] == "6"


def test_a_sidecar_is_not_put_beside_another_picture_of_its_name(hand_over, shoot, tmp_path):
    (out := tmp_path / "out").mkdir()
    sky(0).save(out / "a.jpg")
    assert "another picture" in hand_over(out)[0].error and set(contents(out)) == {"a.jpg"}
    shutil.copy(shoot / "a.dng", out)
    assert hand_over(out)[0].output


@pytest.mark.parametrize("turn", [0, 2])
def test_the_sidecar_of_an_identical_photo_with_a_number_is_spared(hand_over, shoot, tmp_path, turn):
    (shoot / "a.dng").rename(shoot / "a-2.dng")
    hand_over(out := tmp_path / "out")
    before = contents(out)
    (shoot / "a-2.dng").rename(shoot / "a.dng")
    hand_over(out, turn)
    assert contents(out).items() >= before.items() and (out / "a.xmp").exists() == bool(turn)
