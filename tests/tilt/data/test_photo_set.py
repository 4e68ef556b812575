import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageEnhance

from tests.raw_files import write_dng
from tilt_keras.core.errors import TiltError
from tilt_keras.tilt.data.photo_set import load_photo_set
from tilt_keras.tilt.data.store import COPY_SHORT_SIDE


def blotches(seed, size=(160, 120)):
    pixels = np.random.default_rng(seed).integers(0, 255, (6, 8, 3), np.uint8)
    return Image.fromarray(pixels).resize(size, Image.Resampling.BICUBIC)


def fill(folder, seeds):
    folder.mkdir(parents=True, exist_ok=True)
    for seed in seeds:
        blotches(seed).save(folder / f"{seed:04}.jpg")


def names(files):
    return {Path(file).name for file in files}


def test_given_train_and_val_folders_are_used_in_any_letter_case(tmp_path):
    fill(tmp_path / "Train/cats", range(3)), fill(tmp_path / "Train/dogs", [3]), fill(tmp_path / "VAL", [9])
    photos = load_photo_set(tmp_path, {"cats": 0.5})
    assert (photos.weights, names(photos.validation)) == ([0.5, 0.5, 0.5, 1], {"0009.jpg"})
    with pytest.raises(TiltError, match="cows"):
        load_photo_set(tmp_path, {"cows": 2})


def test_a_raw_file_is_a_photo_to_train_on_unless_its_jpeg_is_beside_it(tmp_path):
    fill(tmp_path / "train", [1]), fill(tmp_path / "val", [9])
    for seed in (1, 2):
        write_dng(tmp_path / f"train/{seed:04}.DNG", blotches(seed), orientation=6)
    (tmp_path / "train/unknown.CR3").write_bytes(b"from another camera")
    assert [Image.open(file).size for file in load_photo_set(tmp_path, {}).train] == [(160, 120)] * 2


def test_the_split_stays_when_the_folder_moves_and_grows(tmp_path):
    fill(tmp_path / "a", range(100))
    before = load_photo_set(tmp_path / "a", {})
    shutil.move(tmp_path / "a", tmp_path / "b")
    fill(tmp_path / "b", range(100, 150))
    after = load_photo_set(tmp_path / "b", {})
    assert 3 <= len(before.validation) <= 20
    assert names(before.validation) <= names(after.validation)
    assert names(before.train) <= names(after.train)


def test_a_split_deeper_in_the_tree_is_kept_and_labels_above_the_photos_are_seen(tmp_path):
    (
        fill(tmp_path / "a/train", [1]),
        fill(tmp_path / "a/val/x", [2]),
        fill(tmp_path / "a/test", [3]),
        fill(tmp_path / "b/c", [4]),
    )
    photos = load_photo_set(tmp_path, {})
    assert (names(photos.train), photos.held_out) == ({"0001.jpg", "0004.jpg"}, ["a/val/x/0002.jpg"])
    (tmp_path / "b/Labels.CSV").write_text("file,tilt_deg\nc/0004.jpg,5\n")
    assert names(load_photo_set(tmp_path, {}).train) & {"0001.jpg", "0004.jpg"} == {"0001.jpg"}  # the other is a copy


def test_a_runs_validation_photos_stay_and_their_new_copies_are_not_trained_on(tmp_path):
    fill(tmp_path, range(60))
    before = load_photo_set(tmp_path, {})
    fill(tmp_path, range(60, 120))
    shutil.copy(before.validation[0], tmp_path / "000 copy.jpg")
    after = load_photo_set(tmp_path, {}, before.held_out)
    assert after.validation == before.validation
    assert "000 copy.jpg" not in names(after.train) and len(after.train) > 100


def test_bursts_copies_and_video_frames_stay_on_one_side(tmp_path):
    rng = np.random.default_rng(0)
    for scene in range(40):
        wide = blotches(scene, (400, 260))
        for frame in range(12):  # a pan, whose ends are not alike
            wide.crop((8 * frame, 10, 8 * frame + 300, 240)).save(tmp_path / f"{scene}_{frame}.jpg")
        copy = ImageEnhance.Brightness(wide.crop((2, 12, 298, 238))).enhance(0.8).resize((150, 115))
        copy.save(tmp_path / f"copy{rng.integers(1e6)} {scene}_.jpg", quality=50)
    photos = load_photo_set(tmp_path, {})
    train, validation = ({n.split()[-1].split("_")[0] for n in names(s)} for s in (photos.train, photos.validation))
    assert validation and train and not train & validation


def test_large_turned_and_odd_photos_become_small_upright_jpegs_and_bad_ones_are_named(tmp_path, caplog):
    fill(tmp_path / "val", [0]), fill(train := tmp_path / "train", [])
    upright, exif = blotches(1, (1600, 1200)), Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    upright.transpose(Image.Transpose.ROTATE_90).save(train / "a.jpg", exif=exif)
    upright.convert("P").save(train / "b.png")
    (train / "cut.jpg").write_bytes((tmp_path / "val/0000.jpg").read_bytes()[:1500])
    (train / "notes.txt").write_text("stray")
    photos = load_photo_set(tmp_path, {})
    assert len(photos.train) == 2
    assert "cut.jpg" in caplog.text
    for copy in map(Image.open, photos.train):
        assert (copy.format, copy.height) == ("JPEG", COPY_SHORT_SIDE)
        assert np.abs(np.asarray(copy, float) - np.asarray(upright.resize(copy.size))).mean() < 5
    blotches(2, (900, 1200)).save(train / "a.jpg")
    assert Image.open(load_photo_set(tmp_path, {}).train[0]).width == COPY_SHORT_SIDE


def test_folders_that_cannot_train_say_why(tmp_path):
    fill(tmp_path / "empty", []), fill(tmp_path / "one", [1]), fill(tmp_path / "tilted", range(4))
    (tmp_path / "tilted/labels.csv").write_text("file,tilt_deg\nother.jpg,5\n")
    cases = {"empty": "no readable photos", "one": "same scene", "tilted": "None of the files", "no": "not a folder"}
    for name, message in cases.items():
        with pytest.raises(TiltError, match=message):
            load_photo_set(tmp_path / name, {})


def test_a_trained_photo_that_moves_to_the_validation_folder_is_not_scored(tmp_path, caplog):
    fill(tmp_path / "train", range(3)), fill(tmp_path / "val", [9]), fill(tmp_path / "holidays", [5, 6])
    held_out = load_photo_set(tmp_path, {}).held_out
    assert "Skipping 2 photos that lie beside" in caplog.text
    (tmp_path / "train/0000.jpg").rename(tmp_path / "val/0000.jpg")
    assert names(load_photo_set(tmp_path, {}, held_out).validation) == {"0009.jpg"}
    (tmp_path / "val/0009.jpg").unlink()
    with pytest.raises(TiltError, match=r"none of the run's validation photos, such as val/0009\.jpg"):
        load_photo_set(tmp_path, {}, held_out)


def test_a_validation_folder_and_copies_of_its_photos_are_not_trained_on(tmp_path, caplog):
    fill(tmp_path / "training", range(3)), fill(tmp_path / "validation", [8, 9])
    blotches(9).resize((120, 90)).save(tmp_path / "training/smaller.webp")
    photos = load_photo_set(tmp_path, {})
    assert (len(photos.train), names(photos.validation)) == (3, {"0008.jpg", "0009.jpg"})
    assert "1 copies of validation photos" in caplog.text and "smaller.webp" in caplog.text


def test_a_run_that_began_with_its_folders_pooled_keeps_its_split(tmp_path):
    fill(tmp_path / "train2017", range(3)), fill(tmp_path / "val2017", [8, 9])
    photos = load_photo_set(tmp_path, {}, held_out := ["train2017/0001.jpg", "val2017/0008.jpg"])
    assert (names(photos.train), photos.held_out) == ({"0000.jpg", "0002.jpg", "0009.jpg"}, held_out)
