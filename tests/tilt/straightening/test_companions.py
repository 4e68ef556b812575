from pathlib import Path

import pytest

from tilt_keras.tilt.straightening.companions import Companions, renamed

LONG = "Screenshot_2024-05-01-12-00-00-000_com.example.gallery"


@pytest.mark.parametrize(
    ("photo", "own", "others"),
    [
        ("a.jpg", "a.xmp a.jpg.xmp a.jpg.pp3 a_01.jpg.xmp", "ab.xmp a.png.xmp a.txt metadata.json a-2.xmp"),
        ("a.jpg", "", "a_01.jpg a_01.jpg.xmp a.NEF a.xmp"),
        ("IMG_7.HEIC", "IMG_7.AAE IMG_O7.aae img_7.mov", "IMG_70.MOV IMG_E7.MOV"),
        ("a.jpg", "a.jpg.json a.jpg.supplemental-me.json a.MP4 a.MP4.supplemental-metadata.json", "a.jpg(1).json"),
        ("a(1).jpg", "a.jpg(1).json a.jpg.supplemental-metadata(1).json", "a.jpg.json a.jpg(2).json"),
        (f"{LONG}.jpg", f"{LONG[:46]}.json", f"{LONG[:20]}.json"),
        ("PXL_1.MP.jpg", "PXL_1.MP", "PXL_1.mp4"),
        ("caf\u00e9.jpg", "cafe\u0301.xmp", "cafe.xmp"),
    ],
)
def test_a_photo_has_its_own_companions_and_no_others(tmp_path, photo, own, others):
    for name in (photo, *own.split(), *others.split()):
        (tmp_path / name).touch()
    assert sorted(file.name for file in Companions().of(tmp_path / photo)) == sorted(own.split())


def test_a_file_that_fits_two_photos_goes_with_one(tmp_path):
    for name in ("a.dng", "a.heic", "a.jpg", "a.mov", "a.xmp"):
        (tmp_path / name).touch()
    shares = Companions().shared_out(tmp_path / name for name in ("a.dng", "a.heic", "a.jpg"))
    names = {photo.name: [file.name for file in files] for photo, files in shares.items()}
    assert names == {"a.dng": ["a.xmp"], "a.heic": ["a.mov"], "a.jpg": []}


def test_a_record_with_takeouts_odd_name_follows_a_renamed_photo():
    assert renamed(Path("a.jpg(1).json"), Path("a(1).jpg"), Path("a(1)-2.jpg")) == "a(1)-2.jpg.json"
