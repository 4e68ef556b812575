import csv

import numpy as np
import pytest

from tilt_keras.core.errors import TiltError
from tilt_keras.tilt.angle_table import TILT_COLUMNS, lists_tilts, read_angle_table


def read(tmp_path, content):
    (table := tmp_path / "labels.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    return [(row.file, row.angle_deg) for row in read_angle_table(table, TILT_COLUMNS)[1]]


@pytest.mark.parametrize(
    "text",
    [
        "file,tilt_deg\na.jpg,-1.5\nb c.jpg,12\n",
        "\ufeffFile;Tilt_Deg\r\na.jpg;-1,5\r\nb c.jpg;12\r\n",
        "file\ttilt deg\ra.jpg\t−1.5°\rb c.jpg\t+12 deg",
        'My labels, 2026\n\nnote,tilt_deg,file,\n,,,\nx, "-1,5", a.jpg,\n\n,1.2e1,b c.jpg,\n',
        "sep=;\nFilename;Tilt (deg)\na.jpg;-1.5\n# second card\nFilename;Tilt (deg)\nb c.jpg;12.0\n",
    ],
)
def test_tables_as_people_save_them_read_the_same(tmp_path, text):
    assert read(tmp_path, text) == [("a.jpg", -1.5), ("b c.jpg", 12)]
    assert lists_tilts(tmp_path / "labels.csv")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("file,tilt_deg\na.jpg,1,5\n", "line 2, has more cells"),
        ("file,tilt_deg,\na.jpg,1,5\n", "line 2, has more cells"),
        ("file,tilt_deg\n\na.jpg,left\n", "line 3: 'left' is not an angle"),
        ("file,tilt_deg\na.jpg,nan\n", "from -360 to 360"),
        ("file,tilt_deg\n,3\n", "names no file"),
        ("file,tilt_deg,tilt_deg\na,1,2\n", "two tilt_deg columns"),
        ("a.jpg,3\n", "needs a header row"),
        ("file,tilt_deg\né.jpg,3\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_an_unclear_table_names_the_cause(tmp_path, content, message):
    with pytest.raises(TiltError, match=message):
        read(tmp_path, content)


def test_a_table_of_classes_is_not_taken_for_tilts(tmp_path):
    (tmp_path / "labels.csv").write_text("file,label\na.jpg,stilt\nb.jpg,tilted tower\n")
    assert not lists_tilts(tmp_path / "labels.csv")


@pytest.mark.parametrize("separator", ",;\t")
def test_any_name_and_angle_survive_a_round_trip(tmp_path, separator):
    rng = np.random.default_rng(0)
    rows = [("p" + "".join(rng.choice(list("ab ,;\"'é\t#"), 8)) + ".jpg", rng.uniform(-360, 360)) for _ in range(200)]
    with (tmp_path / "t.csv").open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream, delimiter=separator).writerows([("file", "tilt_deg"), *rows])
    assert read(tmp_path, (tmp_path / "t.csv").read_bytes()) == rows


@pytest.mark.parametrize(
    "text",
    [
        "file,degrees\na.jpg,7\nb.jpg,8\n",
        "Datei;Winkel\na.jpg;7\nb.jpg;725\nc.jpg;8\n",
        "My photos, 2026\nimage,value\na.jpg,3\n",
        "file,label\na.jpg,2\nb.jpg,-1.5\n",
        "file,label\na.jpg,0\nb.jpg,270\n",
        "file,orientation\na.jpg,left\n",
        "a.jpg,7\nb.jpg,8\n",
        "",
    ],
)
def test_what_may_be_angles_under_an_unknown_header_is_an_error_that_says_what_to_do(tmp_path, text):
    with pytest.raises(TiltError, match=r"columns file and tilt_deg.*or rename the file"):
        read(tmp_path, text)
    assert lists_tilts(tmp_path / "labels.csv")


@pytest.mark.parametrize(
    "text", ["id,class_id\n001,3\n002,0\n", "filename,width,class,xmin\na.jpg,320,cat,12\n", "file,year\na.jpg,2019\n"]
)
def test_a_data_sets_own_numbers_are_not_taken_for_tilts(tmp_path, text):
    (tmp_path / "labels.csv").write_text(text)
    assert not lists_tilts(tmp_path / "labels.csv")


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ('file,tilt_deg,scene\na.jpg,1,"hall\nb.jpg,2,town\n', 2),
        ('file;tilt_deg;scene\na.jpg;1;hall\n\nb.jpg;2;"town', 4),
        ('file,tilt_deg,scene\na.jpg,1,"hall\nb.jpg,2,town\nc.jpg,3,"yard\nd.jpg,4,yard\n', 2),
        ('file,tilt_deg\n"a.jpg,1\n"b.jpg,2\n', 2),
        ('file,"tilt_deg\na.jpg,1\n', 1),
        pytest.param('file,tilt_deg,scene\na.jpg,1,"hall\n' + "b.jpg,2,town\n" * 20_000, 2, id="long"),
    ],
)
def test_an_open_quote_names_its_line(tmp_path, text, line):
    with pytest.raises(TiltError, match=f"line {line}: a quote"):
        read(tmp_path, text)
    assert lists_tilts(tmp_path / "labels.csv")


def test_a_quoted_cell_may_have_line_breaks(tmp_path):
    text = 'file;"Tilt\n(deg)";note\na.jpg;1;"dark;\nblurred"\nb.jpg;2;"last\none"'
    assert read(tmp_path, text) == [("a.jpg", 1), ("b.jpg", 2)]
