"""A real `.tflite` that finds one red, one green and one blue rectangle, and pictures and videos for it."""

import os
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import cv2
import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from PIL import Image

from tilt_keras.core.formats import stamp
from tilt_keras.core.litert import FILE_IDENTIFIER, with_description
from tilt_keras.detection.detector import Canvas

CANVAS = Canvas(width=256, height=192, long_side=256, short_side=192)
CLASS_NAMES = ["echinus", "scallop", "starfish"]
SCORES = [0.9, 0.6, 0.3]
COLOURS = {"echinus": (255, 0, 0), "scallop": (0, 255, 0), "starfish": (0, 0, 255)}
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


def rectangle_finder():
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
    return graph.file({"pixels": pixels}, {"boxes": boxes, "scores": highest(SCORES), "classes": classes})


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    file = tmp_path_factory.mktemp("model") / "rectangles.tflite"
    description = stamp("detector model") | {"class_names": CLASS_NAMES, "canvas": asdict(CANVAS)}
    file.write_bytes(with_description(rectangle_finder(), description))
    return file


@pytest.fixture(scope="session")
def scene():
    """A grey image with a rectangle, given by its corners, for each class named."""

    def make(size=(400, 300), **boxes):
        image = Image.new("RGB", size, (GREY,) * 3)
        for name, box in boxes.items():
            image.paste(COLOURS[name], tuple(box))
        return image

    return make


@pytest.fixture(scope="session")
def film(scene):
    """Writes three seconds at 10 frames a second. An echinus is always there, and a scallop from 1.5 s."""

    def write(file, codec="mp4v"):
        writer = cv2.VideoWriter(str(file), cv2.VideoWriter.fourcc(*codec), 10, (160, 96))
        for index in range(30):
            boxes = {"echinus": (8 + 2 * index, 8, 40 + 2 * index, 40)}
            boxes |= {"scallop": (16, 56, 48, 88)} if index >= 15 else {}
            writer.write(np.asarray(scene((160, 96), **boxes))[..., ::-1].copy())
        writer.release()
        return file

    return write


@pytest.fixture
def detect(tmp_path, model):
    """Runs `roiattn detect` in a new process, in the test's folder, where the training libraries do not import."""
    program = (
        "import sys; sys.modules.update(dict.fromkeys(['tensorflow', 'keras', 'pycocotools', 'yaml']));"
        "from tilt_keras.detection.commands import main; main()"
    )

    def run(*arguments, status=0):
        environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[3]), "PYTHONUTF8": "1"}
        call = [sys.executable, "-c", program, "detect", "--model", str(model), *map(str, arguments)]
        result = subprocess.run(call, capture_output=True, encoding="utf-8", cwd=tmp_path, env=environment)
        assert "Traceback" not in result.stderr
        assert result.returncode == status, result.stderr
        return result

    return run
