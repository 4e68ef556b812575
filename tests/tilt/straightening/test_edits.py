import numpy as np
import pillow_heif
import pytest
from PIL import Image

from tests.stand_ins import sky
from tests.tilt.straightening.sidecar_files import fields, xmp
from tilt_keras.tilt.straightening.edits import Frame, Pp3, Xmp

CORNERS = ("CropLeft", "CropTop", "CropRight", "CropBottom")
STEP = '<rdf:li darktable:operation="{}" darktable:enabled="{}"/>'


@pytest.mark.parametrize(
    ("frame", "turn", "orientation", "angle", "left", "top", "clockwise"),
    [
        (Frame(1200, 800, 1), -5, 1, -5, 0.032606, 0.116520, 0),
        (Frame(960, 640, 6), -5, 6, -5, 0.032719, 0.116662, 0),
        (Frame(1200, 800, 1), 3, 1, 3, 0.052650, 0.000447, 0),
        (Frame(1200, 800, 3), -4, 3, -4, 0.026699, 0.095413, 0),
        (Frame(960, 640, 8), 7, 8, 7, 0.112698, 0.000476, 0),
        (Frame(1200, 800, 1), -94, 6, -4, 0.026699, 0.095413, 90),
        (Frame(960, 640, 6), 93, 1, 3, 0.052765, 0.000143, 270),
    ],
)
def test_the_values_are_those_that_the_editors_developed_level(frame, turn, orientation, angle, left, top, clockwise):
    """From `python -m benchmarks.editors`. Run it again before changing them."""
    written = fields(Xmp().turned(frame, turn))
    assert written["HasCrop"] == "True"
    names = ("ImageWidth", "ImageLength", "Orientation", "CropAngle", *CORNERS)
    expected = [frame.width, frame.height, orientation, angle, left, top, 1 - left, 1 - top]
    assert [float(written[name]) for name in names] == pytest.approx(expected, abs=2e-6)
    profile = Pp3(Pp3().turned(frame, turn))
    assert profile.getfloat("Rotation", "Degree") == angle
    assert profile.getint("Coarse Transformation", "Rotate", fallback=0) == clockwise
    assert profile.getboolean("Common Properties for Transformations", "AutoFill")


def test_any_crop_keeps_the_frames_shape_and_touches_its_edge_from_inside():
    rng = np.random.default_rng(0)
    for _ in range(200):
        size = rng.integers(2000, 8000, 2)
        written = fields(Xmp().turned(Frame(*size, int(rng.integers(1, 9))), rng.uniform(-180, 180)))
        angle = np.radians(float(written["CropAngle"]))
        rotation = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        corners = (np.array([float(written[name]) for name in CORNERS]).reshape(2, 2) - 0.5) * size
        half = rotation @ corners[1]
        assert abs(angle) <= np.pi / 4 and corners.sum(axis=0) == pytest.approx(0, abs=0.02)
        assert half[0] / half[1] == pytest.approx(size[0] / size[1], rel=0.005)
        assert 0.995 < (np.abs([half, half * (1, -1)] @ rotation) / (size / 2)).max() < 1.0001


def test_a_quarter_turn_needs_no_crop_and_the_users_own_orientation_stays():
    assert fields(Xmp().turned(Frame(9, 6, 8), -90)) == {"Orientation": "1", "ImageWidth": "9", "ImageLength": "6"}
    written = fields(Xmp(xmp('tiff:Orientation="3"')).turned(Frame(900, 600), 92))
    assert (written["Orientation"], written["CropAngle"]) == ("3", "2.000")


@pytest.mark.parametrize("as_elements", [False, True])
def test_other_edits_are_kept(as_elements):
    own = {"Exposure2012": "+0.50", "Note": "two&#xA;lines, caf\u00e9", "HasCrop": "False", "CropTop": "0"}
    snapshot = '<crss:SavedSettings><rdf:Description crs:HasCrop="True" crs:CropTop="0.25"/></crss:SavedSettings>'
    if as_elements:
        before = xmp("", "".join(f"<crs:{name}>{value}</crs:{name}>" for name, value in own.items()) + snapshot)
    else:
        before = xmp(" ".join(f'crs:{name}="{value}"' for name, value in own.items()), snapshot)
    assert not Xmp(before).has_crop()
    after = Xmp(before).turned(Frame(1200, 800), -5)
    kept = {"Exposure2012": "+0.50", "Note": "two\nlines, caf\u00e9"}
    assert fields(after) == fields(Xmp().turned(Frame(1200, 800), -5)) | kept
    assert snapshot.encode() in after and b"<?xpacket end" in after


def test_a_profiles_other_edits_are_kept():
    before = b"[Exposure]\nCurve=1;0;0.5;\nName=100% a:b\n\n[Coarse Transformation]\nHorizontalFlip=true\n\n"
    after = Pp3(before).turned(Frame(9, 6), 2)
    assert after.startswith(before) and b"Degree=-2.000" in after


def history(*steps, end=None):
    listed = "".join(STEP.format(*step) for step in steps)
    return xmp(
        f'darktable:history_end="{end or len(steps)}"',
        f"<darktable:history><rdf:Seq>{listed}</rdf:Seq></darktable:history>",
    )


@pytest.mark.parametrize(
    ("edit", "is_cropped"),
    [
        (Xmp(xmp('crs:HasCrop="True"')), True),
        (Xmp(xmp("", "<crs:CropAngle>1.5</crs:CropAngle>")), True),
        (Xmp(xmp('crs:HasCrop="True"').replace(b"crs", b"raw")), True),
        (Xmp(xmp('crs:HasCrop="True" crs:AlreadyApplied="True"')), False),
        (Xmp(xmp('crs:HasCrop="False" crs:PerspectiveUpright="3"')), True),
        (Xmp(xmp('crs:PerspectiveUpright="0" crs:PerspectiveRotate="+1.2"')), True),
        (Xmp(xmp('crs:PerspectiveUpright="0" crs:PerspectiveRotate="0.0"')), False),
        (Pp3(b"[Perspective]\nMethod=camera_based\nCameraRoll=2.5"), True),
        (Xmp(history(("exposure", 1), ("ashift", 1))), True),
        (Xmp(history(("crop", 1), ("crop", 0))), False),
        (Xmp(history(("exposure", 1), ("crop", 1), end=1)), False),
        (Pp3(b"[Crop]\nEnabled=true"), True),
        (Pp3(b"[Crop]\nEnabled=false\n[Rotation]\nDegree=-0.5"), True),
        (Pp3(b"[Crop]\nEnabled=false\n[Rotation]\nDegree=0"), False),
    ],
)
def test_each_editors_crop_is_recognised(edit, is_cropped):
    assert edit.has_crop() == is_cropped


def test_a_portrait_heic_counts_as_it_is_stored(tmp_path):
    """With the frame as it is shown, darktable laid such a photo on its side."""
    exif = Image.Exif()
    exif[274] = 6
    pillow_heif.encode("RGB", (96, 64), sky(0, (96, 64)).tobytes(), tmp_path / "a.heic", exif=exif.tobytes())
    assert Frame.of(tmp_path / "a.heic") == Frame(96, 64, 6)
