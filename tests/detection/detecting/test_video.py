import csv
import io
import os
import socket
import struct
from contextlib import closing
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

from tilt_keras.detection import Detector
from tilt_keras.detection.detecting.tables import as_csv
from tilt_keras.detection.detecting.tracking import Tracker
from tilt_keras.detection.detecting.transect import follow
from tilt_keras.detection.detecting.video import VideoError, VideoWriter, read_frames


@pytest.fixture(scope="module")
def rows(model):
    """The time and finds of each row of a video's table."""

    def read(file, every_s=1, threads=1):
        for step in follow(file, [Detector(model)] * threads, Tracker(3, 0.5), every_s):
            if step.found is not None:
                yield round(step.frame.time_s, 3), step.found

    return read


@pytest.fixture(scope="module")
def times(rows):
    return lambda *arguments: [time_s for time_s, _ in rows(*arguments)]


def encode(file, codec="libx264", start_s=0, sound_s=0, stretch=1, **options):
    """Three seconds of noise at 25 frames a second."""
    random = np.random.default_rng(0)
    with av.open(file, "w", options=options) as container:
        video = container.add_stream(codec, 25, width=64, height=48)
        video.codec_context.sample_aspect_ratio = Fraction(stretch)
        sound = container.add_stream("libopus", 8000, layout="mono") if sound_s else None
        for index in range(75):
            frame = av.VideoFrame.from_ndarray(random.integers(0, 255, (48, 64, 3), np.uint8))
            frame.pts = 25 * start_s + index
            container.mux(video.encode(frame))
        container.mux(video.encode())
        if sound:
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000 * sound_s), np.int16), layout="mono")
            silence.sample_rate, silence.pts = 8000, 0
            container.mux(sound.encode(silence) + sound.encode())
    return file


@pytest.mark.parametrize(
    ("every_s", "expected"), [(0.75, [0, 0.8, 1.5, 2.3]), (0.1, np.arange(30) / 10), (0.01, np.arange(30) / 10)]
)
def test_the_first_frame_of_each_interval_is_sampled(film, times, tmp_path, every_s, expected):
    assert times(film(tmp_path / "a.mp4"), every_s) == pytest.approx(expected)


def test_a_varying_frame_rate_is_followed(film, rows, tmp_path):
    content = bytearray(film(file := tmp_path / "a.mp4").read_bytes())
    at = content.rindex(b"stts") + 8
    _, _, tick = struct.unpack_from(">3I", content, at)
    content[at : at + 12] = struct.pack(">5I", 2, 20, tick // 2, 10, tick * 2)
    for kind in (b"stts", b"stbl", b"minf", b"mdia", b"trak", b"moov"):
        at = content.rindex(kind) - 4
        struct.pack_into(">I", content, at, struct.unpack_from(">I", content, at)[0] + 8)
    file.write_bytes(content)
    lefts = {time_s: found.boxes[0, 0] for time_s, found in rows(file, threads=2)}
    assert lefts == pytest.approx({0: 8, 1: 8 + 2 * 20, 2: 8 + 2 * 25}, abs=1)


def test_frames_are_turned_as_a_player_turns_them(film, rows, tmp_path):
    content = bytearray(film(file := tmp_path / "a.mp4").read_bytes())
    clockwise = (0, 2**16, 0, -(2**16), 0, 0, 0, 0, 2**30)
    struct.pack_into(">9i", content, content.rindex(b"tkhd") + 44, *clockwise)
    file.write_bytes(content)
    [(_, found)] = rows(file, 60)
    assert found.boxes[0] == pytest.approx([96 - 40, 8, 96 - 8, 40], abs=1)


@pytest.mark.parametrize(("suffix", "codec"), [(".avi", "MJPG"), (".mkv", "mp4v"), (".wmv", "WMV2"), (".mts", "mp4v")])
def test_a_cut_video_gives_its_frames_and_then_fails(film, rows, times, tmp_path, suffix, codec):
    file = film(tmp_path / f"a{suffix}", codec)
    assert times(file) == [0, 1, 2]
    os.truncate(file, file.stat().st_size * 3 // 4 - 1)
    seen = []
    with pytest.raises(VideoError, match="cut short"):
        seen.extend(time_s for time_s, _ in rows(file, 0.5, threads=4))
    assert seen[:2] == [0, 0.5]


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("a.mkv", {"start_s": 60}),
        ("a.mkv", {"sound_s": 20}),
        ("a.ts", {"start_s": 60}),
        ("a.flv", {"codec": "flv"}),
        ("a.avi", {}),
        ("a.mp4", {"movflags": "faststart"}),
        ("a.mp4", {"movflags": "frag_keyframe+empty_moov"}),
    ],
)
def test_a_whole_file_gives_every_frame_from_time_0_and_a_cut_one_fails(tmp_path, name, settings):
    file = encode(tmp_path / name, **settings)
    assert [frame.time_s for frame in read_frames(file)] == pytest.approx(np.arange(75) / 25, abs=0.002)
    os.truncate(file, file.stat().st_size * 2 // 3 + 1)
    with pytest.raises(VideoError, match="cut short"):
        list(read_frames(file))


def test_a_live_recording_that_states_no_length_is_whole(times, tmp_path):
    assert times(encode(tmp_path / "a.mkv", live="1")) == [0, 1, 2]


def test_a_title_that_is_not_utf_8_does_no_harm(times, tmp_path):
    file = encode(tmp_path / "a.avi")
    file.write_bytes(file.read_bytes().replace(b"Lavf", b"R\xe9cf"))
    assert times(file) == [0, 1, 2]


def test_wide_pixels_are_stretched_as_a_player_stretches_them(tmp_path):
    assert {frame.image().size for frame in read_frames(encode(tmp_path / "a.mp4", stretch=2))} == {(128, 48)}


def test_a_file_of_sound_alone_is_refused(tmp_path):
    with av.open(tmp_path / "a.mkv", "w") as container:
        sound = container.add_stream("pcm_s16le", 8000, layout="mono")
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 800), np.int16), layout="mono")
        silence.sample_rate = 8000
        container.mux(sound.encode(silence))
    with pytest.raises(VideoError, match="no pictures"):
        list(read_frames(tmp_path / "a.mkv"))


def test_a_drawn_copy_keeps_uneven_times_and_its_colours_at_any_size(tmp_path):
    with closing(VideoWriter(file := tmp_path / "a.mp4")) as writer:
        for time_s in (uneven := [0, 0.001, 0.04, 0.5, 2]):
            writer.add(Image.new("RGB", (33, 17), (40, 200, 90)), time_s, Fraction(25))
    frames = list(read_frames(file))
    assert [frame.time_s for frame in frames] == pytest.approx(uneven)
    assert frames[0].image().getpixel((9, 9)) == pytest.approx((40, 200, 90), abs=4)


def test_a_cameras_trailer_is_not_taken_for_a_cut(film, times, tmp_path):
    content = film(file := tmp_path / "a.mp4").read_bytes()
    file.write_bytes(content + b"the camera's own notes")
    assert times(file) == [0, 1, 2]


def test_a_damaged_stretch_is_passed_and_reported(film, rows, tmp_path):
    content = bytearray(film(file := tmp_path / "a.mov", "MJPG").read_bytes())
    third = len(content) // 3
    content[third : third + third // 2] = bytes(third // 2)
    file.write_bytes(content)
    seen = []
    with pytest.raises(VideoError, match="damaged at"):
        seen.extend(time_s for time_s, _ in rows(file, 0.5))
    assert seen[-1] == 2.5


def test_joined_recordings_whose_clock_restarts_are_reported(film, times, tmp_path):
    file = film(tmp_path / "a.mts")
    file.write_bytes(file.read_bytes() * 2)
    with pytest.raises(VideoError, match="jump back"):
        times(file)


def test_neither_a_url_nor_a_playlist_reaches_a_server(times, tmp_path):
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
    content = as_csv(["time_s", "=1+1", "\t@a", "a;-b", "海参", 'a,"b"'], [[0.0, 1, 2, 3, 4, "=a.jpg"]])
    header, row = csv.reader(io.StringIO(content.decode("utf-8-sig")))
    assert header == ["time_s", "'=1+1", "'@a", "a;'-b", "海参", 'a,"b"']
    assert row == ["0.0", "1", "2", "3", "4", "'=a.jpg"]
