import math
import multiprocessing
import os
import signal
from functools import partial

import pytest

from tilt_keras.core.errors import TiltError
from tilt_keras.core.workers import map_in_order


def test_results_come_in_order_until_a_jobs_error_and_no_worker_remains():
    before, results = multiprocessing.active_children(), []
    with pytest.raises(ValueError, match="negative"):
        results.extend(map_in_order(partial(partial, math.factorial), [*range(20), -1, 3], workers=2))
    assert results == [math.factorial(n) for n in range(20)]
    assert multiprocessing.active_children() == before


@pytest.mark.skipif(os.name == "nt", reason="needs SIGKILL")
def test_a_killed_worker_is_one_error():
    with pytest.raises(TiltError, match="worker process died"):
        list(map_in_order(partial(partial, signal.raise_signal), [signal.SIGKILL] * 8, workers=2))
