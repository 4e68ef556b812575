import numpy as np
import pytest
from PIL import Image

from tilt_keras.core.errors import TiltError
from tilt_keras.tilt.data.photo_set import load_photo_set

ROWS = [(f"frames/{n}.png", tilt, f"Room {n % 12}") for n, tilt in enumerate(np.linspace(-170, 175, 36).round(1))]


@pytest.fixture
def frames(tmp_path):
    """Each frame has blotches of its own, red above a level horizon, and is turned by its label."""
    (tmp_path / "frames").mkdir()
    for number, (name, tilt, _) in enumerate(ROWS):
        blotches = np.random.default_rng(number).integers(0, 255, (16, 16, 3), np.uint8)
        blotches[:8, :, 0], blotches[8:, :, 0] = 255, 0
        level = Image.fromarray(blotches).resize((200, 200), Image.Resampling.NEAREST)
        level.rotate(tilt, Image.Resampling.BICUBIC).crop((45, 55, 155, 145)).save(tmp_path / name)
    return tmp_path


def load(folder, rows=ROWS, header="file,tilt_deg,scene", separator=","):
    (folder / "labels.csv").write_text("\n".join([header, *(separator.join(map(str, row)) for row in rows)]))
    return load_photo_set(folder, {})


def test_labelled_photos_are_levelled_and_follow_a_corrected_label(frames):
    for offset, reds in ((0, (255, 0)), (180, (0, 255))):
        photos = load(frames, [(name, tilt + offset, scene) for name, tilt, scene in ROWS])
        assert len(photos.train) + len(photos.validation) == len(ROWS)
        for file in photos.train + photos.validation:
            red = np.asarray(Image.open(file))[..., 0].astype(int)
            middle = len(red) // 2
            assert np.abs(red[: middle - 3] - reds[0]).max() < 110 and np.abs(red[middle + 3 :] - reds[1]).max() < 110


def test_no_scene_is_on_both_sides_however_the_table_is_typed(frames):
    held_out = load(frames).held_out
    scenes = {scene for name, _, scene in ROWS if name in held_out}
    assert 0 < len(held_out) == 3 * len(scenes) < len(ROWS) / 2
    retyped = [
        (scene.upper() if number < 12 else scene, name.replace("/", "\\"), str(tilt).replace(".", ","))
        for number, (name, tilt, scene) in enumerate(ROWS)
    ]
    assert load(frames, retyped[::-1], "NYU frames\n\nScene;File;Tilt (deg)", ";").held_out == held_out


def test_photos_without_a_row_are_never_taken_for_upright(frames, caplog):
    photos = load(frames, [*ROWS[:24], ("gone.png", 1, "Hall")])
    assert len(photos.train) + len(photos.validation) == 24
    assert "12 photos that labels.csv does not list" in caplog.text and "gone.png" in caplog.text


@pytest.mark.parametrize("row", [(ROWS[0][0], ROWS[0][1], "Hall"), ("a.png", "", "Hall"), ("a.png", "left", "Hall")])
def test_a_broken_row_names_its_line(frames, row):
    with pytest.raises(TiltError, match="line 38"):
        load(frames, [*ROWS, row])


@pytest.mark.parametrize("header", ["frame,tilt_deg,scene", "file,Angle (degrees),scene", "file,degrees,scene", ""])
def test_tilts_under_another_header_are_never_ignored(frames, header):
    with pytest.raises(TiltError, match="needs a header row"):
        load(frames, header=header)


def test_a_table_of_classes_is_passed_over_aloud(frames, caplog):
    photos = load(frames, [(name, 3, "bread roll") for name, _, _ in ROWS[::3]], "file,class,caption")
    assert all(file.startswith("frames/") for file in photos.held_out) and "count as upright" in caplog.text


def test_a_scene_in_the_validation_folder_does_not_train(frames):
    for side, rows in (("val", ROWS[:2]), ("train", ROWS[2:])):
        (frames / side).mkdir()
        for name, _, _ in rows:
            (frames / name).rename(frames / name.replace("frames", side))
    moved = [(name.replace("frames", "val" if n < 2 else "train"), *rest) for n, (name, *rest) in enumerate(ROWS)]
    photos = load(frames, moved, "file,tilt_deg,Scene No.")
    assert (len(photos.train), len(photos.validation)) == (30, 2)


def test_a_table_above_the_named_folder_counts_and_an_unrelated_broken_one_does_not(frames):
    whole = load(frames)
    inner = load_photo_set(frames / "frames", {})
    assert sorted(inner.train + inner.validation) == sorted(whole.train + whole.validation)  # the levelled copies
    (frames / "labels.csv").write_text("file,tilt_deg\nother/1.png,left\n")
    upright = load_photo_set(frames / "frames", {})
    assert len(upright.train + upright.validation) == len(ROWS) and set(upright.train).isdisjoint(whole.train)
