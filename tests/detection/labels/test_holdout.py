from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from tilt_keras.detection.labels.datasets import held_out


def held_out_names(names, class_of=lambda name: 0):
    images = [SimpleNamespace(file=Path(name), classes=np.array([class_of(name)])) for name in names]
    return [image.file.name for image in held_out(images)]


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
