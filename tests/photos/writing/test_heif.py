import io
import struct

import imagecodecs
import numpy as np
import pillow_heif
import pytest
from PIL.ExifTags import Base

from tests.photos.writing.pictures import ICC, deep_scene, difference, encoded, exif, opened, scene, turned_by_pillow
from tilt_keras.photos.turning import turn_array
from tilt_keras.photos.writing import heif, turn_file
from tilt_keras.photos.writing.avif import stream_colour
from tilt_keras.photos.writing.heif_container import Box, Item, Property, Reference, container_file, parse_container

PQ = {"color_primaries": 9, "transfer_characteristics": 16, "matrix_coefficients": 9, "full_range_flag": 1}


def deep_avif(pixels, bits=10, **options):
    return imagecodecs.avif_encode(pixels, 90, bitspersample=bits, speed=10, **options)


def av1_layout(content):
    """The byte that states the depth and the sampling."""
    return content[content.index(b"av1C") + 6]


def deep_heic(content):
    return pillow_heif.open_heif(io.BytesIO(content), convert_hdr_to_8bit=False)


@pytest.mark.parametrize(("mode", "channels", "bits"), [("RGB;16", 3, 10), ("RGBA;16", 4, 12), ("L;16", 1, 10)])
def test_heic_keeps_its_depth_and_hdr_description(turn, mode, channels, bits):
    buffer, light = io.BytesIO(), {"max_content_light_level": 1000, "max_pic_average_light_level": 400}
    pixels = deep_scene(channels).tobytes()
    pillow_heif.encode(mode, (96, 64), pixels, buffer, quality=90, bit_depth=bits, content_light_level=light, **PQ)
    result = turn(buffer.getvalue())
    picture = deep_heic(result.content)
    assert (picture.info["bit_depth"], picture.info["content_light_level"], result.left_behind) == (bits, light, ())
    assert PQ.items() <= picture.info["nclx_profile"].items()
    assert difference(np.asarray(picture), turn_array(np.asarray(deep_heic(buffer.getvalue())), 5)) < 150


@pytest.mark.parametrize(("channels", "bits"), [(3, 10), (4, 12), (1, 10), (2, 10)])
@pytest.mark.parametrize("sampling", ["420", "444"])
def test_avif_keeps_its_depth_sampling_and_colour_codes(turn, channels, bits, sampling):
    source = deep_avif(deep_scene(channels, bits), bits, pixelformat=sampling, primaries=9, transfer=16)
    result = turn(source)
    before, after = map(imagecodecs.avif_decode, (source, result.content))
    assert difference(after, turn_array(before, 5)) < 2 ** (bits - 8)
    assert b"nclx" + struct.pack(">HH", 9, 16) in result.content and result.left_behind == ()
    assert av1_layout(result.content) == av1_layout(source)


def test_an_avif_with_its_metadata_behind_the_pixels_stays_deep(turn):
    container = parse_container(deep_avif(deep_scene(3, 10)))
    container.items[9] = Item(b"Exif", b"\0", data=bytes(4) + exif()[6:])
    container.references.append(Reference(b"cdsc", 9, [container.primary]))
    result = turn(source := container_file(container))
    assert (av1_layout(result.content), result.left_behind) == (av1_layout(source), ())
    assert opened(result.content).getexif()[Base.Make] == "Maker"


def test_a_deep_animation_gives_its_first_frame_and_names_the_rest(turn):
    result = turn(deep_avif(np.stack([deep_scene(3, 10)] * 3)))
    assert set(result.left_behind) == {"animation", "10-bit depth"}
    assert difference(opened(result.content), turn_array(deep_scene(3, 8), 5)) < 2


def test_a_quarter_turn_drops_a_manifest(turn):
    result = turn(encoded(scene(), "HEIF") + bytes(Box(b"uuid", bytes(16) + b"jumbc2pa")), 90)
    assert b"c2pa" not in result.content and result.left_behind == ("content credentials",)


@pytest.mark.parametrize("is_sequence", [False, True])
def test_colour_codes_are_read_from_an_av1_stream(is_sequence):
    options = {"save_all": True, "append_images": [scene()]} if is_sequence else {}
    container = parse_container(encoded(scene(), "AVIF", **options))
    assert stream_colour(container.items[container.primary].data) == (1, 13, True)


def test_deep_grey_in_limited_range_keeps_its_contrast(turn):
    ramp = np.tile(np.linspace(64, 940, 96).astype(np.uint16), (64, 1))
    source = bytearray(deep_avif(ramp))
    source[source.index(b"nclx") + 10] = 0
    assert opened(source).convert("L").getextrema() == (0, 255)
    assert difference(opened(turn(source).content), turned_by_pillow(opened(source), 5)) < 1


def test_what_an_avif_crops_away_stays_hidden(turn):
    container = parse_container(encoded(scene(), "AVIF", quality=90))
    aperture = struct.pack(">8i", 60, 1, 40, 1, -8, 1, 2, 1)
    container.items[container.primary].properties.append(Property(Box(b"clap", aperture), True))
    result = opened(turn(container_file(container)).content)
    assert difference(result, turned_by_pillow(scene().crop((10, 14, 70, 54)), 5)) < 4


def test_a_picture_past_hevcs_limits_becomes_a_grid(turn, monkeypatch):
    monkeypatch.setattr(heif, "LONGEST_SINGLE_SIDE", 64)
    monkeypatch.setattr(heif, "TILE", 64)
    result = opened(turn(encoded(scene(), "HEIF", quality=90, icc_profile=ICC)).content)
    assert (result.info["tiling"]["tile_width"], result.info["icc_profile"]) == (64, ICC)
    assert difference(result, turned_by_pillow(scene(), 5).crop((0, 0, *result.size))) < 3


@pytest.mark.parametrize(
    ("kind", "noun"),
    [(b"urn:com:apple:photo:2020:aux:hdrgainmap", "Apple gain map"), (b"urn:mpeg:hevc:2015:auxid:2", "depth")],
)
def test_a_layer_follows_a_quarter_turn_and_is_named_otherwise(turn, kind, noun):
    container = parse_container(encoded(scene(), "HEIF", thumbnails=[32]))
    picture = container.items[container.primary]
    properties = [*picture.properties, Property(Box(b"auxC", bytes(4) + kind + b"\0"), True)]
    container.items[50] = Item(picture.kind, b"\0", 1, picture.data, properties=properties)
    container.references.append(Reference(b"auxl", 50, [container.primary]))
    source = container_file(container)
    assert turn(source).left_behind == (noun,)
    quarter = turn(source, 90)
    assert [item.bodies(b"irot") for item in parse_container(quarter.content).items.values()] == [[b"\1"]] * 3
    assert quarter.left_behind == ()


def test_motion_is_named(turn):
    assert turn(encoded(scene(), "HEIF") + bytes(Box(b"mpvd", b"\0\0\0\x08ftyp"))).left_behind == ("motion",)


def test_a_phones_short_notes_stay(turn):
    notes = bytes(Box(b"sefd", b"Image_UTC_Data1700000000SEFT"))
    result = turn(encoded(scene(), "HEIF") + notes)
    assert result.content.endswith(notes) and result.left_behind == ()


def test_a_quarter_turn_keeps_a_phones_video_where_its_note_says(test_data):
    path = test_data / "formats" / "photo-sg22-ultra.heic"
    source, result = path.read_bytes(), turn_file(path, 90)

    def video(content):
        start, length = struct.unpack_from(">II", content, content.rindex(b"mpv2") + 4)
        return content[start : start + length]

    assert video(result.content) == video(source) and video(source)[4:8] == b"ftyp"
    assert (opened(result.content).size, result.left_behind) == (opened(source).size[::-1], ())


def test_a_container_is_read_back_as_it_was_written():
    random = np.random.default_rng(0)
    for _ in range(20):
        container = parse_container(encoded(scene(16, 16), "AVIF", speed=10))
        for number in range(10, 10 + random.integers(1, 200)):
            properties = [Property(Box(b"test", random.bytes(3)), bool(random.integers(2)))]
            data = random.bytes(random.integers(1, 30))
            container.items[number] = Item(b"mime", b"\0a/b\0", 1, data, bool(random.integers(2)), properties)
            container.references.append(Reference(b"cdsc", number, [container.primary]))
        assert parse_container(container_file(container)) == container
