import csv
import io
import os
import socket
import struct

import numpy as np
import pytest

from tilt_keras.detection import Detector
from tilt_keras.detection.detecting.pipeline import counts_csv
from tilt_keras.detection.detecting.video import VideoError, detect_in_video, is_cut_short, sample_frames


def times(file, every_s=1):
    return [time_s for time_s, _ in sample_frames(file, every_s)]


@pytest.mark.parametrize(
    ("every_s", "expected"), [(0.75, [0, 0.8, 1.5, 2.3]), (0.1, np.arange(30) / 10), (0.01, np.arange(30) / 10)]
)
def test_the_first_frame_of_each_interval_is_sampled(film, tmp_path, every_s, expected):
    assert times(film(tmp_path / "a.mp4"), every_s) == pytest.approx(expected)


def test_a_varying_frame_rate_is_followed(film, model, tmp_path):
    content = bytearray(film(file := tmp_path / "a.mp4").read_bytes())
    at = content.rindex(b"stts") + 8
    _, _, tick = struct.unpack_from(">3I", content, at)
    content[at : at + 12] = struct.pack(">5I", 2, 20, tick // 2, 10, tick * 2)
    for kind in (b"stts", b"stbl", b"minf", b"mdia", b"trak", b"moov"):
        at = content.rindex(kind) - 4
        struct.pack_into(">I", content, at, struct.unpack_from(">I", content, at)[0] + 8)
    file.write_bytes(content)
    lefts = {time_s: found.boxes[0, 0] for time_s, found in detect_in_video(file, [Detector(model)] * 2, 1)}
    assert lefts == pytest.approx({0: 8, 1: 8 + 2 * 20, 2: 8 + 2 * 25}, abs=1)


def test_frames_are_turned_as_a_player_turns_them(film, model, tmp_path):
    content = bytearray(film(file := tmp_path / "a.mp4").read_bytes())
    clockwise = (0, 2**16, 0, -(2**16), 0, 0, 0, 0, 2**30)
    struct.pack_into(">9i", content, content.rindex(b"tkhd") + 44, *clockwise)
    file.write_bytes(content)
    [(_, found)] = detect_in_video(file, [Detector(model)], 60)
    assert found.boxes[0] == pytest.approx([96 - 40, 8, 96 - 8, 40], abs=1)


@pytest.mark.parametrize(("suffix", "codec"), [(".avi", "MJPG"), (".mkv", "mp4v"), (".wmv", "WMV2"), (".mts", "mp4v")])
def test_a_cut_video_gives_its_frames_and_then_fails(film, model, tmp_path, suffix, codec):
    file = film(tmp_path / f"a{suffix}", codec)
    assert times(file) == [0, 1, 2]
    os.truncate(file, file.stat().st_size * 3 // 4 - 1)
    seen = []
    with pytest.raises(VideoError, match="cut short"):
        seen.extend(time_s for time_s, _ in detect_in_video(file, [Detector(model)] * 4, 0.5))
    assert seen[:2] == [0, 0.5]


def test_a_cameras_trailer_is_not_taken_for_a_cut(film, tmp_path):
    content = film(file := tmp_path / "a.mp4").read_bytes()
    file.write_bytes(content + b"the camera's own notes")
    assert not is_cut_short(file)
    file.write_bytes(content[:-1])
    assert is_cut_short(file)


def test_a_damaged_stretch_is_passed_and_reported(film, tmp_path):
    content = bytearray(film(file := tmp_path / "a.mov", "MJPG").read_bytes())
    third = len(content) // 3
    content[third : third + third // 2] = bytes(third // 2)
    file.write_bytes(content)
    seen = []
    with pytest.raises(VideoError, match="damaged at"):
        seen.extend(time_s for time_s, _ in sample_frames(file, 0.5))
    assert seen[-1] == 2.5


def test_joined_recordings_whose_clock_restarts_are_reported(film, tmp_path):
    file = film(tmp_path / "a.mts")
    file.write_bytes(file.read_bytes() * 2)
    with pytest.raises(VideoError, match="jump back"):
        times(file)


def test_neither_a_url_nor_a_playlist_reaches_a_server(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/a.ts"
        (tmp_path / "a.m3u8").write_text(f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{url}\n#EXT-X-ENDLIST\n")
        (tmp_path / "b.mp4").write_text(f"ffconcat version 1.0\nfile {url}\n")
        for file in (type(tmp_path)(url), tmp_path / "a.m3u8", tmp_path / "b.mp4"):
            with pytest.raises(VideoError):
                times(file)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_class_names_stay_text_in_a_spreadsheet():
    content = counts_csv([(0.0, [1, 2, 3, 4, 5])], ["=1+1", "\t@a", "a;-b", "海参", 'a,"b"'])
    header, row = csv.reader(io.StringIO(content.decode("utf-8-sig")))
    assert header == ["time_s", "'=1+1", "'@a", "a;'-b", "海参", 'a,"b"']
    assert row == ["0.0", "1", "2", "3", "4", "5"]
