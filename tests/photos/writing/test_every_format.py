import numpy as np
import pytest
from PIL import Image
from PIL.ExifTags import IFD, Base

from tests.photos.writing.pictures import (
    ICC,
    MAKER_NOTE,
    difference,
    encoded,
    exif,
    opened,
    scene,
    shown,
    turned_by_pillow,
    xmp,
)
from tilt_keras.photos.reading import PhotoError
from tilt_keras.photos.writing import turn_file
from tilt_keras.photos.writing.png import Chunk, png_file

WITH_METADATA = ["JPEG", "PNG", "WEBP", "TIFF", "HEIF", "AVIF"]
FORMATS = [*WITH_METADATA, "BMP", "PPM", "GIF"]


def photo(format_name, orientation=1):
    packet = xmp(f'tiff:Orientation="{orientation}"', "<exif:PixelXDimension>96</exif:PixelXDimension>")
    if format_name == "TIFF":
        tags = Image.Exif()
        tags.load(exif(orientation))
        tags[Base.XMLPacket] = packet
        return encoded(scene(), "TIFF", exif=tags, icc_profile=ICC)
    options = {"exif": exif(orientation), "xmp": packet, "icc_profile": ICC, "quality": 90}
    content = encoded(scene(), format_name, **options)
    if format_name == "PNG":
        chunk = png_file([Chunk(b"iTXt", b"XML:com.adobe.xmp" + bytes(5) + packet)])[8:-12]
        return content[:33] + chunk + content[33:]
    return content


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("format_name", WITH_METADATA)
def test_the_turn_applies_to_the_photo_as_shown_and_the_metadata_follows(turn, format_name, orientation):
    source = photo(format_name, orientation)
    result = turn(source, 7)
    image = opened(result.content)
    tags = image.getexif()
    details = tags.get_ifd(IFD.Exif)
    assert (image.format, result.left_behind) == (format_name, ())
    assert (tags.get(Base.Orientation, 1), tags[Base.Make], tags.get_ifd(IFD.GPSInfo)) == (1, "Maker", {1: "N"})
    assert (details[Base.ExifImageWidth], details[Base.ExifImageHeight]) == image.size
    assert details[Base.MakerNote] == MAKER_NOTE
    assert image.info["xmp"] == xmp(
        'tiff:Orientation="1"', f"<exif:PixelXDimension>{image.width}</exif:PixelXDimension>"
    )
    assert image.info["icc_profile"] == ICC
    assert difference(image, turned_by_pillow(shown(source), 7)) < 4


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("format_name", ["JPEG", "PNG", "TIFF", "HEIF", "AVIF"])
def test_quarter_turns_change_no_pixel(turn, format_name, orientation):
    source = photo(format_name, orientation)
    for quarters in (1, 2, 3):
        result = turn(source, 90 * quarters)
        assert np.array_equal(shown(result.content), np.rot90(shown(source), quarters))
        assert result.left_behind == ()


@pytest.mark.parametrize("format_name", FORMATS)
def test_the_same_call_gives_the_same_bytes_in_the_same_format(turn, format_name):
    source = photo(format_name)
    result = turn(source, -20, keep_frame=True)
    assert result == turn(source, -20, keep_frame=True)
    assert (opened(result.content).format, opened(result.content).size) == (format_name, (113, 93))


@pytest.mark.parametrize("turn_deg", [5, 90])
@pytest.mark.parametrize("format_name", FORMATS)
def test_a_file_that_is_cut_short_is_refused(turn, format_name, turn_deg):
    source = photo(format_name)
    with pytest.raises(PhotoError):
        turn(source[:-150], turn_deg)


@pytest.mark.parametrize("content", [b"", b"not a picture"])
def test_a_file_that_is_no_picture_is_refused(turn, content):
    with pytest.raises(PhotoError):
        turn(content)


@pytest.mark.parametrize("format_name", WITH_METADATA)
def test_damaged_headers_give_a_picture_or_a_photo_error(turn, format_name):
    random = np.random.default_rng(0)
    source, outcomes = photo(format_name, 6), set()
    for trial in range(12 if format_name in ("HEIF", "AVIF") else 100):
        damaged = np.frombuffer(source, np.uint8).copy()
        damaged[random.integers(12, min(len(source), 1500), 2)] = random.integers(0, 256, 2)
        try:
            outcomes.add(opened(turn(damaged.tobytes(), 90 if trial % 3 else 5).content).format)
        except PhotoError:
            continue
    assert outcomes <= {format_name}
    assert outcomes or format_name == "PNG", "only PNG has checksums that catch every change"


@pytest.mark.parametrize(
    ("format_name", "noun"),
    [
        ("PNG", "animation"),
        ("WEBP", "animation"),
        ("GIF", "animation"),
        ("AVIF", "animation"),
        ("TIFF", "further pages"),
        ("HEIF", "further pictures"),
        ("MPO", "further pictures"),
    ],
)
def test_the_first_frame_is_turned_and_the_others_are_named(turn, format_name, noun):
    source = encoded(scene(), format_name, save_all=True, append_images=[scene().rotate(180)], quality=90)
    result = turn(source)
    assert result.left_behind == (noun,)
    assert getattr(opened(result.content), "n_frames", 1) == 1
    assert difference(opened(result.content).convert("RGB"), turned_by_pillow(scene(), 5)) < 10


@pytest.mark.parametrize("format_name", ["PNG", "WEBP", "TIFF", "HEIF", "AVIF"])
def test_alpha_is_turned_with_the_picture(turn, format_name):
    image = scene()
    image.putalpha(image.getchannel(1))
    for turn_deg in (5, 90):
        alpha = shown(turn(encoded(image, format_name, quality=90), turn_deg).content).getchannel("A")
        assert difference(alpha, turned_by_pillow(image.getchannel("A"), turn_deg)) < 2


@pytest.mark.parametrize("format_name", ["WEBP", "HEIF", "AVIF"])
def test_the_size_follows_the_quality_of_the_source(turn, format_name):
    grain = np.random.default_rng(0).normal(0, 12, (64, 96, 1)).repeat(2, axis=0).repeat(2, axis=1)
    image = Image.fromarray((np.asarray(scene(192, 128)) + grain).clip(0, 255).astype(np.uint8))
    for quality in (55, 85):
        source = encoded(image, format_name, quality=quality)
        assert 0.85 < len(turn(source, 2).content) / len(source) < 1.5


@pytest.mark.parametrize("name", ["BlueSquare.jpg", "Canon_PowerShot_S40.jpg", "Nikon_D70.jpg", "sony-d700.jpg"])
def test_camera_files_keep_their_tags_and_lose_their_thumbnails(test_data, name):
    path = test_data / "formats" / name
    result = turn_file(path, 3)
    before, after = opened(path.read_bytes()).getexif(), opened(result.content).getexif()
    changed = {
        tag for tag, value in before.get_ifd(IFD.Exif).items() if str(after.get_ifd(IFD.Exif)[tag]) != str(value)
    }
    assert changed <= {Base.ExifImageWidth, Base.ExifImageHeight}
    assert (after.keys(), after.get_ifd(IFD.IFD1), result.left_behind) == (before.keys(), {}, ())
    assert result.content.count(b"\xff\xc0\x00\x11") == 1
