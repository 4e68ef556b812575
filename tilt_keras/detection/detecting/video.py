"""Samples a video's frames by its own timestamps, runs detectors over them, and notices a cut or damaged file."""

import itertools
import math
import os
import stat
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import BinaryIO

import cv2
import numpy as np

from tilt_keras.core.errors import TiltError
from tilt_keras.detection.detections import Detections
from tilt_keras.detection.detector import Detector

# Matroska rounds its timestamps to milliseconds.
ROUNDING_S = 0.0006
# A packet that does not decode looks like the end of the file, until a later one does.
MOST_BAD_PACKETS = 1000
# A whole file's stated length can exceed its frames': the sound runs on, or an edit list hides the start.
LENGTH_SLACK_S = 10
# The last few frames of an MPEG file may have no timestamp.
MOST_UNTIMED_FRAMES = 16

MP4_OPENINGS = (b"ftyp", b"moov", b"mdat", b"wide", b"free")
MP4_CONTENT = (b"moov", b"moof", b"mdat")
MATROSKA = bytes.fromhex("1a45dfa3")
ASF = bytes.fromhex("3026b275")
TRANSPORT_SYNC = b"GGG"


class VideoError(TiltError):
    """One video cannot be read, or not all of it. The message leaves naming the file to the caller."""


def detect_in_video(file: Path, detectors: Sequence[Detector], every_s: float) -> Iterator[tuple[float, Detections]]:
    """Time and detections in order, with one frame in memory per detector. `VideoError` comes after the last."""
    waiting: deque[tuple[float, Future[Detections]]] = deque()
    trouble = None
    with ThreadPoolExecutor(len(detectors)) as threads, closing(sample_frames(file, every_s)) as frames:
        try:
            for (time_s, pixels), detector in zip(frames, itertools.cycle(detectors)):
                if len(waiting) == len(detectors):
                    earlier_s, found = waiting.popleft()
                    yield earlier_s, found.result()
                waiting.append((time_s, threads.submit(detector.detect, pixels)))
        except VideoError as error:
            trouble = error
        yield from ((time_s, found.result()) for time_s, found in waiting)
    if trouble:
        raise trouble


def sample_frames(file: Path, every_s: float) -> Generator[tuple[float, np.ndarray], None, None]:
    """The first frame at or after each multiple of `every_s`: its time, and its RGB pixels as a player turns them.

    A damaged video gives what it has, and then raises `VideoError`.
    """
    capture = _open(file)
    try:
        due_s = 0.0
        # OpenCV seeks by frame number, which misses by seconds when the frame rate varies. So this steps through.
        for time_s in _frame_times(capture, is_cut_short(file)):
            if time_s + ROUNDING_S < due_s:
                continue
            is_read, pixels = capture.retrieve()
            if not is_read:
                raise VideoError(f"the frame at {time_s:.1f} s does not decode")
            yield round(time_s, 3), cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)
            due_s = (math.floor((time_s + ROUNDING_S) / every_s) + 1) * every_s
    finally:
        capture.release()


def silence_ffmpeg() -> None:
    """For our own processes, before they open a video. FFmpeg's threads log at any time, between calls too."""
    os.environ["OPENCV_FFMPEG_LOGLEVEL"] = "-8"
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)


def _open(file: Path) -> cv2.VideoCapture:
    try:
        if not stat.S_ISREG(file.stat().st_mode):
            raise VideoError("not a regular file")
        file.open("rb").close()
    except OSError as error:
        raise VideoError(error.strerror) from error
    # FFmpeg takes no absolute path for a URL, and lets a local playlist name only local files.
    # As bytes, a name need not be valid UTF-8.
    capture = cv2.VideoCapture(os.fsencode(file.absolute()), cv2.CAP_FFMPEG)  # type: ignore[call-overload]
    if not capture.isOpened():
        raise VideoError("not a video in a known format, or cut short before its index")
    capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
    return capture


def _frame_times(capture: cv2.VideoCapture, is_cut: bool) -> Iterator[float]:
    """Moves the capture from frame to frame, and raises at the end if some were lost."""
    latest_s, damage_s = -1.0, None
    frames = failures = untimed = 0
    while failures <= MOST_BAD_PACKETS:
        if not capture.grab():
            failures += 1
            continue
        if failures and damage_s is None:
            damage_s = max(latest_s, 0)
        frames, failures = frames + 1, 0
        if (time_s := capture.get(cv2.CAP_PROP_POS_MSEC) / 1000) > latest_s:
            latest_s, untimed = time_s, 0
            yield max(time_s, 0)
        elif (untimed := untimed + 1) > MOST_UNTIMED_FRAMES:
            raise VideoError(f"its timestamps stop or jump back at {latest_s:.1f} s")
    if not frames:
        raise VideoError("no frame of it decodes")
    stated_frames, rate = capture.get(cv2.CAP_PROP_FRAME_COUNT), capture.get(cv2.CAP_PROP_FPS)
    if is_cut or stated_frames > max(frames, (latest_s + LENGTH_SLACK_S) * rate):
        raise VideoError(f"cut short at {latest_s:.1f} s")
    if damage_s is not None:
        raise VideoError(f"damaged at {damage_s:.1f} s")


def is_cut_short(file: Path) -> bool:
    """Whether the file is shorter than its own headers say. To OpenCV, such a file simply ends.

    For MP4, QuickTime, Matroska, WebM, AVI, WMV and MPEG transport streams. False for any other.
    """
    with file.open("rb") as stream:
        start = stream.read(512)
        size = stream.seek(0, os.SEEK_END)
        if start[4:8] in MP4_OPENINGS:
            return _mp4_end(stream, size) > size
        if start.startswith(MATROSKA):
            return _matroska_end(start) > size
        if start.startswith(b"RIFF"):
            return _avi_end(stream) > size
        if start.startswith(ASF):
            header = int.from_bytes(start[16:24], "little")
            return header > size or header + int.from_bytes(_read(stream, header + 16, 8), "little") > size
    # AVCHD cameras put four bytes before each packet.
    return any(start[first::packet] == TRANSPORT_SYNC and size % packet for first, packet in ((0, 188), (4, 192)))


def _mp4_end(stream: BinaryIO, size: int) -> int:
    """Where the last box of content ends. Some cameras append data of their own that is no box."""
    position = end = 0
    while position < size:
        header = _read(stream, position, 16)
        length = int.from_bytes(header[:4])
        length = int.from_bytes(header[8:]) if length == 1 else length
        if length < 8:
            break
        position += length
        if header[4:8] in MP4_CONTENT:
            end = position
    return end


def _matroska_end(start: bytes) -> int:
    """Where the second element, the segment, ends. A live recording leaves its length open, as all ones."""
    end = 0
    for _ in range(2):
        field = start[end + 4 :]
        width = 9 - int.from_bytes(field[:1]).bit_length()
        all_ones = 2 ** (7 * width) - 1
        length = int.from_bytes(field[:width]) & all_ones
        if length == all_ones:
            return 0
        end += 4 + width + length
    return end


def _avi_end(stream: BinaryIO) -> int:
    """A large file is a row of RIFF chunks."""
    end = 0
    while (header := _read(stream, end + end % 2, 8)).startswith(b"RIFF"):
        end += end % 2 + 8 + int.from_bytes(header[4:], "little")
    return end


def _read(stream: BinaryIO, position: int, count: int) -> bytes:
    stream.seek(position)
    return stream.read(count)
