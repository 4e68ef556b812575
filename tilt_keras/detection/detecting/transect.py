"""Runs detectors and a tracker along a video."""

import itertools
import math
import statistics
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from tilt_keras.detection.detecting.tracking import STILL, Animal, Tracker, camera_motion
from tilt_keras.detection.detecting.video import Frame, VideoError, read_frames
from tilt_keras.detection.detections import Detections
from tilt_keras.detection.detector import Detector

# Matroska rounds its timestamps to milliseconds.
ROUNDING_S = 0.0006
# The tracker looks this often whatever the table's interval, and whenever the picture has moved by this share.
LOOK_EVERY_S, LOOK_EVERY_SHARE = 0.2, 0.1
# Searching for the zoom takes many passes, and the camera's distance changes slowly. One odd frame is outvoted.
ZOOM_EVERY_S, ZOOMS_KEPT = 2, 3
MOTION_SIDE = 320


class Step(NamedTuple):
    """One frame. `found` is None unless it is a row of the table. `gone` are the counted animals that have left."""

    frame: Frame
    found: Detections | None
    gone: list[Animal]


class _Plan(NamedTuple):
    """`weight` is 0 unless the tracker looks at this frame. `motion` is since the frame before."""

    frame: Frame
    motion: np.ndarray
    is_row: bool
    weight: int
    seeks_zoom: bool


def follow(
    file: Path, detectors: Sequence[Detector], tracker: Tracker, every_s: float, zoom: float | None = None
) -> Iterator[Step]:
    """Every frame in order, with the tracker brought up to it. `VideoError` comes after the last.

    The rows are the first frame at or after each multiple of `every_s`. Frames wait for one look per detector at most.
    """
    waiting: deque[tuple[_Plan, tuple[Image.Image, Future[Detections]] | None]] = deque()
    turns, trouble = itertools.cycle(detectors), None
    zooms = deque([zoom] if zoom else [], ZOOMS_KEPT)

    def next_step() -> Step:
        plan, look = waiting.popleft()
        tracker.move(plan.motion)
        if look is None:
            return Step(plan.frame, None, [])
        image, found = look[0], look[1].result()
        gone = tracker.look(plan.frame.time_s, image, found, plan.weight) if plan.weight else []
        return Step(plan.frame, found if plan.is_row else None, gone)

    with ThreadPoolExecutor(len(detectors)) as threads, closing(read_frames(file)) as frames:
        try:
            for plan in _plans(frames, every_s):
                look = None
                if plan.is_row or plan.weight:
                    while sum(earlier is not None for _, earlier in waiting) == len(detectors):
                        yield next_step()
                    detector, image = next(turns), plan.frame.image()
                    if plan.seeks_zoom and not zoom:
                        zooms.append(detector.search(image)[1])
                    look = image, threads.submit(detector.detect, image, zoom=statistics.median_low(zooms))
                waiting.append((plan, look))
        except VideoError as error:
            trouble = error
        while waiting:
            yield next_step()
    if trouble:
        raise trouble


def _plans(frames: Iterator[Frame], every_s: float) -> Iterator[_Plan]:
    before, before_s, travelled = None, -ROUNDING_S * 2, 0.0

    def passes(frame: Frame, interval_s: float) -> int:
        """How many multiples of the interval lie between the frame before and this one."""
        return math.floor((frame.time_s + ROUNDING_S) / interval_s) - math.floor((before_s + ROUNDING_S) / interval_s)

    for frame in frames:
        shrink = max(1, max(frame.size) / MOTION_SIDE)
        width, height = (max(1, round(side / shrink)) for side in frame.size)
        grey = frame.pixels((width, height), "gray")
        motion = STILL if before is None else camera_motion(before, grey) * [1, 1, shrink]
        centre = np.divide(frame.size, 2)
        travelled += np.abs((motion @ [*centre, 1] - centre) / frame.size).max()
        weight = max(passes(frame, LOOK_EVERY_S), int(travelled >= LOOK_EVERY_SHARE))
        yield _Plan(frame, motion, passes(frame, every_s) > 0, weight, passes(frame, ZOOM_EVERY_S) > 0)
        before, before_s, travelled = grey, frame.time_s, 0.0 if weight else travelled
