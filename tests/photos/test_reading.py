import struct
import zlib

import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image, ImageOps

from tilt_keras.photos.finding import PhotoFinder
from tilt_keras.photos.reading import PhotoError, read_photo


def distance(first, second):
    assert first.size == second.size
    return np.abs(np.asarray(first, float) - np.asarray(second.convert("RGB"), float)).mean()


@pytest.fixture(scope="module")
def small(motorcycle):
    return motorcycle.resize((120, 80))


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied_once(tmp_path, small, orientation, suffix):
    stored = small.copy()
    stored.getexif()[ExifTags.Base.Orientation] = orientation
    stored.save(tmp_path / f"a.{suffix}", exif=stored.getexif())
    assert distance(read_photo(tmp_path / f"a.{suffix}", 600), ImageOps.exif_transpose(stored)) < 10


def test_every_kind_of_array_and_mode_gives_the_same_picture(small):
    pixels = np.asarray(small)
    for array in (pixels / 255, pixels.astype(np.float32), pixels.astype(np.uint16) * 257, pixels.astype(int)):
        assert distance(read_photo(array, 600), small) < 2
    for mode in ("CMYK", "RGBA", "YCbCr"):
        assert distance(read_photo(small.convert(mode), 600), small) < 2
    grey = small.convert("L")
    assert distance(read_photo(Image.fromarray(np.asarray(grey).astype(np.uint16) * 257), 600), grey) < 6


def test_files_that_trip_pillow_read_as_a_viewer_shows_them(tmp_path, small):
    on_its_side = [(ExifTags.Base.Orientation, "H", 1, 6)]
    stored = np.rot90(np.asarray(small))
    tifffile.imwrite(tmp_path / "grey.tif", stored[..., 1], extratags=on_its_side)
    planes = np.moveaxis(stored, 2, 0).astype(np.uint16) * 257
    tifffile.imwrite(tmp_path / "planes.tif", planes, photometric="rgb", planarconfig="separate", extratags=on_its_side)
    small.save(tmp_path / "exif.jpg", quality=98, subsampling=0, exif=b"Exif\0\0garbled header")
    assert distance(read_photo(tmp_path / "grey.tif", 600), small.getchannel("G")) == 0
    assert distance(read_photo(tmp_path / "planes.tif", 600), small) == 0
    assert distance(read_photo(tmp_path / "exif.jpg", 600), small) < 2


def test_a_large_photo_is_shrunk_to_the_short_side(tmp_path, motorcycle):
    motorcycle.resize((2400, 1600)).save(tmp_path / "a.jpg")
    assert read_photo(tmp_path / "a.jpg", 300).size == (450, 300)


def test_bad_files_are_refused_with_a_reason(tmp_path, motorcycle):
    motorcycle.save(tmp_path / "whole.jpg")
    motorcycle.save(tmp_path / "preview.tif", tiffinfo={ExifTags.Base.NewSubfileType: 1})
    header = b"IHDR" + struct.pack(">2I5B", 17_000, 17_000, 8, 2, 0, 0, 0)
    huge = b"\x89PNG\r\n\x1a\n\0\0\0\x0d" + header + struct.pack(">I", zlib.crc32(header)) + b"\0\0\0\0IDAT"
    cases = {
        "cut.jpg": ((tmp_path / "whole.jpg").read_bytes()[:9000], "cut short"),
        "empty.jpg": (b"", "empty"),
        "text.jpg": (b"hello", "not a picture"),
        "raw.NEF": ((tmp_path / "preview.tif").read_bytes(), "not a picture"),
        "raw.tif": ((tmp_path / "preview.tif").read_bytes(), "preview of a RAW"),
        "huge.png": (huge, "260 megapixels"),
    }
    for name, (content, reason) in cases.items():
        (tmp_path / name).write_bytes(content)
        with pytest.raises(PhotoError, match=reason):
            read_photo(tmp_path / name, 600)
    with pytest.raises(PhotoError, match="No such file"):
        read_photo(tmp_path / "missing.jpg", 600)
    with pytest.raises(PhotoError, match="must be"):
        read_photo(np.zeros((3, 50, 50)), 600)


def test_files_from_real_cameras_read_upright(test_data):
    pictures = {file.name: read_photo(file, 120) for file in PhotoFinder().find(test_data / "formats")}
    for number in range(2, 9):
        assert distance(pictures[f"Landscape_{number}.jpg"], pictures["Landscape_1.jpg"]) < 5
    for name in ("kimono.rotate90.avif", "kimono.mirror-horizontal.avif"):
        assert distance(pictures[name], pictures["kimono.avif"]) < 5
