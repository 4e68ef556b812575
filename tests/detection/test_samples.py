from dataclasses import replace

import numpy as np
import pytest
from PIL import ExifTags, Image

from tilt_keras.core.errors import TiltError
from tilt_keras.detection import samples
from tilt_keras.detection.detector import Canvas
from tilt_keras.detection.labels.annotations import LabelledImage
from tilt_keras.detection.losses import IGNORED
from tilt_keras.detection.presets import PRESETS
from tilt_keras.detection.samples import BoxSamples, in_other_water, samples_per_epoch

CANVAS = Canvas(160, 96, 160, 96)
WHOLE = PRESETS["paper"]


def red_box(file, box, crowd=False):
    """Stored on its side, with the EXIF tag that sets it upright."""
    shown, exif = Image.new("RGB", (300, 200), "blue"), Image.Exif()
    shown.paste("red", box)
    exif[ExifTags.Base.Orientation] = 6
    shown.transpose(Image.Transpose.ROTATE_90).save(file, exif=exif)
    flags = np.array([crowd]), np.array([False])
    return LabelledImage(file, shown.size, np.array([box], float), np.array([2]), *flags, np.ones(1))


@pytest.mark.parametrize("window", [None, 64])
@pytest.mark.parametrize("box", [(40, 30, 120, 90), (220, -40, 400, 100)])
def test_boxes_follow_their_pixels_through_orientation_zoom_mirroring_and_cutting(tmp_path, monkeypatch, window, box):
    monkeypatch.setattr(samples, "after_shrinking", lambda pixels, rng: pixels)
    batch = BoxSamples(
        [red_box(tmp_path / "a.png", box)], CANVAS, replace(WHOLE, window=window, recoloured_share=0), seed=0
    ).batch(0, 40)
    objects = batch.classes[:, 0] == 2
    assert objects.all() if window is None else 5 < objects.sum() < 40
    assert len(np.unique(batch.boxes[objects], axis=0)) >= 2
    for pixels, (labelled,) in zip(batch.pixels[objects], batch.boxes[objects], strict=True):
        rows, columns = np.nonzero(pixels[..., 0] > 128)
        np.testing.assert_allclose(labelled, [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], atol=0.8)


def test_a_crowd_keeps_its_box_and_loses_its_class(tmp_path):
    batch = BoxSamples([red_box(tmp_path / "a.png", (0, 0, 300, 100), crowd=True)], CANVAS, WHOLE, 0).batch(0, 1)
    assert batch.classes.tolist() == [[IGNORED]] and batch.boxes.tolist() == [[[0, 0, 144, 48]]]


def test_an_epoch_has_every_image_once_and_a_sample_depends_only_on_its_number(tmp_path):
    images = [red_box(tmp_path / f"{top}.png", (0, 25 * top, 300, 200)) for top in range(5)]
    stream = BoxSamples(images, CANVAS, WHOLE, seed=3)
    first, second = stream.batch(0, 10).boxes[:, 0, 1].reshape(2, 5).tolist()
    assert sorted(first) == sorted(second) == [0, 12, 24, 36, 48] and first != second
    np.testing.assert_equal([part[2:] for part in stream.batch(4, 5)], list(stream.batch(6, 3)))


def test_an_image_that_breaks_during_the_run_is_named(tmp_path):
    image = red_box(tmp_path / "a.png", (0, 0, 9, 9))
    image.file.write_bytes(b"nothing")
    with pytest.raises(TiltError, match=r"a\.png: not a picture"):
        BoxSamples([image], CANVAS, WHOLE, 0).batch(0, 1)


def test_every_fifth_sample_is_a_negative_and_an_epoch_still_has_every_image(tmp_path):
    images = [red_box(tmp_path / f"{top}.png", (0, 25 * top, 300, 200)) for top in range(6)]
    fields = ("boxes", "classes", "crowd", "difficult", "areas")
    empty = replace(images[0], **{name: getattr(images[0], name)[:0] for name in fields})
    batch = BoxSamples(images, CANVAS, WHOLE, 0, [empty]).batch(0, samples_per_epoch(6, True))
    assert batch.classes[:, 0].tolist() == [2, 2, 2, 2, IGNORED, 2, 2]
    assert not batch.boxes[4].any() and len(np.unique(batch.boxes, axis=0)) == 7


def test_other_waters_range_from_green_to_blue_and_keep_dark_things_dark():
    pixels = np.full((8, 8, 3), (60, 160, 90), np.uint8)
    pixels[0, 0] = (20, 50, 30)
    changed = np.array([in_other_water(pixels, np.random.default_rng(seed)) for seed in range(200)], int)
    assert set(changed[:, 4, 4].argmax(axis=1)) >= {1, 2}
    assert ((changed[:, 4, 4] - changed[:, 0, 0]).sum(axis=1) > 60).all()
