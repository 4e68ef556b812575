import struct
import zlib

import cv2
import numpy as np
import pytest
from PIL import PngImagePlugin
from PIL.ExifTags import Base

from tests.photos.writing.pictures import deep_scene, difference, encoded, exif, opened, scene, shown
from tilt_keras.photos.turning import turn_array, turn_image
from tilt_keras.photos.writing.png import Chunk, parse_png, png_file


def decoded_by_opencv(content):
    return cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_UNCHANGED)


@pytest.mark.parametrize(("colour_type", "channels"), [(0, 1), (4, 2), (2, 3), (6, 4)])
def test_png_keeps_sixteen_bits_and_its_colour_type(turn, colour_type, channels):
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in deep_scene(channels))
    header = struct.pack(">IIBB3x", 96, 64, 16, colour_type)
    source = png_file([Chunk(b"IHDR", header), Chunk(b"IDAT", zlib.compress(rows))])
    result = turn(source)
    assert (result.content[24:26], result.left_behind) == (source[24:26], ())
    assert difference(decoded_by_opencv(result.content), turn_array(decoded_by_opencv(source), 5)) < 0.5


def test_png_keeps_text_colour_and_safe_chunks_and_names_the_unsafe(turn):
    chunks = PngImagePlugin.PngInfo()
    chunks.add_text("Title", "Sea", zip=True)
    chunks.add_itxt("Author", "Søren")
    chunks.add(b"gAMA", (45_455).to_bytes(4))
    chunks.add(b"prIv", b"safe to copy")
    chunks.add(b"prIV", b"depends on the pixels")
    source = encoded(scene(), "PNG", pnginfo=chunks, dpi=(300, 300))
    result = turn(source)
    kept = [chunk for chunk in parse_png(source)[0] if chunk.name not in (b"IHDR", b"IDAT", b"prIV")]
    assert parse_png(result.content)[0][1:-1] == kept
    assert result.left_behind == ("private chunks",)


def test_png_updates_exif_that_is_written_out_in_hex(turn):
    chunks, block = PngImagePlugin.PngInfo(), exif(6)
    chunks.add_text("Raw profile type exif", f"\nexif\n{len(block):8}\n{block.hex()}\n", zip=True)
    chunks.add_text("exif:Orientation", "6")
    result = opened(turn(encoded(scene(), "PNG", pnginfo=chunks), 90).content)
    assert (result.getexif()[Base.Orientation], result.getexif()[Base.Make]) == (1, "Maker")
    assert result.text["exif:Orientation"] == "1" and np.array_equal(result, scene())


@pytest.mark.parametrize("turn_deg", [5, 90])
@pytest.mark.parametrize(("mode", "transparency"), [("1", None), ("L", 128), ("P", None), ("P", 3), ("LA", None)])
def test_png_stores_exactly_the_turned_pixels(turn, mode, transparency, turn_deg):
    image = scene().quantize(16) if mode == "P" else scene().convert(mode)
    source = encoded(image, "PNG", **({} if transparency is None else {"transparency": transparency}))
    result, expected = opened(turn(source, turn_deg).content), turn_image(opened(source), turn_deg)
    assert result.mode == expected.mode
    assert np.array_equal(result.convert("RGBA"), expected.convert("RGBA"))


@pytest.mark.parametrize(("format_name", "options"), [("WEBP", {"lossless": True}), ("BMP", {}), ("PPM", {})])
def test_lossless_stays_lossless(turn, format_name, options):
    assert np.array_equal(shown(turn(encoded(scene(), format_name, **options)).content), turn_image(scene(), 5))


def test_bmp_keeps_alpha(turn):
    pixels = (deep_scene(4) >> 8).astype(np.uint8)
    result = turn(cv2.imencode(".bmp", pixels)[1].tobytes())
    assert np.array_equal(np.asarray(opened(result.content))[..., [2, 1, 0, 3]], turn_array(pixels, 5))


@pytest.mark.parametrize("is_text", [False, True])
def test_ppm_keeps_its_depth_and_comments(turn, is_text):
    pixels = deep_scene(3, bits=12)
    samples = " ".join(map(str, pixels.ravel())).encode() if is_text else pixels.astype(">u2").tobytes()
    result = turn(b"P%d\n# scanner\n96 64\n4095\n" % (3 if is_text else 6) + samples).content
    assert result.startswith(b"P6\n# scanner\n") and b"\n4095\n" in result[:30]
    assert difference(decoded_by_opencv(result)[..., ::-1], turn_array(pixels, 5)) == 0
