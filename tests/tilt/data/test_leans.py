import numpy as np
import pytest
from PIL import Image, ImageDraw

from tilt_keras.photos.reading import read_photo
from tilt_keras.tilt.data import store
from tilt_keras.tilt.data.photo_set import load_photo_set
from tilt_keras.tilt.data.samples import TiltSamples
from tilt_keras.tilt.photo_model import model
from tilt_keras.tilt.photo_model.model import lean_finder


def fence(lean_deg, seed=0):
    rng = np.random.default_rng(seed)
    picture = Image.new("RGB", (1200, 1000), "silver")
    for left in range(0, 1200, 90):
        colour = tuple(rng.integers(20, 120, 3).tolist())
        ImageDraw.Draw(picture).rectangle((left, 0, left + rng.integers(20, 60), 1000), colour)
    return picture.rotate(lean_deg, Image.Resampling.BICUBIC).crop((200, 200, 1000, 800)).reduce(2)


def test_posts_tell_the_lean_and_a_picture_without_lines_has_none():
    for seed, lean in enumerate(np.random.default_rng(0).uniform(-6, 6, 8)):
        assert lean_finder()(np.asarray(fence(lean, seed))) == pytest.approx(lean, abs=0.2)
    noise = np.random.default_rng(0).integers(0, 255, (200, 300, 3), np.uint8)
    assert lean_finder()(noise) == pytest.approx(0, abs=0.05)


def test_a_photo_is_measured_once_and_again_when_it_changes(tmp_path, monkeypatch):
    files = [str(tmp_path / name) for name in ("a.jpg", "b.jpg", "gone.jpg")]
    fence(3).save(files[0]), fence(-2).save(files[1])
    assert store.measured_leans(files) == pytest.approx([3, -2, 0], abs=0.2)
    monkeypatch.setattr(model, "lean_finder", lambda: lambda file: read_photo(file, 8) and 7.0)
    fence(1, seed=1).save(files[1])
    assert store.measured_leans(files) == pytest.approx([3, 7, 0], abs=0.2)


def test_samples_are_level_by_the_lines_unless_the_user_gave_a_label(tmp_path):
    for seed, name in enumerate(("train/free/a.jpg", "train/listed/b.jpg", "val/c.jpg")):
        (tmp_path / name).parent.mkdir(parents=True)
        fence(4, seed).save(tmp_path / name)
    (tmp_path / "train/listed/labels.csv").write_text("file,tilt_deg\nb.jpg,0\n")
    assert load_photo_set(tmp_path, {}).leans_deg == []
    photos = load_photo_set(tmp_path, {}, measure_leans=True)
    assert photos.leans_deg == pytest.approx([4, 0], abs=0.2)

    pixels, tilts, _ = TiltSamples.of(photos.train, [1, 0], 0, photos.leans_deg).batch(0, 9, 224)
    levelled = (Image.fromarray(p).rotate(-t, Image.Resampling.BICUBIC) for p, t in zip(pixels, tilts, strict=True))
    left = [lean_finder()(np.asarray(square.crop((36, 36, 188, 188)))) for square in levelled]
    assert np.median(np.abs(left)) < 0.5
