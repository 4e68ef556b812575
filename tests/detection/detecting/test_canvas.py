import numpy as np
import pytest
from PIL import ExifTags, Image

from tilt_keras.core.errors import TiltError
from tilt_keras.core.shipped import shipped_file
from tilt_keras.detection import Detector
from tilt_keras.detection.detector import PADDING, UNSHRUNK, Canvas
from tilt_keras.photos.finding import PhotoFinder
from tilt_keras.photos.reading import UPRIGHT_BY_ORIENTATION, read_photo, shown_size


@pytest.fixture(scope="module")
def detector(model):
    return Detector(model)


def test_any_image_fits_any_canvas_and_keeps_its_shape():
    random = np.random.default_rng(0)
    for _ in range(300):
        sizes = [tuple(size) for size in np.exp(random.uniform(0, 9, (5, 2))).astype(int).tolist()]
        short_side, long_side = sorted(random.integers(32, 1400, 2).tolist())
        canvas = Canvas.for_images(sizes[:3], long_side, short_side)
        assert canvas.width % 32 == canvas.height % 32 == 0
        for size in sizes:
            width, height = fitted = canvas.fitted(size)
            assert 1 <= width <= canvas.width and 1 <= height <= canvas.height
            assert max(fitted) <= long_side and min(fitted) <= short_side
            assert abs(width * size[1] - height * size[0]) <= sum(size)
        for size in sizes[:3]:
            unhindered = min(short_side, long_side * min(size) / max(size))
            assert min(canvas.fitted(size)) == pytest.approx(unhindered, abs=1)


def test_a_box_comes_back_where_it_was_at_any_size(detector, scene, tmp_path):
    random = np.random.default_rng(1)
    for trial in range(30):
        size = tuple(np.exp(random.uniform(4, 7.2, 2)).astype(int).tolist())
        box = (np.r_[random.uniform(-0.1, 0.3, 2), random.uniform(0.7, 1.1, 2)].clip(0, 1) * (size * 2)).astype(int)
        image = scene(size, scallop=box.tolist())
        image.save(tmp_path / "a.jpg", quality=95, subsampling=0)
        found = detector.detect([image, np.asarray(image), tmp_path / "a.jpg"][trial % 3])
        canvas_pixel = np.divide(size, detector.canvas.fitted(size)).max()
        assert found.classes.tolist() == [1]
        assert found.boxes[0] == pytest.approx(box, abs=max(1, 1.5 * canvas_pixel))


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_boxes_are_where_a_viewer_shows_them(detector, scene, tmp_path, orientation, suffix):
    image = scene(echinus=(40, 30, 200, 110))
    if undoing := {6: 8, 8: 6}.get(orientation, orientation if orientation > 1 else None):
        image = image.transpose(UPRIGHT_BY_ORIENTATION[undoing])
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    image.save(file := tmp_path / f"a{suffix}", exif=exif)
    assert shown_size(file) == (400, 300)
    assert detector.detect(file).boxes[0] == pytest.approx([40, 30, 200, 110], abs=2)


@pytest.mark.parametrize("suffix", [".jpg", ".tif"])
def test_an_orientation_stated_only_in_xmp_turns_size_and_pixels_alike(scene, tmp_path, suffix):
    xmp = b'<x:xmpmeta><rdf:Description tiff:Orientation="6"/></x:xmpmeta>'
    scene().save(file := tmp_path / f"a{suffix}", xmp=xmp, tiffinfo={ExifTags.Base.XMLPacket: xmp})
    assert shown_size(file) == read_photo(file, UNSHRUNK).size


def test_real_files_have_the_size_that_their_headers_state(test_data):
    for file in PhotoFinder().find(test_data / "formats"):
        assert shown_size(file) == read_photo(file, UNSHRUNK).size, file.name


def test_padding_is_the_mean_colour_and_boxes_in_it_are_dropped(scene):
    def network(pixels):
        assert pixels.shape == (1, 64, 64, 3) and pixels.dtype == np.float32
        assert (pixels[0, 32:] == PADDING).all()
        boxes = [[-4, 16, 70, 50], [0, 40, 20, 60], [0, 0, 9, 9]]
        return {"boxes": np.array([boxes]), "scores": np.array([[0.9, 0.8, 0]]), "classes": np.array([[2, 1, 0]])}

    assert Canvas(64, 64, 64, 64).detect(scene((128, 64)), network).boxes.tolist() == [[0, 32, 128, 64]]


def test_a_few_images_of_another_shape_do_not_widen_the_canvas():
    assert Canvas.for_images([(1920, 1080)] * 99 + [(1080, 1920)], 640, 480) == Canvas(640, 384, 640, 480)


def test_unsure_detections_are_dropped_on_request(detector, scene):
    image = scene(echinus=(0, 0, 50, 50), starfish=(100, 100, 150, 150))
    assert detector.detect(image).classes.tolist() == [0, 2]
    assert detector.detect(image, min_score=0.5).classes.tolist() == [0]


def test_a_tilt_model_is_refused():
    with pytest.raises(TiltError, match="not a tilt-keras detector model"):
        Detector(shipped_file("tilt_int8.tflite"))
