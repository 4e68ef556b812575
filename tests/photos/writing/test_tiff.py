import io
import struct

import cv2
import numpy as np
import pytest
import tifffile
from PIL.ExifTags import Base

from tests.photos.writing.pictures import MAKER_NOTE, deep_scene, difference, encoded, exif, opened, scene, shown
from tilt_keras.photos.reading import PhotoError
from tilt_keras.photos.turning import turn_array, turn_image


def written(pixels, **options):
    buffer = io.BytesIO()
    tifffile.imwrite(buffer, pixels, metadata=None, **{"photometric": "rgb", **options})
    return buffer.getvalue()


def page(content):
    return tifffile.TiffFile(io.BytesIO(content)).pages[0]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"byteorder": ">", "rowsperstrip": 7},
        {"byteorder": ">", "compression": "zlib", "predictor": True},
        {"tile": (32, 64), "compression": "zlib", "predictor": True},
        {"tile": (48, 64)},
        {"planarconfig": "separate", "compression": "zlib", "rowsperstrip": 20},
        {"bigtiff": True},
        {"compression": "lzw", "predictor": True, "planarconfig": "separate"},
        {"compression": "packbits"},
        {"compression": "lzma"},
        {"compression": "zstd"},
    ],
)
def test_sixteen_bit_colour_survives_every_layout(turn, options):
    pixels = deep_scene(3)
    source = written(pixels.transpose(2, 0, 1) if "planarconfig" in options else pixels, **options)
    result = turn(source)
    assert np.array_equal(page(result.content).asarray(), turn_array(pixels, 5))
    assert (page(result.content).compression, result.left_behind) == (page(source).compression, ())


@pytest.mark.parametrize(
    "options",
    [{"photometric": "separated"}, *({"extrasamples": [kind]} for kind in ("unspecified", "assocalpha", "unassalpha"))],
)
def test_a_fourth_channel_keeps_its_values_and_meaning(turn, options):
    source = page(content := written(deep_scene(4), **options))
    result = page(turn(content, 90).content)
    assert np.array_equal(result.asarray(), np.rot90(deep_scene(4)))
    assert (result.photometric, result.extrasamples) == (source.photometric, source.extrasamples)


def test_sixteen_bit_lzw_stays_lzw(turn):
    result = turn(cv2.imencode(".tif", deep_scene(3))[1].tobytes()).content
    assert opened(result).info["compression"] == "tiff_lzw"
    decoded = cv2.imdecode(np.frombuffer(result, np.uint8), cv2.IMREAD_UNCHANGED)
    assert np.array_equal(decoded, turn_array(deep_scene(3), 5))


@pytest.mark.parametrize("orientation", [1, 6])
@pytest.mark.parametrize(
    ("mode", "compression"),
    [
        ("1", "group4"),
        ("L", "packbits"),
        ("LA", "tiff_lzw"),
        ("P", "tiff_lzw"),
        ("P", "raw"),
        ("CMYK", "tiff_adobe_deflate"),
        ("LAB", "raw"),
        ("I;16", "raw"),
        ("F", "tiff_adobe_deflate"),
    ],
)
def test_mode_compression_and_tags_stay(turn, mode, compression, orientation):
    image = scene().convert("L").convert(mode) if mode == "I;16" else scene().convert(mode)
    tags = {Base.Artist: "Ada", Base.Orientation: orientation, 65_000: "private"}
    source = encoded(image, "TIFF", compression=compression, tiffinfo=tags, dpi=(300, 300))
    result = opened(turn(source).content)
    assert (result.info["compression"], result.info["dpi"]) == (compression, (300, 300))
    assert {tag: result.tag_v2[tag] for tag in tags} == tags | {Base.Orientation: 1}
    assert difference(result, turn_image(opened(source), 5)) < 0.1


@pytest.mark.parametrize("quality", [40, 93])
def test_jpeg_compression_keeps_its_tables(turn, quality):
    source = encoded(scene(), "TIFF", compression="jpeg", quality=quality)
    result = turn(source).content
    assert opened(result).tag_v2[Base.JPEGTables] == opened(source).tag_v2[Base.JPEGTables]
    assert difference(shown(result), turn_image(shown(source), 5)) < 3


def test_a_maker_note_keeps_its_position(turn):
    source = encoded(scene(), "TIFF", exif=exif())
    assert turn(source).content.index(MAKER_NOTE) == source.index(MAKER_NOTE)


def test_layers_and_georeferencing_are_named(turn):
    source = written(
        np.asarray(scene()), extratags=[(33550, "d", 3, (1, 1, 0), False), (37724, 7, 6, b"layers", False)]
    )
    assert turn(source).left_behind == ("georeferencing", "layers")


def with_entry(content, tag, entry):
    """The tag's entry replaced by another: its tag, kind, count and value."""
    position = page(content).tags[tag].offset
    return content[:position] + struct.pack("<HHII", *entry) + content[position + 12 :]


@pytest.mark.parametrize("compression", [None, "lzw", "packbits"])
@pytest.mark.parametrize(
    ("tag", "entry"),
    [
        (Base.StripByteCounts, (Base.StripByteCounts, 4, 1, 0)),
        (Base.StripByteCounts, (65_000, 4, 1, 0)),
        (Base.Software, (Base.Software, 2, 100, 10**8)),
    ],
)
def test_odd_tags_neither_harm_the_pixels_nor_are_logged(turn, caplog, compression, tag, entry):
    result = turn(with_entry(written(deep_scene(3), compression=compression), tag, entry), 90)
    assert np.array_equal(page(result.content).asarray(), np.rot90(deep_scene(3)))
    assert not caplog.records


def test_a_predictor_counts_only_with_a_compression_that_has_one(turn):
    source = with_entry(written(deep_scene(3), compression="packbits"), Base.Software, (Base.Predictor, 3, 1, 2))
    assert np.array_equal(page(turn(source, 90).content).asarray(), np.rot90(deep_scene(3)))


def test_missing_strips_are_not_filled_with_black(turn):
    source = with_entry(written(deep_scene(3), compression="lzw", rowsperstrip=8), Base.ImageLength, (257, 4, 1, 80))
    with pytest.raises(PhotoError, match="incomplete"):
        turn(source)
