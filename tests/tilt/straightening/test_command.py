import csv
import json
import shutil
from functools import partial

import pytest
from PIL import Image


@pytest.fixture
def straighten(command, stand_in):
    return partial(command, "straighten", "--fast", "--model", stand_in)


def by_name(result):
    return {record["file"].replace("\\", "/"): record for record in map(json.loads, result.stdout.splitlines())}


def test_bad_files_are_named_and_the_rest_go_on(straighten, library, tmp_path):
    (library / "cut.jpg").write_bytes((library / "level.jpg").read_bytes()[:4000])
    (library / "empty.png").touch()
    records = by_name(straighten("in", "-o", "out", "--json", "--workers", 2, status=1))
    assert {name for name, record in records.items() if "error" in record} == {"in/cut.jpg", "in/empty.png"}
    assert (tmp_path / records["in/trip/tilted.jpg"]["output"]).is_file()
    assert records["in/level.jpg"]["turned_deg"] == 0


def test_an_edited_dry_run_is_obeyed(straighten, library, tmp_path):
    shutil.copy(library / "trip/tilted.jpg", tmp_path / "=1+1.jpg")
    straighten("in", "=1+1.jpg", "-o", "out", "--dry-run")
    assert [file.name for file in (tmp_path / "out").iterdir()] == ["angles.csv"]
    header, level, tilted, formula = csv.reader((tmp_path / "out/angles.csv").read_text("utf-8-sig").splitlines())
    assert formula[0] == "./=1+1.jpg"

    with (tmp_path / "edited.csv").open("w", newline="") as stream:
        csv.writer(stream, delimiter=";").writerows([header, [level[0], "90,0"], formula])
    records = by_name(straighten("in", "=1+1.jpg", "-o", "out", "--angles", "edited.csv", "--json"))
    assert [record["turned_deg"] for record in records.values()] == [90, 0, float(tilted[1])]
    assert Image.open(tmp_path / "out/level.jpg").getexif()[274] == 8

    (tmp_path / "typo.csv").write_text("file,turned_deg\nlevl.jpg,3\n")
    assert "line 2: levl.jpg is not among" in straighten("in", "-o", "o", "--angles", "typo.csv", status=1).stderr


def test_what_is_made_from_a_private_photo_is_private(straighten, library, tmp_path, usual_umask):
    def modes(out):
        straighten("in", "-o", out, "--report", "--csv", f"{out}/angles.csv")
        found = {file.name: file.stat().st_mode & 0o777 for file in (tmp_path / out).rglob("[!.]*.*")}
        previews = sorted(found.pop(file.name) for file in (tmp_path / out / "report_files").iterdir())
        assert previews == sorted([found["level.jpg"], found["tilted.jpg"]])
        return found

    assert modes("open") == dict.fromkeys(["level.jpg", "tilted.jpg", "angles.csv", "report.html"], 0o644)
    (library / "trip").chmod(0o700)
    assert modes("closed") == {"level.jpg": 0o644, "tilted.jpg": 0o600, "angles.csv": 0o600, "report.html": 0o600}
