import shutil

import numpy as np
import pytest
from PIL import ImageDraw

from tilt_keras.core.errors import TiltError
from tilt_keras.photos.copies import MOST_BITS, are_copies, hashes_of, look_like


def test_renamed_and_resaved_copies_are_found_and_other_files_are_not(tmp_path, motorcycle, cameraman):
    motorcycle.save(original := tmp_path / "original.png")
    shutil.copy(original, tmp_path / "renamed.png")
    motorcycle.resize((370, 250)).save(tmp_path / "small.jpg", quality=50)
    cameraman.save(tmp_path / "other.jpg")
    (tmp_path / "broken.jpg").write_text("?")
    files = [tmp_path / name for name in ("renamed.png", "small.jpg", "other.jpg", "broken.jpg")]
    assert are_copies(files, [original, tmp_path / "gone.jpg"]).tolist() == [True, True, False, False]


def test_a_still_cameras_frames_are_no_copies_of_each_other(tmp_path, motorcycle):
    files = [tmp_path / f"{left}.jpg" for left in (100, 400)]
    for file in files:
        frame = motorcycle.copy()
        ImageDraw.Draw(frame).circle((int(file.stem), 450), 12, "black")
        frame.save(file)
    looks = hashes_of(files).looks
    assert look_like(looks[:1], looks[1:]).all() and not are_copies(files[:1], files[1:]).any()


def test_the_search_finds_what_comparing_all_pairs_finds():
    rng = np.random.default_rng(0)
    others = rng.integers(2**63, size=2000, dtype=np.uint64)
    others[:500] &= np.uint64(0x0F0F_0F0F_0F0F_0F0F)  # crowded buckets
    flips = [sum(1 << int(bit) for bit in rng.choice(63, n % 9, replace=False)) for n in range(len(others))]
    looks = others ^ np.array(flips, np.uint64)
    expected = (np.bitwise_count(looks[:, None] ^ others) <= MOST_BITS).any(axis=1)
    assert 0.5 < expected.mean() < 0.9
    np.testing.assert_array_equal(look_like(looks, others), expected)


def test_a_damaged_cache_is_named_and_is_safe_to_delete(tmp_path, monkeypatch, cameraman):
    monkeypatch.setenv("TILT_CACHE", str(tmp_path))
    cameraman.save(photo := tmp_path / "a.jpg")
    before = hashes_of([photo])
    (index := tmp_path / "copies-v1/index.sqlite").write_bytes(b"?" * 5000)
    with pytest.raises(TiltError, match=r"index\.sqlite is safe to delete"):
        hashes_of([photo])
    index.unlink()
    np.testing.assert_equal(hashes_of([photo]), before)
