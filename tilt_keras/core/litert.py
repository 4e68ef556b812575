"""Opens an exported `.tflite` file with LiteRT. The file carries its description as JSON in its metadata."""

import json
import threading
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

from tilt_keras.core.errors import TiltError
from tilt_keras.core.formats import check_stamp, stamp

METADATA_NAME, STANDARD_METADATA_NAME = b"tilt_keras", b"TFLITE_METADATA"
FILE_IDENTIFIER = b"TFL3"
LARGEST_FILE_BYTES = 2**30
# A description's checksum is the CRC-32 of the whole file with this in its place.
BLANK_CHECKSUM = "--------"


def read_model(file: Path, kinds: Sequence[str], export_command: str) -> tuple[bytes, dict[str, Any], str]:
    """The file's content, its description, and which of these formats it has."""
    if not file.is_file():
        raise TiltError(f"There is no model file {file}. `{export_command}` makes one from a run.")
    content = file.read_bytes() if file.stat().st_size < LARGEST_FILE_BYTES else b""
    if content[4:8] != FILE_IDENTIFIER:
        raise TiltError(f"{file} is not a .tflite file. `{export_command}` makes one from a run.")
    with blaming(file, "does not load"):
        description = read_description(content)
        kind = next((kind for kind in kinds if stamp(kind)["format"] == description.get("format")), kinds[0])
        check_stamp(description, kind, file)
        if (stated := description.get("crc32")) and content != _sealed(_with_checksum(content, stated, BLANK_CHECKSUM)):
            raise ValueError("it has been damaged or changed since its export")
    return content, description, kind


class Runner:
    """Runs a file's signature on one thread. Calls from several take turns. Some damage shows only when it runs."""

    def __init__(self, file: Path, content: bytes) -> None:
        interpreter = Interpreter(model_content=content, num_threads=1)
        interpreter.allocate_tensors()
        self._file, self._signature, self._turn = file, interpreter.get_signature_runner(), threading.Lock()
        ends = self._signature.get_input_details() | self._signature.get_output_details()
        self.shapes: dict[str, list[int]] = {name: end["shape"].tolist() for name, end in ends.items()}

    def check_shapes(self, **promised: list[int]) -> None:
        if any(self.shapes[name] != shape for name, shape in promised.items()):
            raise ValueError(f"its inputs and outputs have the shapes {self.shapes}, unlike a tilt-keras model's")

    def __call__(self, **inputs: np.ndarray) -> dict[str, np.ndarray]:
        with self._turn, blaming(self._file, "does not run"):
            outputs = self._signature(**inputs)
            if not all(np.isfinite(output).all() for output in outputs.values()):
                raise ValueError("its output is not a number")
        return outputs


def read_description(content: bytes) -> dict[str, Any]:
    """Empty if the file has none."""
    model = schema.Model.GetRootAs(content)
    for entry in map(model.Metadata, range(model.MetadataLength())):
        if entry.Name() == METADATA_NAME:
            return dict(json.loads(model.Buffers(entry.Buffer()).DataAsNumpy().tobytes()))
    return {}


def with_description(content: bytes, description: Mapping[str, Any], standard: bytes = b"") -> bytes:
    """The file with this description, a checksum and any `standard` metadata, and with short names for its tensors."""
    model = schema.ModelT.InitFromPackedBuf(content)
    text = json.dumps({**description, "crc32": BLANK_CHECKSUM})
    places = {entry.name: entry.buffer for entry in model.metadata or []}
    for name, data in ((METADATA_NAME, text.encode()), (STANDARD_METADATA_NAME, standard)):
        if data:
            place = places.setdefault(name, len(model.buffers))
            model.buffers[place : place + 1] = [schema.BufferT(data=np.frombuffer(data, np.uint8))]
    model.metadata = [schema.MetadataT(name, place) for name, place in places.items()]
    for graph in model.subgraphs:
        for index, tensor in enumerate(graph.tensors):
            if index not in (*graph.inputs, *graph.outputs):
                tensor.name = tensor.name and tensor.name.split(b";")[0]
    return _sealed(packed(model))


def packed(model: schema.ModelT) -> bytes:
    builder = _AligningBuilder(2**23)
    builder.Finish(model.Pack(builder), FILE_IDENTIFIER)
    return bytes(builder.Output())


class _AligningBuilder(flatbuffers.Builder):
    """The schema wants weights at multiples of 16 bytes, which its generated Python code does not honour."""

    def StartVector(self, element_size: int, elements: int, alignment: int) -> int:
        return super().StartVector(element_size, elements, 16 if element_size == 1 else alignment)


def _sealed(content: bytes) -> bytes:
    return _with_checksum(content, BLANK_CHECKSUM, f"{zlib.crc32(content):08x}")


def _with_checksum(content: bytes, old: str, new: str) -> bytes:
    return content.replace(f'"crc32": "{old}"'.encode(), f'"crc32": "{new}"'.encode())


@contextmanager
def blaming(file: Path, failure: str) -> Iterator[None]:
    try:
        yield
    except (TiltError, MemoryError):
        raise
    except Exception as error:  # a damaged file can make LiteRT and the schema's reader raise anything
        reason = f"it lacks {error}" if isinstance(error, KeyError) else " ".join(str(error).split())
        raise TiltError(f"{file} {failure}: {reason}") from error
