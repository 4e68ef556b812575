"""Samples a video's frames by its own timestamps."""

import math
import os
import stat
from collections.abc import Generator, Iterator
from pathlib import Path

import cv2
import numpy as np

from tilt_keras.core.errors import TiltError
from tilt_keras.detection.detecting.video_ending import is_cut_short

# Matroska rounds its timestamps to milliseconds.
ROUNDING_S = 0.0006
# A packet that does not decode looks like the end of the file, until a later one does.
MOST_BAD_PACKETS = 1000
# A whole file's stated length can exceed its frames': the sound runs on, or an edit list hides the start.
LENGTH_SLACK_S = 10
# The last few frames of an MPEG file may have no timestamp.
MOST_UNTIMED_FRAMES = 16


class VideoError(TiltError):
    """One video cannot be read, or not all of it. The message leaves naming the file to the caller."""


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
