import numpy as np
import pytest
from PIL import Image

from tilt_keras.angles import angle_error
from tilt_keras.tilt.data.panoramas import panorama_view, sphere_name, tipped, views_of
from tilt_keras.tilt.data.photo_set import load_photo_set
from tilt_keras.tilt.data.samples import TiltSamples


def test_the_horizon_has_the_views_tilt_and_sinks_as_the_camera_looks_up():
    panorama = np.repeat(np.uint8([255, 0]), 200)[:, None] * np.ones(800, np.uint8)
    rng = np.random.default_rng(0)
    for yaw, pitch, tilt in rng.uniform((0, -10, -15), (360, 10, 15), (20, 3)):
        sky_rows = panorama_view(panorama, (200, 160), 90, yaw, pitch, tilt).sum(axis=0) / 255
        slope, middle = np.polyfit(np.arange(200) - 99.5, sky_rows, 1)
        assert -np.degrees(np.arctan(slope)) == pytest.approx(tilt, abs=0.1)
        assert (middle - 80) * np.cos(np.radians(tilt)) == pytest.approx(100 * np.tan(np.radians(pitch)), abs=0.3)


def horizon_panorama(size=(1600, 800)):
    """White above the horizon, and grey below."""
    pixels = np.full((size[1], size[0], 3), 60, np.uint8)
    pixels[: size[1] // 2] = 250
    return Image.fromarray(pixels)


def gpano(**tags):
    fields = " ".join(
        f'GPano:{name}="{value}"' for name, value in {"ProjectionType": "equirectangular", **tags}.items()
    )
    return f"<x:xmpmeta><rdf:Description {fields}/></x:xmpmeta>".encode()


def test_views_of_a_tipped_sphere_have_the_tilt_that_was_asked_for(tmp_path):
    rng = np.random.default_rng(1)
    for tip in (0, 37, 90, 151):
        file = str(tmp_path / sphere_name("a", tip))
        Image.fromarray(tipped(np.asarray(horizon_panorama()), tip)).save(file, quality=95)
        rows, columns = np.mgrid[:128, :128] - 63.5
        for tilt in rng.uniform(-180, 180, 12):
            is_sky = (views_of(file)(tilt, 128, rng)[..., 0] > 155)[disc := np.hypot(rows, columns) < 63]
            if 0.15 < is_sky.mean() < 0.85:
                up = np.degrees(np.arctan2(-columns[disc][is_sky].mean(), -rows[disc][is_sky].mean()))
                assert angle_error(up, tilt) < 0.5


def test_a_spheres_grid_lies_at_all_angles_to_the_scenes_verticals():
    stripes = np.repeat(np.uint8(np.arange(1440) // 8 % 2 * 255)[None], 720, axis=0)
    directions, rng = [], np.random.default_rng(0)
    for _ in range(60):
        view = panorama_view(stripes, (48, 48), 12, rng.uniform(0, 360), 0, 0, rng.integers(180))
        down, across = np.gradient(np.float32(view))
        directions.append(np.sum((across + 1j * down) ** 2) ** 2)
    assert abs(np.mean(directions / np.abs(directions))) < 0.5  # it is 1 without the tip


def test_panoramas_are_known_by_tags_or_folder_if_they_are_whole_and_level(tmp_path):
    for folder in ("train/Panoramas", "val"):
        (tmp_path / folder).mkdir(parents=True)
    sweep = Image.linear_gradient("L").rotate(90).resize((1600, 800))
    pictures = {
        "Panoramas/named.jpg": (horizon_panorama(), b""),
        "tagged.jpg": (horizon_panorama((2000, 1000)), gpano(PoseRollDegrees="0.0")),
        "untagged.jpg": (horizon_panorama((1800, 900)), b""),
        "posed.jpg": (horizon_panorama((1700, 850)), gpano(PosePitchDegrees="-4.5")),
        "Panoramas/strip.jpg": (horizon_panorama((1600, 400)), b""),
        "Panoramas/sweep.jpg": (sweep, b""),
    }
    for name, (picture, xmp) in pictures.items():
        picture.save(tmp_path / "train" / name, xmp=xmp)
    Image.radial_gradient("L").save(tmp_path / "val/a.jpg")
    photos = load_photo_set(tmp_path, {})
    weights = {file.stem: weight for file, weight in zip(photos.originals[0], photos.weights, strict=True)}
    assert weights == {"named": 20, "tagged": 20, "untagged": 1, "posed": 1, "strip": 1, "sweep": 1}
    assert 0.8 < TiltSamples.of(photos.train, photos.weights, 0).batch(0, 44, 32).are_exact.mean() < 1
