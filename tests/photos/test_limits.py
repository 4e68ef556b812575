"""The host program's settings, our own size limit, and the computer's memory."""

import io
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

import pytest
from PIL import Image

from tests.photos.writing.pictures import encoded, scene
from tilt_keras import TiltEstimator
from tilt_keras.photos import reading
from tilt_keras.photos.reading import PhotoError, open_photo, open_stream, read_photo
from tilt_keras.photos.writing import turn_file

KINDS = {
    "jpeg": ("JPEG", {}),
    "progressive": ("JPEG", {"progressive": True, "subsampling": 0}),
    "png": ("PNG", {"compress_level": 1}),
    "webp": ("WEBP", {"method": 0}),
    "webp-lossless": ("WEBP", {"lossless": True, "method": 0, "quality": 0}),
    "webp-extended": ("WEBP", {"method": 0, "xmp": b"<x/>"}),
    "tiff": ("TIFF", {"compression": "tiff_lzw", "strip_size": 10**9}),
    "heic": ("HEIF", {"enc_params": {"preset": "ultrafast"}}),
    "avif": ("AVIF", {"speed": 10}),
}
IMPORT_AND_TURN = """
import sys, warnings
from pathlib import Path
import cv2, numpy
from PIL import Image, ImageFile, PngImagePlugin

def settings():
    texts = PngImagePlugin.MAX_TEXT_CHUNK, PngImagePlugin.MAX_TEXT_MEMORY
    return Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES, texts, "HEIF" in Image.OPEN, warnings.filters[:]

before = settings()
from tilt_keras.photos.writing import turn_file
turn_file(Path(sys.argv[1]), 5)
print(settings() == before, "tifffile" in sys.modules or "imagecodecs" in sys.modules)
"""
# Each trial is a child of its own, so that none inherits the memory that another one freed.
WITH_LITTLE_MEMORY = """
import os, resource, sys
from pathlib import Path
import psutil
from tilt_keras.photos.reading import PhotoError, read_photo
from tilt_keras.photos.writing import turn_file

for megabytes in sys.argv[2:]:
    for work in (read_photo, turn_file):
        if os.fork() == 0:
            limit = psutil.Process().memory_info().vms + int(megabytes) * 2**20
            resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
            try:
                work(Path(sys.argv[1]), 5)
            except PhotoError as error:
                print(error, flush=True)
            os._exit(0)
        assert os.wait()[1] == 0
"""
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS")


def output_of(script, *arguments):
    call = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.check_output(call, cwd=Path(__file__).parents[2], text=True).splitlines()


def written(folder, kind, size):
    format_name, options = KINDS[kind]
    (folder / kind).write_bytes(encoded(scene().resize(size), format_name, **options))
    return folder / kind


def test_importing_and_turning_leave_the_hosts_settings_alone_and_load_no_tiff_library(tmp_path):
    assert output_of(IMPORT_AND_TURN, written(tmp_path, "heic", (96, 64))) == ["True False"]


def test_threads_that_overlap_leave_the_hosts_settings_alone(tmp_path):
    file, opened, may_close = written(tmp_path, "jpeg", (96, 64)), Event(), Event()
    limit, filters = Image.MAX_IMAGE_PIXELS, warnings.filters[:]

    def hold_open():
        with open_photo(file):
            opened.set()
            may_close.wait()

    with ThreadPoolExecutor() as pool:
        first = pool.submit(hold_open)
        assert opened.wait(60)
        with open_photo(file):
            may_close.set()
            first.result()
            assert limit == Image.MAX_IMAGE_PIXELS
    assert (Image.MAX_IMAGE_PIXELS, warnings.filters) == (limit, filters)


@pytest.mark.filterwarnings("error")
def test_odd_exif_gives_no_warning(tmp_path):
    scene().save(tmp_path / "a.jpg", exif=b"Exif\0\0II*\0\x08\0\0\0\x09\0")
    assert read_photo(tmp_path / "a.jpg", 600).size == (96, 64)


@pytest.mark.filterwarnings("error")
def test_200_megapixels_are_read_while_pillow_still_refuses_them(tmp_path):
    Image.new("L", (16_320, 12_240), 128).save(tmp_path / "a.jpg")
    assert 0 <= TiltEstimator().predict(tmp_path / "a.jpg").confidence <= 1
    with pytest.raises(Image.DecompressionBombError):
        Image.open(tmp_path / "a.jpg")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", KINDS)
def test_every_format_has_our_size_limit_and_not_pillows(tmp_path, monkeypatch, kind):
    file = written(tmp_path, kind, (1200, 700))
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 400_000)
    monkeypatch.setattr(reading, "MAX_PIXELS", 1200 * 700)
    assert read_photo(file, 700).size == (1200, 700)
    assert open_stream(io.BytesIO(turn_file(file, 1).content)).format == KINDS[kind][0]
    monkeypatch.setattr(reading, "MAX_PIXELS", 1200 * 700 - 1)
    with pytest.raises(PhotoError, match="larger than the limit"):
        read_photo(file, 700)


@on_linux
@pytest.mark.parametrize("kind", KINDS)
def test_too_little_memory_is_not_called_damage(tmp_path, kind):
    reasons = output_of(WITH_LITTLE_MEMORY, written(tmp_path, kind, (3000, 2000)), 2, 12, 24, 36, 50, 70, 95, 130)
    assert set(reasons) == {"too large for this computer's memory"}


@on_linux
def test_a_file_that_is_cut_short_is_still_called_so_with_little_memory(tmp_path):
    file = written(tmp_path, "jpeg", (1200, 700))
    file.write_bytes(file.read_bytes()[:9000])
    reasons = output_of(WITH_LITTLE_MEMORY, file, 30)
    assert [reason.partition(" (")[0] for reason in reasons] == ["damaged or cut short"] * 2
