"""Real `.tflite` files whose answers follow from plain arithmetic, so that tests of file handling need no weights."""

from dataclasses import asdict

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from PIL import Image

from tilt_keras.core.formats import stamp
from tilt_keras.core.litert import FILE_IDENTIFIER, with_description
from tilt_keras.detection.detector import Canvas

SIZE = 160
BELL_DEG = 0.7
CANVAS = Canvas(width=256, height=192, long_side=256, short_side=192)
DETECTOR = stamp("detector model") | {"class_names": ["echinus", "scallop", "starfish"], "canvas": asdict(CANVAS)}
SCORES = [0.9, 0.6, 0.3]
GREY = 128


class Graph:
    def __init__(self):
        self.tensors, self.operators, self.codes, self.buffers = [], [], [], [schema.BufferT()]

    def tensor(self, shape, kind="FLOAT32", buffer=0):
        name = f"t{len(self.tensors)}"
        self.tensors.append(schema.TensorT(list(shape), getattr(schema.TensorType, kind), buffer, name))
        return len(self.tensors) - 1

    def constant(self, values, kind="FLOAT32"):
        values = np.asarray(values, kind.lower())
        self.buffers.append(schema.BufferT(data=np.frombuffer(values.tobytes(), np.uint8)))
        return self.tensor(values.shape, kind, len(self.buffers) - 1)

    def apply(self, name, inputs, shape, kind="FLOAT32", options=None):
        code = getattr(schema.BuiltinOperator, name)
        self.codes.append(schema.OperatorCodeT(deprecatedBuiltinCode=code, builtinCode=code))
        operator = schema.OperatorT(len(self.codes) - 1, inputs, [self.tensor(shape, kind)])
        if options:
            operator.builtinOptions = options
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, type(options).__name__.removesuffix("T"))
        self.operators.append(operator)
        return operator.outputs[0]

    def file(self, inputs, outputs):
        ends = [[schema.TensorMapT(name, index) for name, index in end.items()] for end in (inputs, outputs)]
        graph = schema.SubGraphT(self.tensors, [*inputs.values()], [*outputs.values()], self.operators)
        model = schema.ModelT(version=3, operatorCodes=self.codes, subgraphs=[graph], buffers=self.buffers)
        model.signatureDefs = [schema.SignatureDefT(*ends, signatureKey="serving_default")]
        builder = flatbuffers.Builder()
        builder.Finish(model.Pack(builder), FILE_IDENTIFIER)
        return bytes(builder.Output())


def sky(tilt_deg=0, size=(512, 384)):
    """A picture without lines that grows brighter towards its top, turned counter-clockwise."""
    rows, columns = np.indices(size[::-1]) / np.hypot(*size)
    depth = rows * np.cos(np.radians(tilt_deg)) + columns * np.sin(np.radians(tilt_deg))
    grain = np.random.default_rng(0).normal(0, 1, depth.shape)
    return Image.fromarray(np.uint8(GREY - 200 * (depth - depth.mean()) + grain)).convert("RGB")


def light_finder(bins=360):
    """A tilt network that takes the brighter side of its disc for up, and is sure of it."""
    graph, places = Graph(), np.linspace(-1, 1, SIZE)
    pixels = graph.tensor([1, SIZE, SIZE, 3])
    grey = graph.apply(
        "MEAN", [pixels, graph.constant([3], "INT32")], [1, SIZE, SIZE], options=schema.ReducerOptionsT()
    )

    def dense(features, weights):
        inputs = [features, graph.constant(weights), -1]
        return graph.apply("FULLY_CONNECTED", inputs, [1, len(weights)], options=schema.FullyConnectedOptionsT())

    up_and_left = -np.stack(np.meshgrid(places, places, indexing="ij"))
    light = dense(grey, (up_and_left * (np.hypot(*up_and_left) < 0.95)).reshape(2, -1))
    direction = graph.apply("L2_NORMALIZATION", [light], [1, 2], options=schema.L2NormOptionsT())
    tilts = np.radians(np.arange(bins))
    logits = dense(direction, np.c_[np.cos(tilts), np.sin(tilts)] / np.radians(BELL_DEG) ** 2)
    probabilities = graph.apply("SOFTMAX", [logits], [1, bins], options=schema.SoftmaxOptionsT(1.0))
    return with_description(graph.file({"pixels": pixels}, {"probabilities": probabilities}), stamp("model"))


def rectangle_finder(description=DETECTOR):
    """A detector that finds one red, one green and one blue rectangle on a grey ground."""
    graph, shape = Graph(), [1, CANVAS.height, CANVAS.width, 3]
    pixels = graph.tensor(shape)
    is_lit = graph.apply("GREATER", [pixels, graph.constant([(GREY + 255) / 2])], shape, "BOOL")
    lit = graph.apply("CAST", [is_lit], shape)

    def highest(weights):
        weighted = graph.apply("MUL", [lit, graph.constant(weights)], shape)
        axes = graph.constant([1, 2], "INT32")
        return graph.apply("REDUCE_MAX", [weighted, axes], [1, 3], options=schema.ReducerOptionsT())

    def lowest(places):
        return graph.apply("SUB", [graph.constant([1000]), highest(1000 - places)], [1, 3])

    x, y = np.arange(CANVAS.width).reshape(1, 1, -1, 1), np.arange(CANVAS.height).reshape(1, -1, 1, 1)
    corners = [lowest(x), lowest(y), highest(x + 1), highest(y + 1)]
    boxes = graph.apply("PACK", corners, [1, 3, 4], options=schema.PackOptionsT(4, 2))
    classes = graph.apply("CAST", [graph.constant([[0, 1, 2]])], [1, 3], "INT32")
    outputs = {"boxes": boxes, "scores": highest(SCORES), "classes": classes}
    return with_description(graph.file({"pixels": pixels}, outputs), description)
