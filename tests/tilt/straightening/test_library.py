import errno
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from PIL import Image

import tilt_keras
from tests.stand_ins import sky
from tilt_keras import PhotoError, TiltError, TiltEstimator
from tilt_keras.core.outputs import find_sources
from tilt_keras.photos.finding import PhotoFinder
from tilt_keras.tilt.straightening.job import Options
from tilt_keras.tilt.straightening.library import straighten_files


@pytest.fixture
def job(stand_in):
    def start(paths, out, **options):
        sources = find_sources(paths, PhotoFinder(excluded=out).find)
        return straighten_files(sources, out, Options(stand_in, fast=True, **options), workers=1)

    return start


@pytest.fixture
def straighten(stand_in):
    return partial(tilt_keras.straighten, model=stand_in, fast=True)


def contents(folder):
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_a_tilted_photo_is_levelled_in_its_place_and_a_level_one_is_copied(job, library, tmp_path, stand_in):
    before, out = contents(library), tmp_path / "out"
    level, tilted = job([library], out)
    assert (level.turned_deg, tilted.turned_deg) == (0, pytest.approx(-6, abs=1))
    assert contents(library) == before
    assert set(contents(out)) == set(before) and contents(out)["level.jpg"] == before["level.jpg"]
    assert abs(TiltEstimator(stand_in, fast=True).predict(out / "trip/tilted.jpg").tilt_deg) < 0.5
    assert (out / "trip/tilted.jpg").stat().st_mtime == 1e9


def test_changed_only_and_dry_runs_write_less(job, library, tmp_path):
    list(job([library], tmp_path / "changed", changed_only=True))
    assert list(contents(tmp_path / "changed")) == ["trip/tilted.jpg"]
    assert [outcome.output for outcome in job([library], tmp_path / "dry", dry_run=True)] == [None, None]
    assert not (tmp_path / "dry").exists()


@pytest.mark.parametrize("cache_lost", [False, True])
def test_a_second_run_goes_on_even_inside_the_input_folder(job, library, tmp_path, monkeypatch, cache_lost):
    out = library / "out"
    first_run = job([library], out)
    next(first_run), first_run.close()
    (out / "trip").mkdir()
    (out / "trip/.tilt-keras-partial").write_text("left by a kill")
    if cache_lost:
        monkeypatch.setenv("TILT_CACHE", str(tmp_path / "new cache"))
    assert [outcome.done_before for outcome in job([library], out)] == [not cache_lost, False]
    assert set(contents(out)) == {"level.jpg", "trip/tilted.jpg"}
    (out / "level.jpg").unlink()
    assert [outcome.done_before for outcome in job([library], out)] == [False, True]


def test_two_cards_both_arrive_and_nothing_is_overwritten(job, library, tmp_path):
    for name in ("a/IMG.JPG", "b/img.jpg", "b/IMG-2.JPG", "c/IMG.JPG"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(library / "level.jpg", tmp_path / name)
    (out := tmp_path / "out").mkdir()
    (out / "IMG.JPG").write_text("mine")
    for _ in range(2):
        list(job([tmp_path / "a", tmp_path / "b", tmp_path / "c", tmp_path / "a/IMG.JPG"], out))
        assert len(contents(out)) == 5 and contents(out)["IMG.JPG"] == b"mine"


def test_what_cannot_be_carried_over_brings_the_original_along(job, library, tmp_path):
    tilted = Image.open(library / "trip/tilted.jpg")
    tilted.save(tmp_path / "pages.tif", save_all=True, append_images=[tilted])
    (outcome,) = job([tmp_path / "pages.tif"], tmp_path / "out")
    assert contents(tmp_path / "out")["pages.original.tif"] == (tmp_path / "pages.tif").read_bytes()
    assert "pages could not be carried over" in outcome.sentence()


def test_a_full_disk_stops_the_run_and_leaves_no_part_of_a_file(job, library, tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(TiltError, match=r"Stopped at .*level\.jpg: No space .* for .*out.level\.jpg"):
        list(job([library], tmp_path / "out"))
    assert contents(tmp_path / "out") == {}


def test_threads_can_straighten_into_one_folder(straighten, library, tmp_path):
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda file: straighten(file, tmp_path / "out"), library.rglob("*.jpg")))
    assert set(contents(tmp_path / "out")) == {"level.jpg", "tilted.jpg"}


def test_python_straighten_takes_a_path_an_image_or_an_array(straighten, library, tmp_path):
    tilted = sky(6)
    results = [straighten(photo) for photo in (library / "trip/tilted.jpg", tilted, np.asarray(tilted) / 255)]
    assert [result.turned_deg for result in results] == pytest.approx([-6] * 3, abs=1)
    assert [isinstance(result.image, Image.Image) for result in results] == [True, True, False]
    assert results[2].image.shape[1::-1] == results[1].image.size < tilted.size
    written = straighten(library / "trip/tilted.jpg", tmp_path / "out")
    assert (written.output, written.image.size) == (tmp_path / "out/tilted.jpg", results[0].image.size)
    with pytest.raises(PhotoError):
        straighten(tmp_path / "missing.jpg", tmp_path / "out")


def test_all_views_make_the_same_turn_as_one(straighten):
    assert straighten(sky(6), fast=False).turned_deg == pytest.approx(straighten(sky(6)).turned_deg, abs=0.5)
