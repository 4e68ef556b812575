from pathlib import Path

import numpy as np
import pytest

from tilt_keras.core.splits import StoredPhoto, given_sides, held_out_runs, near_duplicate_groups


def held_out_names(names, class_of=lambda name: 0):
    names = list(names)
    return np.array(names)[held_out_runs(list(map(Path, names)), [[class_of(name)] for name in names])].tolist()


def sides_of(root, *folders):
    for folder in folders:
        (root / folder).mkdir()
    return given_sides(root, [root / folder / "a.jpg" for folder in folders])


@pytest.mark.parametrize(
    "pair",
    [
        "training/validation",
        "train2017/val2017",
        "train2017/val2014",
        "Train/Val",
        "train_images/val_images",
        "train_images/val",
        "TrainSet/TestSet",
        "Training Set/Validation Set",
        "seg_train/seg_test",
        "fish train/fish valid",
        "trainval/test",
    ],
)
def test_a_pair_of_folders_is_a_split_however_it_is_spelled(tmp_path, pair):
    assert sides_of(tmp_path, *pair.split("/"), "other") == ["train", "validation", "neither"]


@pytest.mark.parametrize(
    "library",
    [
        "trains/val",
        "train/test drive",
        "train/Val Gardena",
        "train ride/test ride",
        "train-ride/test-drive",
        "Training 2019/Test 2021",
        "training/Val-d'Isère/valley",
    ],
)
def test_a_librarys_folders_are_not_taken_for_splits(tmp_path, library):
    assert set(sides_of(tmp_path, *library.split("/"))) == {None}


@pytest.mark.parametrize("count", [2, 9, 57, 230, 1999])
def test_a_tenth_is_held_out_in_a_few_runs_whatever_the_order(count):
    shuffled = np.random.default_rng(count).permutation(count)
    frames = sorted(int(name[6:-4]) for name in held_out_names(f"frame_{number}.jpg" for number in shuffled))
    assert [f"frame_{number}.jpg" for number in frames] == held_out_names(f"frame_{n}.jpg" for n in range(count))
    assert len(frames) == max(1, round(count / 10))
    assert 1 + (np.diff(frames) > 1).sum() <= min(10, max(1, len(frames) // 10))


def test_roboflows_copies_of_an_image_stay_together():
    names = held_out_names(f"{number}_jpg.rf.{copy}.jpg" for number in range(14) for copy in ("0a", "7f", "c3"))
    assert names == ["13_jpg.rf.0a.jpg", "13_jpg.rf.7f.jpg", "13_jpg.rf.c3.jpg"]


def test_where_names_sort_by_class_every_class_is_on_both_sides():
    names = [f"{kind}_{number}.jpg" for kind, count in enumerate((70, 60, 20)) for number in range(count)]
    assert [int(name[0]) for name in held_out_names(names, lambda name: int(name[0]))] == [0] * 7 + [1] * 6 + [2] * 2


def test_copies_are_found_among_many_thousands_of_photos():
    rng = np.random.default_rng(0)
    vectors = rng.normal(0, 30, (9000, 63))
    vectors[-500:] = vectors[:500] + rng.normal(0, 8, (500, 63))
    photos = [
        StoredPhoto(f"{i:05}", "", v.clip(-127, 127).astype(np.int8).tobytes(), None) for i, v in enumerate(vectors)
    ]
    groups = near_duplicate_groups(photos)
    np.testing.assert_array_equal(groups[-500:], groups[:500])
    assert len(set(groups)) > 8490
