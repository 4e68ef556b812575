import os
import sys

import numpy as np
import pytest
from PIL import ExifTags, Image

from tests.photos.writing.pictures import difference, scene
from tests.raw_files import write_dng
from tilt_keras.photos.finding import PhotoFinder
from tilt_keras.photos.reading import PhotoError, open_photo, read_photo, shown_size
from tilt_keras.photos.writing import turn_file

PICTURE = scene(300, 200)
RED = (200, 30, 30)


def shows_the_picture(image):
    """A developer sets its own brightness."""
    return np.corrcoef(np.ravel(image), np.ravel(PICTURE.resize(image.size)))[0, 1] > 0.97


@pytest.mark.parametrize("preview", [None, True])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_raw_file_reads_upright_by_its_preview_or_developed(tmp_path, orientation, preview):
    file = write_dng(tmp_path / "a.DNG", PICTURE, orientation, preview)
    assert shown_size(file) == (300, 200)
    for side, size in ((80, (120, 80)), (600, (300, 200))):
        image = read_photo(file, side)
        assert image.size == size and shows_the_picture(image)


@pytest.mark.parametrize(
    ("size", "is_used"),
    [((150, 100), True), ((151, 100), True), ((90, 60), False), ((178, 100), False), ((100, 150), False)],
)
def test_only_a_preview_of_enough_pixels_and_the_right_shape_is_used(tmp_path, size, is_used):
    image = read_photo(write_dng(tmp_path / "a.dng", PICTURE, preview=Image.new("RGB", size, RED)), 100)
    assert difference(image, Image.new("RGB", image.size, RED)) < 3 if is_used else shows_the_picture(image)


@pytest.mark.parametrize("marker", [b"\xff\xc0\0\x11", b"\xff\xdb\0\x43"])
def test_a_file_with_a_damaged_preview_is_developed(tmp_path, marker):
    file = write_dng(tmp_path / "a.dng", PICTURE, preview=Image.new("RGB", (300, 200), RED))
    file.write_bytes(file.read_bytes().replace(marker, b"\xff\xfe" + marker[2:], 1))
    assert shows_the_picture(read_photo(file, 100))


@pytest.mark.parametrize("taken", ["2024:05:01 12:00:00", None])
def test_the_time_of_the_shot_is_known_if_the_file_states_it(tmp_path, taken):
    with open_photo(write_dng(tmp_path / "a.dng", PICTURE, taken=taken)) as image:
        assert image.getexif().get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.DateTimeOriginal) == taken


@pytest.mark.skipif(sys.platform != "linux", reason="other systems' names are Unicode")
def test_a_name_that_is_not_unicode_opens(tmp_path):
    file = write_dng(tmp_path / "a.dng", PICTURE).rename(tmp_path / os.fsdecode(b"caf\xe9.dng"))
    assert shows_the_picture(read_photo(file, 100))


def test_a_cut_file_is_refused_and_none_is_rewritten(tmp_path):
    file = write_dng(tmp_path / "a.dng", PICTURE)
    with pytest.raises(PhotoError, match="--sidecars"):
        turn_file(file, 3)
    file.write_bytes(file.read_bytes()[:60_000])
    with pytest.raises(PhotoError, match=r"cut short \(\w\w"):
        read_photo(file, 100)


def test_without_rawpy_the_line_that_installs_it_is_named(tmp_path, monkeypatch):
    file, finder = write_dng(tmp_path / "a.dng", PICTURE), PhotoFinder()
    monkeypatch.setitem(sys.modules, "rawpy", None)
    assert not list(finder.find(tmp_path))
    assert 'pip install ".[raw]"' in finder.skipped_summary()
    with pytest.raises(PhotoError, match=r'pip install "\.\[raw\]"'):
        read_photo(file, 100)
