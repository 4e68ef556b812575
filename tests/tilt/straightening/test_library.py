import errno
import hashlib
import json
import os
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import numpy as np
import pytest
from PIL import Image

import tilt_keras
from tests.raw_files import write_dng
from tests.stand_ins import sky
from tests.tilt.straightening.sidecar_files import xmp
from tilt_keras import PhotoError, TiltError, TiltEstimator
from tilt_keras.core.cache import cache_folder, file_version
from tilt_keras.core.outputs import find_sources
from tilt_keras.photos.finding import PhotoFinder
from tilt_keras.photos.writing import turn_file
from tilt_keras.tilt.decision import Decision
from tilt_keras.tilt.straightening.job import Options
from tilt_keras.tilt.straightening.library import LEDGER, straighten_files


@pytest.fixture
def job(stand_in):
    def start(paths, out, turn=None, **options):
        sources = find_sources(paths, PhotoFinder(excluded=out, every_raw=True).find)
        decisions = None if turn is None else {source.file: Decision(turn, "asked for") for source in sources}
        return straighten_files(sources, out, Options(stand_in, fast=True, **options), decisions, workers=1)

    return start


@pytest.fixture
def straighten(stand_in):
    return partial(tilt_keras.straighten, model=stand_in, fast=True)


def contents(folder):
    files = (file for file in folder.rglob("*") if file.is_file() and file.name != LEDGER)
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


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


@pytest.mark.parametrize("between", ["nothing", "cache lost", "library moved", "output moved"])
def test_a_rerun_with_another_angle_replaces_its_own_output(job, library, tmp_path, monkeypatch, between):
    list(job([library], out := tmp_path / "out"))
    if between == "cache lost":
        monkeypatch.setenv("TILT_CACHE", str(tmp_path / "new cache"))
    library = library.rename(tmp_path / "moved") if between == "library moved" else library
    out = out.rename(tmp_path / "moved") if between == "output moved" else out
    list(job([library], tmp_path / "fresh", turn=3))
    list(job([library], out, turn=3))
    assert contents(out) == contents(tmp_path / "fresh")
    list(job([library], out, turn=0))
    assert contents(out) == contents(library)


def test_a_correction_skips_the_photos_whose_turn_stays(job, library, tmp_path):
    list(job([library], tmp_path / "out"))
    assert [outcome.done_before for outcome in job([library], tmp_path / "out", turn=0)] == [True, False]


def edit_unseen(file, old, new):
    """As `exiftool -P` does."""
    status, content = file.stat(), file.read_bytes()
    assert old in content and len(old) == len(new)
    file.write_bytes(content.replace(old, new))
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.parametrize("turn", [0, 4])
def test_an_edit_that_keeps_size_and_time_reaches_the_output_or_is_spared_there(job, tmp_path, turn):
    sky(0).save(photo := tmp_path / "a.jpg", comment="Rome")
    list(job([photo], out := tmp_path / "out", turn))
    edit_unseen(photo, b"Rome", b"Pisa")
    list(job([photo], out, turn))
    assert list(contents(out)) == ["a.jpg"] and b"Pisa" in contents(out)["a.jpg"]
    edit_unseen(out / "a.jpg", b"Pisa", b"Mine")
    for other_turn in (2, 3):
        list(job([photo], out, other_turn))
    assert set(contents(out)) == {"a.jpg", "a-2.jpg"} and b"Mine" in contents(out)["a.jpg"]


@pytest.mark.parametrize(
    ("picture", "times", "seconds_later", "is_kept"),
    [
        ("same", (None, None), 1, False),
        ("other", (None, None), 1, True),
        ("other", (None, None), 0, True),
        ("other", ("12:00:01", "12:00:01"), 0, True),
        ("other", ("00:00:00", "00:00:00"), 1, True),
        ("retouched", ("12:00:01", "12:00:01"), 1, False),
        ("same", ("12:00:01", "12:00:02"), 1, True),
        ("same", ("12:00:01", "13:00:01"), 0, False),
    ],
)
def test_a_new_photo_at_an_old_path_does_not_replace_the_old_ones_output(
    job, tmp_path, motorcycle, cameraman, picture, times, seconds_later, is_kept
):
    retouched = motorcycle.point(lambda level: min(255, 2 * level))
    pictures = (motorcycle, {"same": motorcycle, "retouched": retouched, "other": cameraman}[picture])
    for number, (image, time) in enumerate(zip(pictures, times, strict=True)):
        exif = Image.Exif()
        exif[0x8769] = {0x9003: f"2024:05:01 {time}"} if time else {}
        image.save(photo := tmp_path / "a.jpg", exif=exif, comment=f"version {number}")
        os.utime(photo, (0, number * seconds_later))
        (tmp_path / "a.mov").write_text(f"video {number}")
        list(job([photo], tmp_path / "out", turn=95))
    after = contents(tmp_path / "out")
    assert len(after) == (4 if is_kept else 2)
    assert (b"version 0" in after["a.jpg"]) == (after["a.mov"] == b"video 0") == is_kept


def test_neither_a_users_identical_copy_nor_an_input_is_replaced(job, library, tmp_path):
    shutil.copytree(library, tmp_path / "theirs")
    for turn in (0, 3):
        list(job([library], tmp_path / "theirs", turn))
    list(job([library], tmp_path / "out", turn=0))
    list(job([tmp_path / "out/level.jpg"], tmp_path / "out", turn=3))
    for folder in ("theirs", "out"):
        assert contents(tmp_path / folder).items() > contents(library).items()


def test_identical_photos_of_two_cards_keep_their_own_outputs(job, library, tmp_path):
    shutil.copytree(library / "trip", tmp_path / "card")
    list(job([library / "trip", tmp_path / "card"], tmp_path / "out", turn=0))
    assert next(job([tmp_path / "card"], tmp_path / "out", turn=3)).output.endswith("tilted-2.jpg")


@pytest.mark.parametrize("changed_only", [False, True])
def test_declining_a_turn_takes_back_all_that_it_brought(job, tmp_path, changed_only):
    sky(6).save(photo := tmp_path / "pages.tif", save_all=True, append_images=[sky(6)])
    (tmp_path / "pages.json").write_text("{}")
    for turn in (0, -6, 0):
        list(job([photo], tmp_path / "out", turn, changed_only=changed_only))
    assert set(contents(tmp_path / "out")) == (set() if changed_only else {"pages.tif", "pages.json"})


def test_sidecars_and_live_videos_go_with_their_photo_and_follow_its_name(job, library, tmp_path):
    endings = (".xmp", ".AAE", ".MOV", ".jpg.supplemental-metadata.json")
    for ending in endings:
        (library / f"trip/tilted{ending}").write_text(ending)
    (out := tmp_path / "out").mkdir()
    (out / "tilted.jpg").write_text("mine")
    list(job([library / "trip"], out))
    (library / "trip/tilted.xmp").write_text("a new caption")
    (outcome,) = job([library / "trip"], out)
    assert len(contents(out)) == 6 and "tilted-2.MOV" in outcome.sentence()
    for ending in endings:
        assert contents(out)[f"tilted-2{ending}"] == contents(library)[f"trip/tilted{ending}"]


@pytest.mark.parametrize(
    ("stated", "turn", "orientation"),
    [(6, 0, 6), (6, 4, 1), (6, 180, 8), (3, 4, 6), (3, -86, 1), (1, 4, 8), (3, 180, 3), (1, 90, 1), (5, 4, 2)],
)
def test_a_sidecar_follows_the_turn_but_keeps_a_way_up_that_the_user_set(job, tmp_path, stated, turn, orientation):
    exif = Image.Exif()
    exif[274] = 6
    sky().save(tmp_path / "a.jpg", exif=exif)
    (tmp_path / "a.xmp").write_bytes(xmp(f'tiff:Orientation="{stated}"'))
    list(job([tmp_path / "a.jpg"], tmp_path / "out", turn))
    assert contents(tmp_path / "out")["a.xmp"] == xmp(f'tiff:Orientation="{orientation}"')


def test_a_photo_that_its_sidecar_straightens_is_not_turned_twice(job, library, tmp_path):
    (library / "trip/tilted.xmp").write_bytes(xmp('crs:HasCrop="True" crs:CropAngle="-6"'))
    (outcome,) = job([library / "trip"], tmp_path / "out")
    assert "tilted.xmp" in outcome.reason and contents(tmp_path / "out") == contents(library / "trip")
    write_dng(library / "trip/tilted.dng", sky(6))  # now the sidecar is the RAW file's
    assert [bool(outcome.turned_deg) for outcome in job([library / "trip"], tmp_path / "out")] == [False, True]


def test_a_photo_with_a_pending_crop_inside_is_turned_only_on_request(job, tmp_path):
    sky(6).save(photo := tmp_path / "a.jpg", xmp=xmp('crs:HasCrop="True" crs:CropAngle="-6"'))
    assert [next(job([photo], tmp_path / "out", turn)).turned_deg for turn in (None, 2)] == [0, 2]


@pytest.mark.parametrize("changed_only", [False, True])
def test_the_twin_stays_once_it_is_the_only_original(job, tmp_path, changed_only):
    sky(6).save(photo := tmp_path / "pages.tif", save_all=True, append_images=[sky(6)])
    original, out = photo.read_bytes(), tmp_path / "out"
    list(job([photo], out, changed_only=changed_only))
    shutil.copy2(out / "pages.tif", photo)
    photo.write_bytes(photo.read_bytes() + b"a caption")
    list(job([photo], out, changed_only=changed_only))
    assert contents(out)["pages.original.tif"] == original


def test_a_photo_takes_a_name_under_which_its_companions_are_free_too(job, tmp_path):
    for card, suffix in (("first", "jpg"), ("second", "png")):
        (tmp_path / card).mkdir()
        sky(0).save(tmp_path / card / f"a.{suffix}")
        (tmp_path / card / "a.mov").write_text(card)
        list(job([tmp_path / card], tmp_path / "out"))
    after = contents(tmp_path / "out")
    assert set(after) == {"a.jpg", "a.mov", "a-2.png", "a-2.mov"} and after["a-2.mov"] == b"second"


@pytest.mark.parametrize("change", ["edited in the output", "other in a backup"])
def test_a_sidecar_that_cannot_replace_another_takes_no_other_photos_name(job, tmp_path, change):
    (library := tmp_path / "in").mkdir()
    sky(0).save(library / "a.jpg")
    sky(1).save(library / "a-2.jpg")
    (library / "a.xmp").write_text("first")
    list(job([library], out := tmp_path / "out"))
    if change == "other in a backup":
        library = shutil.copytree(library, tmp_path / "backup")
    (library / "a.xmp" if change == "other in a backup" else out / "a.xmp").write_text("second")
    list(job([library], out))
    sidecars = {name: content for name, content in contents(out).items() if name.endswith(".xmp")}
    assert set(sidecars) == {"a.xmp", "a.original.xmp"} and set(sidecars.values()) == {b"first", b"second"}


@pytest.mark.parametrize("change", [None, "turn", "frame", "photo"])
def test_a_folder_of_the_first_release_resumes_and_is_never_replaced(job, tmp_path, change):
    sky(6).save(photo := tmp_path / "a.jpg", comment="Rome")
    (tmp_path / "a.json").write_text("{}")
    (out := tmp_path / "out").mkdir()
    (out / "a.jpg").write_bytes(copy := turn_file(photo, -5.5).content)
    os.utime(out / "a.jpg", ns=(0, photo.stat().st_mtime_ns))
    journal = cache_folder("straighten-v1") / hashlib.sha256(ascii((out.resolve(),)).encode()).hexdigest()[:32]
    record = json.dumps({"file": "", "turned_deg": -5.5, "output": "a.jpg", "left_behind": [], "original": None})
    with closing(sqlite3.connect(journal)) as database, database:
        database.execute("CREATE TABLE done (key TEXT PRIMARY KEY, outcome TEXT, versions TEXT)")
        database.execute("INSERT INTO done VALUES ('', ?, ?)", (record, repr([file_version(out / "a.jpg")])))
    while change == "photo" and photo.stat().st_ctime_ns <= (out / "a.jpg").stat().st_ctime_ns:
        edit_unseen(photo, b"Rome", b"Rome")  # until the file system's clock has ticked
    (outcome,) = job([photo], out, 3 if change == "turn" else None, keep_frame=change == "frame")
    assert contents(out)["a.jpg"] == copy and outcome.done_before == (not change)
    assert set(contents(out)) == ({"a.jpg", "a-2.jpg", "a-2.json"} if change else {"a.jpg", "a.json"})
