"""Runs one job over many photos on all cores, in order, with only a few photos in memory at a time."""

import contextlib
import itertools
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any, TypeVar

import cv2
import psutil

from tilt_keras.core.errors import TiltError
from tilt_keras.core.native_logs import allow_hiding, hidden_native_logs

Item = TypeVar("Item")
Result = TypeVar("Result")

# A worker takes as long to start as a few photos take to measure.
ITEMS_PER_WORKER = 2
MOST_WORKERS = 32
BYTES_PER_WORKER = 700_000_000

_job: Callable[[Any], Any]
_heavy_work: contextlib.AbstractContextManager[Any] = threading.Lock()


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def map_in_order(
    make_job: Callable[[], Callable[[Item], Result]], items: Sequence[Item], workers: int | None = None
) -> Generator[Result, None, None]:
    """`make_job()(item)` for each item. `make_job` must pickle, and runs once in each worker."""
    affordable = psutil.virtual_memory().available // BYTES_PER_WORKER
    workers = min(workers or min(usable_cores(), affordable, MOST_WORKERS), len(items) // ITEMS_PER_WORKER)
    with hidden_native_logs():
        job = make_job()  # here too, so that a bad model is one error, before any worker starts
    if workers <= 1:
        yield from map(job, items)
        return
    context = multiprocessing.get_context("spawn")
    pool = ProcessPoolExecutor(workers, context, _start_worker, (make_job, context.Lock()))
    try:
        submitted = (pool.submit(_run_job, item) for item in items)
        waiting = deque(itertools.islice(submitted, 2 * workers))
        while waiting:
            result = waiting.popleft().result()
            waiting.extend(itertools.islice(submitted, 1))
            yield result
    except BrokenProcessPool:
        raise TiltError(
            "A worker process died on one of the next few photos, perhaps for lack of memory. With --workers 1, the "
            "photo after the last line printed is the one."
        ) from None
    finally:
        pool.shutdown(cancel_futures=True)


def one_at_a_time() -> contextlib.AbstractContextManager[Any]:
    """A lock that all workers share, for work that takes gigabytes."""
    return _heavy_work


def _start_worker(make_job: Callable[[], Callable[[Any], Any]], lock: Any) -> None:
    global _job, _heavy_work
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    threading.Thread(target=_end_with_parent, daemon=True).start()
    cv2.setNumThreads(1)
    allow_hiding()
    with hidden_native_logs():
        _job, _heavy_work = make_job(), lock


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _run_job(item: Any) -> Any:
    return _job(item)
