"""What a network costs to run: its parameters, and its .tflite file's multiply-adds and latency."""

import math
from collections.abc import Sequence
from pathlib import Path

from ai_edge_litert import schema_py_generated as schema

from android_benchmark import Plan, time_on_host
from tilt_keras.errors import TiltError
from tilt_keras.models.weights import TiltWeights

STATISTICS = ("/mean", "/variance", "/bounds")


def parameters(weights: TiltWeights) -> int:
    return sum(array.size for name, array in weights.arrays.items() if not name.endswith(STATISTICS))


def multiply_adds(content: bytes) -> int:
    """Those of the file's convolutions, dense layers and matrix products, for one picture."""
    graph = schema.ModelT.InitFromPackedBuf(content).subgraphs[0]
    total = 0
    for operator in graph.operators:
        shapes = [graph.tensors[index].shape for index in operator.inputs[:2]]
        match operator.builtinOptions:
            case schema.Conv2DOptionsT() | schema.FullyConnectedOptionsT():
                per_output = math.prod(shapes[1][1:].tolist())
            case schema.DepthwiseConv2DOptionsT():
                per_output = math.prod(shapes[1][:-1].tolist())
            case schema.BatchMatMulOptionsT(adjX=transposed):
                per_output = int(shapes[0][-2 if transposed else -1])
            case _:
                continue
        total += per_output * math.prod(graph.tensors[operator.outputs[0]].shape.tolist())
    return total


def latencies_ms(files: Sequence[Path]) -> tuple[list[float], str]:
    """Each file's time on one thread, with the files taking turns, and what they were timed on."""
    results = time_on_host(files, Plan(threads=(1,), rounds=3, runs=20))
    if failures := results.failures():
        raise TiltError(" ".join(failures))
    return [row.figures.typical_ms for row in results.rows if row.figures], str(results.target)
