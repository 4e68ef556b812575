"""Runs one model in a process of its own, which keeps its memory apart and its crashes from the caller.

Run as a script with the model, the threads, the warm-up seconds, and JSON with the ranges of any named inputs. It
prints a line of JSON once it is warm, and then another for each number of runs that it reads.
"""

import json
import sys
import time
from typing import Any

import numpy as np
import psutil
from ai_edge_litert.interpreter import Interpreter


def main(file: str, threads: int, warmup_s: float, ranges: dict[str, list[int]]) -> None:
    idle_bytes = psutil.Process().memory_info().rss
    started = time.perf_counter()
    interpreter = Interpreter(model_path=file, num_threads=threads)
    interpreter.allocate_tensors()
    startup_ms = 1000 * (time.perf_counter() - started)
    inputs = _inputs(interpreter, ranges)
    warm_at = time.perf_counter() + warmup_s
    first_run_ms = _run(interpreter, inputs)[0]
    while time.perf_counter() < warm_at:
        _run(interpreter, inputs)
    memory_mb = (psutil.Process().memory_info().rss - idle_bytes) / 2**20
    share = _delegated_share(interpreter)
    delegates = {"XNNPACK": share} if share else {}
    _say({"startup_ms": startup_ms, "first_run_ms": first_run_ms, "memory_mb": memory_mb, "delegates": delegates})
    for line in sys.stdin:
        # Untimed: it refills the caches after the other models' turns.
        _run(interpreter, inputs)
        _say([_run(interpreter, inputs) for _ in range(int(line))])


def _inputs(interpreter: Interpreter, ranges: dict[str, list[int]]) -> dict[int, np.ndarray]:
    random = np.random.default_rng(0)
    inputs = {}
    for tensor in interpreter.get_input_details():
        # Wide integers are usually indices, and only 0 is sure to be in range.
        dtype = np.dtype(tensor["dtype"])
        low, high = ranges.get(tensor["name"], [0, 127 if dtype.kind == "f" or dtype.itemsize == 1 else 0])
        inputs[tensor["index"]] = random.uniform(low, high, tensor["shape"]).astype(dtype)
    return inputs


def _run(interpreter: Interpreter, inputs: dict[int, np.ndarray]) -> tuple[float, float]:
    """Milliseconds by the wall clock, and on a processor."""
    for index, values in inputs.items():
        interpreter.set_tensor(index, values)
    processor, wall = time.process_time(), time.perf_counter()
    interpreter.invoke()
    return 1000 * (time.perf_counter() - wall), 1000 * (time.process_time() - processor)


def _delegated_share(interpreter: Interpreter) -> float:
    """Desktop builds log no node counts, so this walks back from the outputs and counts the nodes that still run."""
    nodes = interpreter._get_ops_details()
    original = {node["index"] for node in nodes if node["op_name"] != "DELEGATE"}
    # Delegate nodes come last, so they win over the nodes that they replaced.
    producers = {tensor: node for node in nodes for tensor in node["outputs"]}
    wanted, running = [tensor["index"] for tensor in interpreter.get_output_details()], set()
    while wanted:
        if (node := producers.pop(wanted.pop(), None)) is not None:
            running.add(node["index"])
            wanted.extend(node["inputs"])
    return len(original - running) / max(len(original), 1)


def _say(message: Any) -> None:
    print(json.dumps(message), flush=True)


if __name__ == "__main__":
    try:
        main(sys.argv[1], int(sys.argv[2]), float(sys.argv[3]), json.loads(sys.argv[4]))
    except (ValueError, RuntimeError, MemoryError) as error:
        sys.exit(f"ERROR: {' '.join(str(error).split())}")
