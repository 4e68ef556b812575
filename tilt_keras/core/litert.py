"""Opens an exported `.tflite` file with LiteRT. The file carries its description as JSON in its metadata."""

import json
import struct
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

from tilt_keras.core.errors import TiltError
from tilt_keras.core.formats import check_stamp

METADATA_NAME = b"tilt_keras"
FILE_IDENTIFIER = b"TFL3"


def read_description(content: bytes) -> dict[str, Any]:
    """Empty if the file has none."""
    model = schema.Model.GetRootAs(content)
    for entry in map(model.Metadata, range(model.MetadataLength())):
        if entry.Name() == METADATA_NAME:
            return dict(json.loads(model.Buffers(entry.Buffer()).DataAsNumpy().tobytes()))
    return {}


def with_description(content: bytes, description: Mapping[str, Any]) -> bytes:
    """The file with the description added, and without the converter's long names for inner tensors."""
    model = schema.ModelT.InitFromPackedBuf(content)
    model.buffers.append(schema.BufferT(data=np.frombuffer(json.dumps(description).encode(), np.uint8)))
    model.metadata = [*(model.metadata or []), schema.MetadataT(name=METADATA_NAME, buffer=len(model.buffers) - 1)]
    for graph in model.subgraphs:
        for index, tensor in enumerate(graph.tensors):
            if index not in (*graph.inputs, *graph.outputs):
                tensor.name = tensor.name.split(b";")[0]
    builder = _AligningBuilder(len(content))
    builder.Finish(model.Pack(builder), FILE_IDENTIFIER)
    return bytes(builder.Output())


class _AligningBuilder(flatbuffers.Builder):
    """The schema wants weights at multiples of 16 bytes, which its generated Python code does not honour."""

    def StartVector(self, element_size: int, elements: int, alignment: int) -> int:
        return super().StartVector(element_size, elements, 16 if element_size == 1 else alignment)


LARGEST_FILE_BYTES = 2**30


def open_model(file: Path, kind: str, export_command: str) -> tuple[Interpreter, dict[str, Any]]:
    """An interpreter that is ready to run on one thread, and the file's description, which must be of this kind."""
    if not file.is_file():
        raise TiltError(f"There is no model file {file}. `{export_command}` makes one from a run.")
    content = file.read_bytes() if file.stat().st_size < LARGEST_FILE_BYTES else b""
    if content[4:8] != FILE_IDENTIFIER:
        raise TiltError(f"{file} is not a .tflite file. `{export_command}` makes one from a run.")
    try:
        interpreter = Interpreter(model_content=content, num_threads=1)
        description = read_description(content)
        check_stamp(description, kind, file)
        interpreter.allocate_tensors()
    except (ValueError, RuntimeError, struct.error) as error:
        raise TiltError(f"{file} does not load: {str(error).strip()}") from error
    return interpreter, description
