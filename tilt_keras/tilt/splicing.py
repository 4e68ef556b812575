"""Puts a one-pass network into `tilt_photo.tflite`, and takes it out again, without TensorFlow.

The file has a copy of the network's ops for each view, from a tensor named `view_N` to one named `look_N`. The copies
share their weights. So the photo file holds the very network that passed the gate, and any release's fits into it.
"""

import copy
import itertools
import re

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from tilt_keras.core.litert import packed

VIEW, LOOK, PRIOR_WEIGHT = "view_{}", "look_{}", "prior_weight"
KEPT_NAMES = re.compile(rb"(view|look)_\d|prior_weight")


def with_network(photo_file: bytes, network_file: bytes) -> bytes:
    """The first file may hold another network, or have the views as outputs and the looks as inputs instead."""
    model, network = (schema.ModelT.InitFromPackedBuf(content) for content in (photo_file, network_file))
    (graph,), (inner,), (signature,) = model.subgraphs, network.subgraphs, model.signatureDefs
    for tensor in graph.tensors:
        tensor.name = tensor.name if KEPT_NAMES.fullmatch(tensor.name or b"") else None  # the others take 100 KB
        if tensor.quantization and tensor.quantization.scale is None:
            tensor.quantization = None
    for end in (*signature.inputs, *signature.outputs):
        graph.tensors[end.tensorIndex].name = end.name
    named = {(tensor.name or b"").decode(): index for index, tensor in enumerate(graph.tensors)}
    graph.tensors[named[PRIOR_WEIGHT]].buffer = _add(model.buffers, _buffer(np.asarray([1], np.float32)))

    for tensor in inner.tensors:
        has_data = network.buffers[tensor.buffer].data is not None
        tensor.buffer, tensor.name = _add(model.buffers, network.buffers[tensor.buffer]) if has_data else 0, None
    shared = {index: _add(graph.tensors, tensor) for index, tensor in enumerate(inner.tensors) if tensor.buffer}
    first_code = len(model.operatorCodes)
    model.operatorCodes += network.operatorCodes
    spliced = set()
    for number in itertools.takewhile(lambda number: VIEW.format(number) in named, itertools.count()):
        spliced |= {view := named[VIEW.format(number)], look := named[LOOK.format(number)]}
        places = {index: _add(graph.tensors, tensor) for index, tensor in enumerate(inner.tensors) if not tensor.buffer}
        pixels = _resized(model, view, inner.tensors[inner.inputs[0]])
        places |= shared | {-1: -1, inner.inputs[0]: pixels, inner.outputs[0]: look}
        for operator in map(copy.copy, inner.operators):
            operator.opcodeIndex += first_code
            graph.operators.append(_renumbered(operator, places))
    spliced.add(named[PRIOR_WEIGHT])
    sides = (
        sorted(((end.name, end.tensorIndex) for end in side), reverse=True)
        for side in (signature.inputs, signature.outputs)
    )
    return _between(model, *({name: index for name, index in side if index not in spliced} for side in sides))


def network_of(photo_file: bytes) -> bytes:
    """A one-pass file."""
    model = schema.ModelT.InitFromPackedBuf(photo_file)
    named = {(tensor.name or b"").decode(): index for index, tensor in enumerate(model.subgraphs[0].tensors)}
    return _between(model, {b"pixels": named[VIEW.format(0)]}, {b"probabilities": named[LOOK.format(0)]})


def without_prior(photo_file: bytes) -> bytes:
    """The file that expects all angles equally."""
    model = schema.Model.GetRootAs(content := bytearray(photo_file))
    tensors = map(model.Subgraphs(0).Tensors, range(model.Subgraphs(0).TensorsLength()))
    weight = next(tensor for tensor in tensors if tensor.Name() == PRIOR_WEIGHT.encode())
    model.Buffers(weight.Buffer()).DataAsNumpy()[:] = 0
    return bytes(content)


def _between(model: schema.ModelT, inputs: dict[bytes, int], outputs: dict[bytes, int]) -> bytes:
    """What leads from these tensors to those, in running order. Of two makers of a tensor, the later counts."""
    (graph,), (signature,) = model.subgraphs, model.signatureDefs
    makers = {tensor: op for op in graph.operators for tensor in op.outputs if tensor not in inputs.values()}
    ordered: dict[int, schema.OperatorT] = {}
    waiting = [makers[tensor] for tensor in outputs.values()]
    while waiting:
        before = (makers[tensor] for tensor in waiting[-1].inputs if tensor in makers)
        if first := next((op for op in before if id(op) not in ordered), None):
            waiting.append(first)
        else:
            ordered.setdefault(id(waiting[-1]), waiting.pop())
    used = sorted({*inputs.values(), *(int(t) for op in ordered.values() for t in (*op.inputs, *op.outputs))} - {-1})
    places = {-1: -1} | {old: new for new, old in enumerate(used)}
    graph.operators = [_renumbered(operator, places) for operator in ordered.values()]
    graph.tensors = [copy.copy(graph.tensors[index]) for index in used]

    holders = [*graph.tensors, *(model.metadata or [])]
    buffers = sorted({0, *(holder.buffer for holder in holders if model.buffers[holder.buffer].data is not None)})
    buffer_places = {old: new for new, old in enumerate(buffers)}
    for holder in holders:
        holder.buffer = buffer_places.get(holder.buffer, 0)
    model.buffers = [model.buffers[index] for index in buffers]
    graph.inputs, graph.outputs = ([places[index] for index in side.values()] for side in (inputs, outputs))
    signature.inputs, signature.outputs = (
        [schema.TensorMapT(name, places[index]) for name, index in side.items()] for side in (inputs, outputs)
    )
    return packed(model)


def _resized(model: schema.ModelT, view: int, wanted: schema.TensorT) -> int:
    """The view itself, or a copy for a network of another input size."""
    (graph,) = model.subgraphs
    if list(graph.tensors[view].shape) == list(wanted.shape):
        return view
    buffer = _add(model.buffers, _buffer(np.asarray(wanted.shape[1:3], np.int32)))
    sides = _add(graph.tensors, schema.TensorT([2], schema.TensorType.INT32, buffer, b""))
    code, resized = schema.BuiltinOperator.RESIZE_BILINEAR, _add(graph.tensors, wanted)
    code_index = _add(model.operatorCodes, schema.OperatorCodeT(code, builtinCode=code, version=3))
    options = schema.BuiltinOptions.ResizeBilinearOptions, schema.ResizeBilinearOptionsT(halfPixelCenters=True)
    graph.operators.append(schema.OperatorT(code_index, [view, sides], [resized], *options))
    return resized


def _renumbered(operator: schema.OperatorT, places: dict[int, int]) -> schema.OperatorT:
    operator.inputs, operator.outputs = ([places[t] for t in side] for side in (operator.inputs, operator.outputs))
    return operator


def _add(table: list[object], entry: object) -> int:
    table.append(entry)
    return len(table) - 1


def _buffer(values: np.ndarray) -> schema.BufferT:
    return schema.BufferT(data=values.view(np.uint8))
