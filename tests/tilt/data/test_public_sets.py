import errno
import functools
import io
import logging
import socket
import subprocess
import sys
import tarfile
import threading
import time
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds
from PIL import ExifTags, Image
from tensorflow_datasets.core.utils import gcs_utils
from tensorflow_datasets.datasets.scene_parse150 import scene_parse150_dataset_builder as ade20k

from tilt_keras.core import downloads
from tilt_keras.core.errors import TiltError
from tilt_keras.tilt.data import public_sets
from tilt_keras.tilt.data.public_sets import NAMES, SOURCES, folder_of
from tilt_keras.tilt.data.store import _is_ready


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("TILT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(tfds.core.constants, "DATA_DIR", str(tmp_path / "tfds"))  # TFDS_DATA_DIR is read on import
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(gcs_utils, "exists", lambda path: pytest.fail(f"Asked for {path}"))
    caplog.set_level(logging.INFO, "absl")


@pytest.fixture
def site(tmp_path, monkeypatch):
    """An empty folder, served where the ADE20K builder looks for its archives."""
    (folder := tmp_path / "site").mkdir()
    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        point_ade20k_at(server.server_port, monkeypatch)
        yield folder
        server.shutdown()


def point_ade20k_at(port, monkeypatch):
    for key in ("images", "annotations"):
        monkeypatch.setitem(ade20k._TRAIN_URL, key, f"http://127.0.0.1:{port}/{key}.tar")


def picture(seed, size=(64, 48), mode="RGB", format="JPEG", **options):
    pixels = np.random.default_rng(seed).integers(0, 255, (4, 4, 3), np.uint8)
    Image.fromarray(pixels).resize(size).convert(mode).save(stream := io.BytesIO(), format, **options)
    return stream.getvalue()


def write_tar(path, files, mode="w"):
    with tarfile.open(path, mode) as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))


def publish_ade20k(site, **sides):
    photos = {f"{side}/{number}": photo for side in sides for number, photo in enumerate(sides[side])}
    write_tar(site / "images.tar", {f"images/{name}.jpg": photo for name, photo in photos.items()})
    write_tar(site / "annotations.tar", {f"annotations_instance/{name}.png": b"unused" for name in photos})


def mocked_sun397(train, val):
    def as_dataset(builder, split, **_):
        photos = val if split == SOURCES["sun397"].val else train
        return tf.data.Dataset.from_tensor_slices({"file_name": list(photos), "image": list(photos.values())})

    return tfds.testing.mock_data(as_dataset_fn=as_dataset)


def counts(folder):
    return tuple(len(list(folder.glob(f"{side}/*"))) for side in ("train", "val"))


def sun397_names(split):
    return tfds.core.tfds_path(f"image_classification/sun397_tfds_{split[:2]}.txt").read_text().split()


@pytest.mark.parametrize(("name", "size"), [("sun397", "39.1 GB"), ("ade20k", "1.0 GB")])
def test_real_builders_are_announced_and_no_photo_is_on_both_sides(name, size, caplog):
    with tfds.testing.mock_data(num_examples=3):  # the same three in every split
        assert counts(folder_of(name)) == (0, 3)
    assert f"Downloading {name} ({size}) to " in caplog.text


def test_sun397_holds_out_as_many_as_the_paper_and_trains_on_the_rest():
    template = tfds.core.ShardedFileTemplate(data_dir=".", dataset_name="sun397", filetype_suffix="tfrecord")
    splits = tfds.core.SplitDict(
        [
            tfds.core.SplitInfo(name, [len(sun397_names(name))], 0, template.replace(split=name))
            for name in ("train", "validation", "test")
        ]
    )
    assert splits[SOURCES["sun397"].val].num_examples == 15_691
    assert splits[SOURCES["sun397"].train].num_examples == 108_753 - 15_691


def test_sun397_is_built_from_its_archive(tmp_path, monkeypatch):
    names = [name for split in ("train", "validation", "test") for name in sun397_names(split)[:2]]
    formats = ["JPEG", "PNG", "GIF", "BMP", "JPEG", "JPEG"]
    files = {f"SUN397{name}": picture(seed, format=formats[seed]) for seed, name in enumerate(names)}
    write_tar(tmp_path / "SUN397.tar.gz", files, "w:gz")
    monkeypatch.setattr(tfds.download.DownloadManager, "download_and_extract", lambda *_: tmp_path)
    monkeypatch.setitem(SOURCES, "sun397", public_sets.Source(*(s.replace("15691", "1") for s in SOURCES["sun397"])))
    assert counts(folder_of("sun397")) == (5, 1)


def test_odd_photos_become_files_that_the_store_uses_in_place(site, caplog, capsys):
    sideways = Image.Exif()
    sideways[ExifTags.Base.Orientation] = 6
    odd = [picture(1, mode="L"), picture(2, mode="CMYK"), picture(3, mode="RGBA", format="PNG")]
    odd += [picture(4, format="GIF"), picture(5, (2400, 500)), picture(6, (1200, 900), exif=sideways)]
    publish_ade20k(site, training=[*odd, b"<html>", picture(7)[:-40], picture(0)], validation=[picture(0)])
    folder = folder_of("ade20k")
    assert counts(folder) == (6, 1)
    assert caplog.text.count("Skipping train photo") == 2
    assert capsys.readouterr().out == ""
    photos = [Image.open(file) for file in folder.glob("*/*")]
    assert all(map(_is_ready, photos))
    assert {np.asarray(photo).shape for photo in photos} == {(48, 64, 3), (448, 892, 3), (597, 448, 3)}


def test_a_set_that_tfds_has_prepared_is_not_announced_again(site, tmp_path, monkeypatch, caplog):
    publish_ade20k(site, training=[picture(0)], validation=[picture(1)])
    folder_of("ade20k")
    assert f"to {tmp_path / 'tfds'}" in caplog.text
    caplog.clear()
    monkeypatch.setenv("TILT_CACHE", str(tmp_path / "another"))
    assert counts(folder_of("ade20k")) == (1, 1)
    assert "Downloading" not in caplog.text


def test_an_undecodable_photo_is_named(caplog):
    with mocked_sun397({"/a/good.jpg": picture(0), "/a/bad.jpg": b"?"}, {"/b/good.jpg": picture(1)}):
        assert counts(folder_of("sun397")) == (1, 1)
    assert "Skipping /a/bad.jpg of sun397" in caplog.text


def test_a_build_goes_on_from_where_a_full_disk_stopped_it(tmp_path):
    full = OSError(errno.ENOSPC, "No space left on device")
    with mocked_sun397({"a": picture(0), "b": picture(1)}, {"c": picture(2)}):
        with (
            mock.patch.object(public_sets, "read_photo", side_effect=[Image.new("RGB", (64, 48))] * 2 + [full]),
            pytest.raises(TiltError, match=r"No space left.*TILT_CACHE"),
        ):
            folder_of("sun397")
        (next(tmp_path.glob("cache/*/*/train")) / ".part-left-by-a-kill.jpg").touch()
        with mock.patch.object(public_sets, "read_photo", wraps=public_sets.read_photo) as read:
            assert counts(folder_of("sun397")) == (2, 1)
    assert read.call_count == 1


def test_a_finished_set_needs_no_tensorflow():
    with tfds.testing.mock_data():
        folder_of("ade20k")
    code = "import sys, tilt_keras.tilt.data.public_sets as sets; sets.folder_of('ade20k'); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], cwd=Path(__file__).parents[3], text=True)
    assert not {"tensorflow", "tensorflow_datasets"} & set(modules.split())


def test_a_dead_link_is_one_line_after_the_announcement(site, caplog):
    with pytest.raises(TiltError, match=r"^Cannot download ade20k.*404.*name their folder\.$"):
        folder_of("ade20k")
    assert "Downloading ade20k" in caplog.text


def test_a_silent_server_is_given_up_on(monkeypatch):
    monkeypatch.setattr(downloads, "SILENCE_LIMIT_S", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as server:
        point_ade20k_at(server.getsockname()[1], monkeypatch)
        start = time.monotonic()
        with pytest.raises(TiltError, match=r"timed out.*Check the network"):
            folder_of("ade20k")
    assert time.monotonic() - start < 15


def test_a_disk_that_fills_during_the_download_is_one_line():
    full = tf.errors.ResourceExhaustedError(None, None, "No space left on device\nmore")
    with (
        mock.patch.object(tfds.download.DownloadManager, "download_and_extract", side_effect=full),
        pytest.raises(TiltError, match=r"^Cannot download sun397.*No space left.*TFDS_DATA_DIR"),
    ):
        folder_of("sun397")


@pytest.mark.parametrize("name", NAMES)
def test_without_tfds_the_error_says_how_to_install_it(name, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorflow_datasets", None)
    with pytest.raises(TiltError, match="pip install"):
        folder_of(name)
