"""From a Keras network at batch 1 to the bytes of a `.tflite` file."""

import contextlib
import copy
import io
import tempfile
from collections.abc import Callable, Mapping
from typing import Literal

import keras
import numpy as np
import tensorflow as tf
from ai_edge_litert import schema_py_generated as schema

from tilt_keras.core.litert import packed
from tilt_keras.models.int8 import Shape, set_int8

Scheme = Literal["float32", "float16", "full integer", "int8 weights"]
Serving = Callable[..., dict[str, tf.Tensor]]


def convert_function(network: keras.Model, serve: Serving, shapes: Mapping[str, Shape], scheme: Scheme) -> bytes:
    """A file that computes `serve`, which uses the network's weights, for float32 inputs of these names and shapes."""
    with tempfile.TemporaryDirectory() as folder:
        set_int8(network, scheme == "full integer")
        try:
            _save(network, serve, shapes, folder)
        finally:
            set_int8(network, False)
        converter = tf.lite.TFLiteConverter.from_saved_model(folder)
        if scheme != "float32":
            converter.optimizations = [tf.lite.Optimize.DEFAULT]
        if scheme == "float16":
            converter.target_spec.supported_types = [tf.float16]
        return with_explicit_transposes(converter.convert())


def with_explicit_transposes(content: bytes) -> bytes:
    """The same function, with a TRANSPOSE op in the place of each of BATCH_MATMUL's adjoint flags.

    The converter folds transposes into those flags and has no switch against it. LiteRT's GPU delegate has ignored
    them, and then gives wrong answers without an error.
    """
    model = schema.ModelT.InitFromPackedBuf(content)
    for graph in model.subgraphs:
        operators = []
        for operator in graph.operators:
            if isinstance(options := operator.builtinOptions, schema.BatchMatMulOptionsT):
                operator.inputs = list(operator.inputs)
                for side in np.flatnonzero([options.adjX, options.adjY]):
                    operators.append(_transpose(model, graph, operator.inputs[side]))
                    operator.inputs[side] = operators[-1].outputs[0]
                options.adjX = options.adjY = False
            operators.append(operator)
        graph.operators = operators
    return packed(model)


def _transpose(model: schema.ModelT, graph: schema.SubGraphT, source: int) -> schema.OperatorT:
    """An op that swaps the last two axes of a tensor. What it refers to is added to the model."""
    result = copy.copy(graph.tensors[source])
    rank = len(result.shape)
    order = np.array([*range(rank - 2), rank - 1, rank - 2], "<i4")
    result.name, result.shape, result.buffer = result.name + b"/transposed", result.shape[order], 0
    if result.shapeSignature is not None:
        result.shapeSignature = result.shapeSignature[order]
    model.buffers.append(schema.BufferT(data=order.view(np.uint8)))
    axes = schema.TensorT(shape=[rank], type=schema.TensorType.INT32, buffer=len(model.buffers) - 1, name=b"axes")
    graph.tensors += [axes, result]
    code = schema.BuiltinOperator.TRANSPOSE
    version = 2 if result.type == schema.TensorType.INT8 else 1
    model.operatorCodes.append(schema.OperatorCodeT(deprecatedBuiltinCode=code, builtinCode=code, version=version))
    last = len(graph.tensors) - 1
    return schema.OperatorT(opcodeIndex=len(model.operatorCodes) - 1, inputs=[source, last - 1], outputs=[last])


def _save(network: keras.Model, serve: Serving, shapes: Mapping[str, Shape], folder: str) -> None:
    archive = keras.export.ExportArchive()
    archive.track(network)
    archive.add_endpoint("serving_default", serve, [tf.TensorSpec(shape, name=name) for name, shape in shapes.items()])
    with contextlib.redirect_stdout(io.StringIO()):
        archive.write_out(folder, verbose=False)
