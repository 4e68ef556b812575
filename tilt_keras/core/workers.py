"""Runs one job over many photos on all cores, in order, with only a few photos in memory at a time."""

import itertools
import multiprocessing
import os
import signal
import threading
import traceback
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack
from functools import cache
from queue import SimpleQueue
from typing import Any, TypeVar

from tqdm import tqdm

from tilt_keras.core.errors import TiltError
from tilt_keras.core.native_logs import allow_hiding, hidden_native_logs

Item = TypeVar("Item")
Result = TypeVar("Result")

# A worker takes as long to start as a few photos take to measure.
ITEMS_PER_WORKER = 2
MOST_WORKERS = 32
BYTES_PER_WORKER = 700_000_000
WORKER_DIED = (
    "A worker process died on one of the next few photos, perhaps for lack of memory. With --workers 1, the photo "
    "after the last line printed is the one."
)

_heavy_work: AbstractContextManager[Any] = threading.Lock()


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def map_in_order(
    make_job: Callable[[], Callable[[Item], Result]], items: Sequence[Item], workers: int | None = None
) -> Generator[Result, None, None]:
    """`make_job()(item)` for each item. `make_job` must pickle, and runs once in each worker."""
    if (useful := len(items) // ITEMS_PER_WORKER) > 1 and not workers:
        import psutil

        workers = min(usable_cores(), psutil.virtual_memory().available // BYTES_PER_WORKER, MOST_WORKERS)
    workers = min(workers or 1, useful)
    with hidden_native_logs():
        job = make_job()  # here too, so that a bad model is one error, before any worker starts
    if workers <= 1:
        yield from map(job, items)
        return
    context = multiprocessing.get_context("spawn")
    idle: SimpleQueue[Any] = SimpleQueue()

    def ask(item: Item) -> Result:
        pipe = idle.get()
        try:
            pipe.send(item)
            result, error = pipe.recv()
        except (EOFError, OSError):
            raise TiltError(WORKER_DIED) from None
        finally:
            idle.put(pipe)
        if error:
            raise error
        return result

    # ProcessPoolExecutor can only wait for its workers, and hangs if Ctrl-C interrupts that. These write no files, so
    # they are simply killed.
    with ExitStack() as stack:
        threads = ThreadPoolExecutor(workers)
        stack.callback(threads.shutdown, cancel_futures=True)
        # Workers inherit the hidden stderr, so that one which Ctrl-C hits while it starts goes quietly.
        with hidden_native_logs():
            lock = context.Lock()
            for _ in range(workers):
                ours, theirs = context.Pipe()
                process = context.Process(target=_work, args=(make_job, theirs, lock), daemon=True)
                with theirs:
                    process.start()
                stack.callback(process.join)
                stack.callback(process.kill)
                idle.put(ours)
        submitted = (threads.submit(ask, item) for item in items)
        waiting = deque(itertools.islice(submitted, 2 * workers))
        while waiting:
            result = waiting.popleft().result()
            waiting.extend(itertools.islice(submitted, 1))
            yield result


def one_at_a_time() -> AbstractContextManager[Any]:
    """A lock that all workers share, for work that takes gigabytes."""
    return _heavy_work


def progress_bar(doing: str, items: Iterable[Any] | None = None, total: int | None = None, unit: str = "photo") -> tqdm:
    """For a step that may be long. It shows after two seconds, on a terminal only, and leaves no trace."""
    return tqdm(items, doing, total, leave=False, unit=unit, delay=2, disable=None)


def _work(make_job: Callable[[], Callable[[Any], Any]], pipe: Any, lock: Any) -> None:
    import cv2

    global _heavy_work
    _heavy_work = lock
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    threading.Thread(target=_end_with_parent, daemon=True).start()
    cv2.setNumThreads(1)
    allow_hiding()
    job = cache(hidden_native_logs()(make_job))  # made on first use, so that a failure reaches the parent
    while True:
        item = pipe.recv()
        try:
            pipe.send((job()(item), None))
        except Exception as error:
            error.add_note(f"In a worker: {traceback.format_exc()}")
            pipe.send((None, error))


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
