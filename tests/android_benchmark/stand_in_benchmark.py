"""Stands in for benchmark_model: really runs the pushed model, and reports in the classic binary's words.

It has no GPU, so it falls back to the CPU and exits 0, as the real one can. It claims the NPU if it can find the
libraries where LiteRT would look. From call HANG_FROM on, it hangs.
"""

import hashlib
import json
import os
import signal
import statistics
import sys
import time
from pathlib import Path

# LiteRT's binary defines each of these.
KNOWN = (
    *("--graph", "--num_threads", "--use_gpu", "--num_runs", "--warmup_min_secs", "--input_layer_value_range"),
    *("--gpu-precision", "--use_npu", "--dispatch_library_path", "--compiler_plugin_library_path"),
)
flags = dict(argument.split("=", 1) for argument in sys.argv[1:])
work = Path(os.environ["WORK"])
content = Path(flags["--graph"]).read_bytes()
with (work / "calls").open("a") as calls:
    call = {"flags": flags, "sha256": hashlib.sha256(content).hexdigest(), "cores": sorted(os.sched_getaffinity(0))}
    print(json.dumps(call), file=calls)

print("INFO: STARTING!", flush=True)
if unknown := [f"{name}={value}" for name, value in flags.items() if name not in KNOWN]:
    print("WARN: Unconsumed cmdline flags:", *unknown)
if len((work / "calls").read_text().splitlines()) >= int(os.environ.get("HANG_FROM", 999)):
    # adbd sends SIGHUP when the client goes. A process stuck in a driver would not die of it.
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    (work / "hung").touch()
    signal.pause()

import numpy as np  # noqa: E402
from ai_edge_litert.interpreter import Interpreter  # noqa: E402


def microseconds(action):
    started = time.perf_counter_ns()
    action()
    return (time.perf_counter_ns() - started) // 1000 + 1


interpreter = Interpreter(model_content=content, num_threads=int(flags["--num_threads"]))
try:
    startup = microseconds(interpreter.allocate_tensors)
except RuntimeError as error:
    sys.exit(f"ERROR: {error}\nERROR: Benchmarking failed.")
ranges = {name: span for name, *span in (p.split(",") for p in flags.get("--input_layer_value_range", "").split(":"))}
for tensor in interpreter.get_input_details():
    values = np.random.default_rng(0).uniform(*map(float, ranges.get(tensor["name"], (-0.5, 0.5))), tensor["shape"])
    interpreter.set_tensor(tensor["index"], values.astype(tensor["dtype"]))
places = {
    "libLiteRtDispatch_Qualcomm.so": flags.get("--dispatch_library_path"),
    "libLiteRtCompilerPlugin_Qualcomm.so": flags.get("--compiler_plugin_library_path"),
    "libQnnHtp.so": os.environ.get("LD_LIBRARY_PATH"),
    f"libQnnHtpV{os.environ.get('HEXAGON', 75)}Skel.so": os.environ.get("ADSP_LIBRARY_PATH"),
}
if flags.get("--use_npu") == "true" and all(Path(folder or "", name).exists() for name, folder in places.items()):
    print("VERBOSE: Replacing 1 out of 1 node(s) with delegate (DispatchDelegate) node, for subgraph 0.")
first = microseconds(interpreter.invoke)
times = sorted(microseconds(interpreter.invoke) for _ in range(int(flags["--num_runs"])))
mean = statistics.fmean(times)
print(f"INFO: count=1 curr={first}")
print(f"INFO: count={len(times)} min={times[0]} avg={mean:g} median={times[len(times) // 2]} p95={times[-1]}")
print(f"INFO: Inference timings in us: Init: {startup}, First inference: {first}, Inference (avg): {mean:g}")
