"""Reads a `.tflite` file's graph for what breaks apps: Flex ops, dynamic shapes, and what a phone's GPU cannot run.

TensorFlow's analyzer is not asked about the GPU: in 2.22 it checks no op, and calls every file compatible.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from typing import Any

from ai_edge_litert import schema_py_generated as schema

OP_NAMES = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}
ELEMENTWISE_OPS = {"ADD", "DIV", "MAXIMUM", "MINIMUM", "MUL", "SUB"}
# The part of the GPU delegate's list (LiteRT's gpu_compatibility.cc) that networks like ours need. The delegate takes
# more, each on conditions of its own: add an op here together with its conditions.
GPU_OPS = ELEMENTWISE_OPS | set(
    "AVERAGE_POOL_2D BATCH_MATMUL CONV_2D COS DEPTHWISE_CONV_2D DEQUANTIZE FULLY_CONNECTED HARD_SWISH LOGISTIC "
    "MAX_POOL_2D MEAN PAD QUANTIZE RELU RELU6 RESHAPE SOFTMAX TRANSPOSE".split()
)
GPU_MAX_RANK = 4


@dataclass(frozen=True)
class PhoneChecks:
    """Each field lists what is wrong, so a file that is ready for any phone has them all empty."""

    custom_ops: tuple[str, ...]
    dynamic_shapes: tuple[str, ...]
    gpu_faults: tuple[str, ...]

    def faults(self, needs_gpu: bool) -> list[str]:
        return [
            *(f"{op} is not a built-in op" for op in self.custom_ops),
            *(f"the shape {shape} is not static" for shape in self.dynamic_shapes),
            *(self.gpu_faults if needs_gpu else ()),
        ]

    def record(self) -> dict[str, Any]:
        return {
            "built_in_ops_only": not self.custom_ops,
            "static_shapes": not self.dynamic_shapes,
            "gpu_compatible": not self.faults(needs_gpu=True),
        } | asdict(self)

    def __str__(self) -> str:
        if faults := self.faults(needs_gpu=False):
            return "; ".join(faults)
        reasons = "; ".join(self.gpu_faults) if len(self.gpu_faults) <= 3 else "export.json says why"
        gpu = f"for the CPU only ({reasons})" if reasons else "GPU-compatible"
        return f"built-in ops only, static shapes, {gpu}"


def check_for_phones(content: bytes) -> PhoneChecks:
    model = schema.ModelT.InitFromPackedBuf(content)
    signatures = (tensor.shapeSignature for graph in model.subgraphs for tensor in graph.tensors)
    return PhoneChecks(
        custom_ops=tuple(sorted({code.customCode.decode() for code in model.operatorCodes if code.customCode})),
        dynamic_shapes=tuple(sorted({str(s.tolist()) for s in signatures if s is not None and -1 in s})),
        gpu_faults=_counted(fault for graph in model.subgraphs for fault in _gpu_faults(model, graph)),
    )


def _gpu_faults(model: schema.ModelT, graph: schema.SubGraphT) -> Iterator[str]:
    computed = set(graph.inputs)
    for operator in graph.operators:
        code = model.operatorCodes[operator.opcodeIndex]
        name = OP_NAMES.get(max(code.builtinCode, code.deprecatedBuiltinCode), "An unknown op")
        # Float16 weights come out of a DEQUANTIZE op, and are constants all the same.
        if not computed.isdisjoint(operator.inputs):
            computed.update(operator.outputs)
        if name not in GPU_OPS:
            yield f"{name} is not known to run on the GPU"
        else:
            yield from (f"{name} {fault}" for fault in _operator_faults(name, operator, graph, computed))


def _operator_faults(
    name: str, operator: schema.OperatorT, graph: schema.SubGraphT, computed: set[int]
) -> Iterator[str]:
    shapes = {index: _shape(graph.tensors[index]) for index in (*operator.inputs, *operator.outputs) if index >= 0}
    if any(len(shape) > GPU_MAX_RANK for shape in shapes.values()):
        yield f"has a tensor of more than {GPU_MAX_RANK} axes"
    # The delegate takes the first axis of every tensor for the batch.
    if any(shape[:1] != [1] for index, shape in shapes.items() if index in computed):
        yield "has a tensor whose first axis is not 1"
    if name in ELEMENTWISE_OPS:
        # It has a form of its own for a constant that is one number, or one per channel.
        ranks = {len(shape) for index, shape in shapes.items() if index in computed or len(shape) > 1}
        if len(ranks) > 1:
            yield "has operands of unequal rank"
    options = operator.builtinOptions
    if name == "BATCH_MATMUL":
        left, right = operator.inputs
        if options.adjX or options.adjY:
            yield "has an adjoint flag"
        if left not in computed or (right not in computed and len(shapes[right]) != 2):
            yield "has a constant operand other than a matrix on the right"
    if name == "SOFTMAX" and options.beta != 1:
        yield "has a beta other than 1"


def _shape(tensor: schema.TensorT) -> list[int]:
    return [] if tensor.shape is None else list(tensor.shape)


def _counted(faults: Iterable[str]) -> tuple[str, ...]:
    return tuple(fault if count == 1 else f"{fault} ({count} times)" for fault, count in Counter(faults).items())
