import re
from xml.dom import minidom

import numpy as np
import pytest
from PIL import Image
from PIL.ExifTags import IFD, Base

from tests.photos.writing.pictures import GOOGLE, MAKER_NOTE, encoded, exif, scene, with_thumbnail, xmp
from tilt_keras.photos.geometry import levelling
from tilt_keras.photos.writing.exif import is_readable, orientation_of, turned_exif, with_orientation
from tilt_keras.photos.writing.xmp import turned_resources, turned_xmp

QUARTER = levelling(200, 100, 90)
THUMBNAIL = encoded(scene(16, 16), "JPEG")


def details(block):
    tags = Image.Exif()
    tags.load(block)
    return tags.get_ifd(IFD.Exif)


def with_details(values):
    tags = Image.Exif()
    tags[IFD.Exif] = values
    return tags.tobytes()


def test_a_size_past_sixteen_bits_widens_its_tag():
    assert details(turned_exif(exif(), levelling(70_000, 10, 0), []))[Base.ExifImageWidth] == 70_000


def test_the_subject_area_moves_with_the_subject():
    assert details(turned_exif(with_details({0x9214: (150, 20, 30, 10)}), QUARTER, []))[0x9214] == (20, 50, 10, 30)


def test_a_preview_inside_a_maker_note_is_blanked_and_nothing_moves():
    block = turned_exif(with_details({Base.MakerNote: b"before" + THUMBNAIL + b"after"}), QUARTER, [])
    assert details(block)[Base.MakerNote] == b"before" + bytes(len(THUMBNAIL)) + b"after"


def test_a_wrong_thumbnail_offset_does_not_wipe_other_values():
    block = bytearray(with_thumbnail(exif(), THUMBNAIL))
    position = len(block) - len(THUMBNAIL) - 20
    block[position : position + 4] = (block.index(MAKER_NOTE) - 6).to_bytes(4)
    assert details(turned_exif(bytes(block), QUARTER, []))[Base.MakerNote] == MAKER_NOTE


def test_randomly_damaged_exif_can_always_be_given_an_orientation():
    random, source = np.random.default_rng(0), with_thumbnail(exif(6), THUMBNAIL)
    for _ in range(400):
        damaged = np.frombuffer(source, np.uint8).copy()
        damaged[random.integers(6, 260, 6)] = random.integers(0, 256, 6)
        block = damaged.tobytes()[: random.integers(0, 2 * len(source))]
        assert len(turned_exif(block, QUARTER, [])) <= len(block)
        if is_readable(block):
            assert orientation_of(with_orientation(block, 3)) == 3


def test_xmp_properties_are_found_under_any_prefix_and_in_either_form():
    def packet(orientation, width):
        attributes = f"xmlns:t='http://ns.adobe.com/tiff/1.0/' t:Orientation = '{orientation}' xmp:Orientation='6'"
        return xmp(attributes, f"<t:ImageWidth>{width}</t:ImageWidth><t:ImageWidthNote>200</t:ImageWidthNote>")

    assert turned_xmp(packet(6, 200), QUARTER, []) == packet(1, 100)


def test_named_faces_move_with_the_faces():
    elements = (
        '<mwg-rs:AppliedToDimensions stDim:w="200" stDim:h="100"/>'
        '<mwg-rs:Area stArea:x="0.75" stArea:y="0.2" stArea:w="0.1" stArea:h="0.3" stArea:unit="normalized"/>'
        "<MPReg:Rectangle>0.7, 0.05, 0.1, 0.3</MPReg:Rectangle>"
    )
    turned = turned_xmp(elements.encode(), QUARTER, [])
    numbers = [float(number) for number in re.findall(rb"[\d.]+", turned)]
    assert numbers == pytest.approx([100, 200, 0.2, 0.25, 0.3, 0.1, 0.05, 0.2, 0.3, 0.1])


def test_a_panoramas_projection_is_removed_and_named_and_the_xml_stays_whole():
    nouns = []
    packet = xmp(f'xmlns:GPano="{GOOGLE}/panorama/" GPano:FullPanoWidthPixels="9"', "<GPano:A><b/></GPano:A><GPano:B/>")
    turned = turned_xmp(packet, QUARTER, nouns)
    assert b"GPano:" not in turned and nouns == ["panorama projection"]
    assert minidom.parseString(turned).getElementsByTagName("rdf:Description")[0].getAttribute("xmp:Rating") == "4"


def test_photoshop_paths_are_named_and_other_resources_stay():
    nouns, caption = [], b"8BIM\x04\x04\x03abc\0\0\0\1x\0"
    assert turned_resources(b"8BIM\x07\xd0\0\0\0\0\0\2ab" + caption, QUARTER, nouns) == caption
    assert nouns == ["Photoshop paths"]
