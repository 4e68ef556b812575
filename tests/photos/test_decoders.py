import zlib

import numpy as np
import pytest
from PIL import PngImagePlugin

from tests.photos.writing.pictures import encoded, opened, scene, segment, xmp
from tilt_keras.photos import decoders
from tilt_keras.photos.jpeg_segments import header, parse_jpeg
from tilt_keras.photos.reading import PhotoError, open_photo, read_photo
from tilt_keras.photos.writing import turn_file
from tilt_keras.photos.writing.png import Chunk, parse_png, png_file

JPEG_OPTIONS = [{}, {"optimize": True, "subsampling": 0}, {"restart_marker_rows": 1}]


@pytest.fixture
def stored(tmp_path):
    def store(content):
        (file := tmp_path / "photo").write_bytes(content)
        return file

    return store


def trailers(count):
    """None, a phone's notes, and videos, whose bytes hold any marker."""
    rng = np.random.default_rng(0)
    return [b"", b"Image_UTC_Data1500000000000SEFT", *(b"\0\0\0 ftypisom" + rng.bytes(3000) for _ in range(count))]


def test_an_arithmetic_jpeg_reads_the_same_wherever_its_data_lies(stored):
    # To this decoder, any bytes are some picture.
    plain = parse_jpeg(encoded(scene(), "JPEG"))
    tables = header([one for one in plain.segments if one.marker != 0xC4]).replace(b"\xff\xc0", b"\xff\xc9")
    expected = opened(tables + plain.scans).copy()
    file = stored(tables + segment(0xFE, bytes(2**16 - len(tables) - 30)) + plain.scans)
    assert read_photo(file, 600).tobytes() == expected.tobytes()
    assert opened(turn_file(file, 5).content).format == "JPEG"


@pytest.mark.parametrize("options", JPEG_OPTIONS)
def test_a_jpeg_with_every_line_needs_no_end_marker(stored, options):
    whole = encoded(scene(), "JPEG", **options)
    turned = turn_file(stored(whole), 5).content
    for trailer in trailers(40):
        file = stored(whole[:-2] + trailer)
        assert read_photo(file, 600).tobytes() == opened(whole).tobytes()
        assert turn_file(file, 90).content.endswith(whole[-50:-2] + trailer)
        result = turn_file(file, 5)
        assert result.content == turned
        assert result.left_behind == ("motion" if b"ftyp" in trailer else "data after the picture",)


@pytest.mark.parametrize("options", [*JPEG_OPTIONS, {"progressive": True}])
def test_a_jpeg_that_lacks_lines_is_refused_whatever_follows(stored, motorcycle, options):
    whole = encoded(motorcycle, "JPEG", **options)
    for trailer in trailers(10):
        with pytest.raises(PhotoError, match="cut short"):
            read_photo(stored(whole[: len(whole) * 9 // 10] + trailer), 60)


@pytest.mark.parametrize("is_behind_the_pixels", [False, True])
def test_large_metadata_in_a_png_is_no_damage_and_is_kept(stored, is_behind_the_pixels):
    profile, packet = bytes(range(256)) * 6000, xmp(f'xmp:Label="{"x" * 2_000_000}"')
    first, *rest = parse_png(encoded(scene(), "PNG", icc_profile=profile))[0]
    texts = [
        Chunk(b"zTXt", b"Comment\0\0" + zlib.compress(b"y" * 2_000_000)),
        Chunk(b"iTXt", b"XML:com.adobe.xmp\0\1\0\0\0" + zlib.compress(packet)),
    ]
    file = stored(png_file([first, *(rest + texts if is_behind_the_pixels else texts + rest)]))
    assert read_photo(file, 600).tobytes() == scene().tobytes()
    result = turn_file(file, 5)
    assert texts[0].data in result.content and packet in result.content and result.left_behind == ()
    with open_photo(stored(result.content)) as image:
        assert image.info["icc_profile"] == profile


def test_text_in_a_png_cannot_fill_the_memory(stored, monkeypatch):
    monkeypatch.setattr(decoders, "LONGEST_METADATA", 2500)
    texts = PngImagePlugin.PngInfo()
    for name in ("a", "b", "c", "d", "XML:com.adobe.xmp"):
        texts.add_text(name, name * 1000, zip=True)
    with open_photo(file := stored(encoded(scene(), "PNG", pnginfo=texts))) as image:
        assert list(image.info) == ["a", "b", "c"]
    assert turn_file(file, 5).left_behind == ("damaged text",)
