import struct

import numpy as np
import pytest
from PIL import Image, ImageOps

from tests.photos.writing.pictures import GOOGLE, difference, encoded, exif, opened, scene, segment, shown, xmp
from tilt_keras.photos.writing import reason_to_leave_whole, turn_file

VIDEO = b"\0\0\0\x18ftypmp42" + bytes(range(200))
HDR = 'xmlns:hdrgm="http://ns.adobe.com/hdr-gain-map/1.0/" hdrgm:Version="1.0"'
ISO = b"urn:iso:std:iso:ts:21496:-1\0" + bytes(4)
PREVIEW = 0x010002


def with_attached(attached, attribute=0, **options):
    """A JPEG whose list of pictures comes before its other metadata, so that any growth there moves the offsets."""
    plain = encoded(scene(192, 128), "JPEG", quality=95, **options)
    length = len(plain) + 90
    directory = struct.pack("<IH HHI4s HHII HHII I", 8, 3, 0xB000, 7, 4, b"0100", 0xB001, 4, 1, 2, 0xB002, 7, 32, 50, 0)
    entries = struct.pack("<III4x III4x", 0x030000, length, 0, attribute, len(attached), length - 10)
    return plain[:2] + segment(0xE2, b"MPF\0II*\0" + directory + entries) + plain[2:] + attached


def attached_to(content):
    """The second picture, found by the list alone."""
    image = opened(content)
    first, second = image._getmp()[0xB002]
    start = content.index(b"MPF\0") + 4 + second["DataOffset"]
    assert start == first["Size"]
    return content[start : start + second["Size"]]


def ultra_hdr(orientation=1, video=b""):
    layer = scene(192, 128).getchannel(0).resize((48, 32))
    gain_map = encoded(layer, "JPEG", quality=95, xmp=xmp(HDR + ' hdrgm:GainMapMax="2.5"'))
    items = [("Primary", 0), ("GainMap", len(gain_map)), *([("MotionPhoto", len(video))] if video else [])]
    listing = "".join(
        f'<rdf:li><Container:Item Item:Semantic="{name}" Item:Length="{length}"/></rdf:li>' for name, length in items
    )
    namespaces = f'xmlns:Container="{GOOGLE}/container/" xmlns:Item="{GOOGLE}/container/item/"'
    motion = f' xmlns:Camera="{GOOGLE}/camera/" Camera:MotionPhoto="1"' if video else ""
    packet = xmp(
        f"{HDR} {namespaces}{motion}", f"<Container:Directory><rdf:Seq>{listing}</rdf:Seq></Container:Directory>"
    )
    return with_attached(gain_map, xmp=packet, exif=exif(orientation)) + video


@pytest.mark.parametrize("orientation", [1, 6, 7])
def test_a_gain_map_still_lies_on_its_picture(turn, orientation):
    result = turn(ultra_hdr(orientation), 11)
    image, gain_map = opened(result.content), attached_to(result.content)
    assert result.content.endswith(gain_map) and result.left_behind == ()
    assert f'"GainMap" Item:Length="{len(gain_map)}"'.encode() in image.info["xmp"]
    assert b'hdrgm:Version="1.0"' in image.info["xmp"] and b'GainMapMax="2.5"' in opened(gain_map).info["xmp"]
    assert difference(opened(gain_map), image.getchannel(0).resize(opened(gain_map).size)) < 3


def test_a_gain_map_with_only_iso_parameters_is_turned_too(turn):
    parameters = segment(0xE2, ISO + bytes(range(57)))
    gain_map = encoded(scene(192, 128), "JPEG", quality=95, extra=parameters)
    result = turn(with_attached(gain_map, extra=segment(0xE2, ISO))).content
    assert parameters in attached_to(result) and segment(0xE2, ISO) in result
    assert difference(opened(attached_to(result)), opened(result)) < 1


def test_motion_is_named_and_no_longer_announced(turn):
    result = turn(ultra_hdr(video=VIDEO))
    assert result.left_behind == ("motion",)
    assert b"MotionPhoto" not in result.content and result.content.endswith(attached_to(result.content))


def test_a_quarter_turn_keeps_gain_map_and_motion_where_the_list_says(turn):
    source = ultra_hdr(orientation=None, video=VIDEO)
    result = turn(source, 90)
    assert len(result.content) > len(source)
    assert result.content.endswith(attached_to(source) + VIDEO) and attached_to(result.content) == attached_to(source)
    assert result.left_behind == ()


def test_a_camera_preview_is_dropped_without_a_word(turn):
    result = turn(with_attached(encoded(scene(), "JPEG"), PREVIEW) + bytes(30_000))
    assert (opened(result.content).format, result.left_behind) == ("JPEG", ())
    assert result.content.count(b"\xff\xd8") == 1 and b"MPF" not in result.content


def with_one_table_segment(jpeg):
    """As cameras write it: no JFIF, and both quantization tables in the first segment."""
    return jpeg[:2] + segment(0xDB, jpeg[24:89] + jpeg[93:158]) + jpeg[158:]


PREVIEWS = {
    "plain": encoded(scene(192, 128).resize((96, 64)), "JPEG"),
    "with bars": encoded(ImageOps.pad(scene(192, 128), (96, 72)), "JPEG"),
    "first byte overwritten": b"\2" + with_one_table_segment(encoded(scene(192, 128).resize((96, 64)), "JPEG"))[1:],
}


@pytest.mark.parametrize("kind", PREVIEWS)
def test_a_preview_is_known_by_its_looks_where_no_list_says_what_it_is(turn, kind):
    preview = PREVIEWS[kind]
    for source in (with_attached(preview), encoded(scene(192, 128), "JPEG") + bytes(40) + preview):
        result = turn(source)
        assert result.left_behind == () and preview[-40:] not in result.content


@pytest.mark.parametrize("other", [scene(192, 128), scene(96, 64), scene(192, 128).convert("L").resize((96, 64))])
def test_a_second_view_another_picture_or_a_layer_is_no_preview(turn, other):
    assert turn(with_attached(encoded(other, "JPEG"))).left_behind == ("further pictures",)


@pytest.mark.parametrize(
    ("content", "loss"),
    [
        (ultra_hdr(video=VIDEO), "motion"),
        (encoded(scene(), "JPEG")[:-2] + VIDEO, "motion"),
        (encoded(scene(), "JPEG", xmp=xmp(f'xmlns:GDepth="{GOOGLE}/depthmap/" GDepth:Data="AAAA"')), "depth"),
        (with_attached(encoded(scene(), "JPEG", xmp=xmp('xmp:Label="aux:hdrgainmap"'))), "Apple HDR gain map"),
        (encoded(scene(), "HEIF") + b"\0\0\0\x10mpvd\0\0\0\x08ftyp", "motion"),
        (ultra_hdr(), None),
        (encoded(scene(), "JPEG") + b"x" * 100_000, None),
        (encoded(scene(), "PNG"), None),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_only_a_large_or_asked_for_turn_is_worth_losing_a_gain_map_motion_or_depth(tmp_path, content, loss):
    (file := tmp_path / "photo").write_bytes(content)
    assert reason_to_leave_whole(file, -3) == (loss and f"so small a turn is not worth losing its {loss}")
    assert not reason_to_leave_whole(file, -7) and not reason_to_leave_whole(file, -3, is_asked_for=True)


def test_a_manifest_is_dropped_on_a_quarter_turn_and_the_list_still_holds(turn):
    preview = encoded(scene(), "JPEG")
    result = turn(with_attached(preview, PREVIEW, extra=segment(0xEB, b"JP\0\1jumbc2pa")), 90)
    assert b"c2pa" not in result.content and attached_to(result.content) == preview


def test_a_preview_with_its_own_orientation_follows_a_quarter_turn(turn):
    preview = encoded(scene(), "JPEG", exif=exif(6))
    result = turn(with_attached(preview, PREVIEW, exif=exif(6)), 180).content
    assert np.array_equal(shown(attached_to(result)), np.rot90(shown(preview), 2))


@pytest.mark.parametrize(
    ("kind", "noun"), [("urn:com:apple:photo:2020:aux:hdrgainmap", "Apple gain map"), ("disparity", "depth")]
)
def test_other_layers_are_named(turn, kind, noun):
    layer = encoded(Image.new("L", (48, 32)), "JPEG", xmp=xmp(f'xmp:Label="{kind}"'))
    assert turn(with_attached(layer)).left_behind == (noun,)


def test_short_notes_behind_the_picture_stay_and_long_data_is_named(turn):
    plain, notes = encoded(scene(), "JPEG"), b"Image_UTC_Data1700000000SEFH\0\0\0\0SEFT"
    result = turn(plain + notes)
    assert result.content.endswith(b"\xff\xd9" + notes) and result.left_behind == ()
    assert turn(plain + b"x" * 100_000).left_behind == ("data after the picture",)


def test_a_phones_ultra_hdr_stays_ultra_hdr(test_data):
    result = turn_file(test_data / "formats" / "Ultra_HDR_Samples_Originals_05.jpg", 2)
    image, gain_map = opened(result.content), attached_to(result.content)
    assert f'Item:Length="{len(gain_map)}"'.encode() in image.info["xmp"] and result.left_behind == ()
    assert opened(gain_map).width / opened(gain_map).height == pytest.approx(image.width / image.height, rel=0.005)
