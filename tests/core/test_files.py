import errno
import os

import pytest

from tilt_keras.core.files import mode_for, replacing
from tilt_keras.core.outputs import write_new


def mode_of_what_is_made(target, *photos):
    with replacing(target, made_from=photos) as partial:
        assert not partial.stat().st_size
        mode = partial.stat().st_mode
    assert target.stat().st_mode == mode
    return mode & 0o777


@pytest.fixture
def photo(tmp_path, usual_umask):
    (file := tmp_path / "home/pictures/a.jpg").parent.mkdir(parents=True)
    file.touch()
    return file


@pytest.mark.parametrize(
    ("file_mode", "folder_mode", "expected"),
    [(0o666, 0o755, 0o644), (0o400, 0o755, 0o600), (0o640, 0o755, 0o640), (0o644, 0o700, 0o600), (0o644, 0o750, 0o640)],
)
def test_a_file_is_no_more_open_than_its_photo_or_a_folder_above(photo, tmp_path, file_mode, folder_mode, expected):
    photo.chmod(file_mode)
    (tmp_path / "home").chmod(folder_mode)
    (link := tmp_path / "link.jpg").symlink_to(photo)
    (public := tmp_path / "public.jpg").touch()
    for source in (photo, link):
        assert mode_of_what_is_made(tmp_path / "out/a.jpg", public, source) == expected


def test_a_private_folder_that_holds_both_narrows_nothing(photo, tmp_path):
    (tmp_path / "home").chmod(0o700)
    assert mode_of_what_is_made(tmp_path / "home/a.jpg", photo) == 0o644


@pytest.mark.parametrize(
    ("file_mode", "folder_mode", "expected"),
    [(0o644, 0o755, 0o644), (0o640, 0o755, 0o600), (0o604, 0o755, 0o600), (0o644, 0o750, 0o600)],
)
def test_another_group_gets_only_what_everyone_has(photo, tmp_path, file_mode, folder_mode, expected):
    photo.chmod(file_mode)
    photo.parent.chmod(folder_mode)
    assert mode_for([photo], tmp_path, photo.stat().st_gid + 1) == expected


def test_a_photo_that_has_gone_counts_as_private(tmp_path, usual_umask):
    assert mode_of_what_is_made(tmp_path / "a.html", tmp_path / "gone.jpg") == 0o600


def test_a_full_disk_names_the_file_and_keeps_the_old_one(tmp_path):
    (target := tmp_path / "a.json").write_text("old")
    with pytest.raises(OSError, match=r"No space.*a\.json"), replacing(target):
        raise OSError(errno.ENOSPC, "No space left on device")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("has_links", [True, False])
def test_a_new_file_replaces_nothing(tmp_path, monkeypatch, has_links):
    def refuse(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    if not has_links:
        monkeypatch.setattr(os, "link", refuse)
    for content in (b"first", b"second"):
        write_new(tmp_path / "a.csv", content, [])
    assert {file.name: file.read_bytes() for file in tmp_path.iterdir()} == {"a.csv": b"first", "a-2.csv": b"second"}
