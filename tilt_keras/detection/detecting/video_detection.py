"""Runs several detectors side by side over one video's sampled frames."""

import itertools
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from tilt_keras.detection.detecting.video import VideoError, sample_frames
from tilt_keras.detection.detections import Detections
from tilt_keras.detection.detector import Detector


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
