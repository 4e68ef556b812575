"""Opens an exported `.tflite` file with LiteRT. The file carries its description as JSON in its metadata."""

import json
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

from tilt_keras.angles import BINS
from tilt_keras.core.errors import TiltError
from tilt_keras.core.formats import check_stamp

METADATA_NAME = b"tilt_keras"
FILE_IDENTIFIER = b"TFL3"
LARGEST_FILE_BYTES = 2**30
# A description's checksum is the CRC-32 of the whole file with this in its place.
BLANK_CHECKSUM = "--------"
CANVAS_FIELDS = {"width", "height", "long_side", "short_side"}


def open_model(file: Path, kind: str, export_command: str) -> tuple[Interpreter, dict[str, Any]]:
    """An interpreter that is ready to run on one thread, and the file's description, which must be of this kind.

    A damaged file raises `TiltError`, here or from the run that shows it.
    """
    if not file.is_file():
        raise TiltError(f"There is no model file {file}. `{export_command}` makes one from a run.")
    content = file.read_bytes() if file.stat().st_size < LARGEST_FILE_BYTES else b""
    if content[4:8] != FILE_IDENTIFIER:
        raise TiltError(f"{file} is not a .tflite file. `{export_command}` makes one from a run.")
    with _blaming(file, "does not load"):
        description = read_description(content)
        check_stamp(description, kind, file)
        if (stated := description.get("crc32")) and content != _sealed(_with_checksum(content, stated, BLANK_CHECKSUM)):
            raise ValueError("it has been damaged or changed since its export")
        interpreter = _CheckedInterpreter(file, content, len(description.get("class_names", ())))
        interpreter.allocate_tensors()
        _check_contract(interpreter, description, kind)
    return interpreter, description


def read_description(content: bytes) -> dict[str, Any]:
    """Empty if the file has none."""
    model = schema.Model.GetRootAs(content)
    for entry in map(model.Metadata, range(model.MetadataLength())):
        if entry.Name() == METADATA_NAME:
            return dict(json.loads(model.Buffers(entry.Buffer()).DataAsNumpy().tobytes()))
    return {}


def with_description(content: bytes, description: Mapping[str, Any]) -> bytes:
    """The file with this description and a checksum, and without the converter's long names for inner tensors."""
    model = schema.ModelT.InitFromPackedBuf(content)
    text = json.dumps({**description, "crc32": BLANK_CHECKSUM})
    model.buffers.append(schema.BufferT(data=np.frombuffer(text.encode(), np.uint8)))
    model.metadata = [entry for entry in model.metadata or [] if entry.name != METADATA_NAME]
    model.metadata.append(schema.MetadataT(name=METADATA_NAME, buffer=len(model.buffers) - 1))
    for graph in model.subgraphs:
        for index, tensor in enumerate(graph.tensors):
            if index not in (*graph.inputs, *graph.outputs):
                tensor.name = tensor.name.split(b";")[0]
    builder = _AligningBuilder(len(content))
    builder.Finish(model.Pack(builder), FILE_IDENTIFIER)
    return _sealed(bytes(builder.Output()))


class _AligningBuilder(flatbuffers.Builder):
    """The schema wants weights at multiples of 16 bytes, which its generated Python code does not honour."""

    def StartVector(self, element_size: int, elements: int, alignment: int) -> int:
        return super().StartVector(element_size, elements, 16 if element_size == 1 else alignment)


def _sealed(content: bytes) -> bytes:
    return _with_checksum(content, BLANK_CHECKSUM, f"{zlib.crc32(content):08x}")


def _with_checksum(content: bytes, old: str, new: str) -> bytes:
    return content.replace(f'"crc32": "{old}"'.encode(), f'"crc32": "{new}"'.encode())


def _check_contract(interpreter: Interpreter, description: Mapping[str, Any], kind: str) -> None:
    """The inputs, outputs and fields that docs/formats.md promises."""
    if kind == "model":
        inputs, outputs = interpreter.get_input_details(), interpreter.get_output_details()
        shapes = [end["shape"].tolist() for end in (*inputs, *outputs)]
        side = max([1, *shapes[0]])
        is_kept = shapes == [[1, side, side, 3], [1, BINS]]
    else:
        canvas, names = description["canvas"], description["class_names"]
        if canvas.keys() != CANVAS_FIELDS or not all(isinstance(side, int) and side > 0 for side in canvas.values()):
            raise ValueError("its description has no valid canvas")
        if not (names and isinstance(names, list) and all(isinstance(name, str) for name in names)):
            raise ValueError("its description has no valid class_names")
        signature = Interpreter.get_signature_runner(interpreter)
        ends = signature.get_input_details() | signature.get_output_details()
        shapes = [ends[name]["shape"].tolist() for name in ("pixels", "boxes", "scores", "classes")]
        count = shapes[2][-1]
        is_kept = shapes == [[1, canvas["height"], canvas["width"], 3], [1, count, 4], [1, count], [1, count]]
    if not is_kept:
        raise ValueError(f"its inputs and outputs have the shapes {shapes}, unlike a tilt-keras {kind}'s")


class _CheckedInterpreter(Interpreter):
    """Some damage shows only when the file runs."""

    def __init__(self, file: Path, content: bytes, class_count: int) -> None:
        super().__init__(model_content=content, num_threads=1)
        self._file, self._class_count = file, class_count

    def set_tensor(self, tensor_index: int, value: np.ndarray) -> None:
        with _blaming(self._file, "does not run"):
            super().set_tensor(tensor_index, value)

    def invoke(self) -> None:
        with _blaming(self._file, "does not run"):
            super().invoke()
            self._check({end["name"]: self.get_tensor(end["index"]) for end in self.get_output_details()})

    def get_signature_runner(self, signature_key: str | None = None) -> Callable[..., dict[str, np.ndarray]]:
        signature = super().get_signature_runner(signature_key)

        def run(**inputs: np.ndarray) -> dict[str, np.ndarray]:
            with _blaming(self._file, "does not run"):
                self._check(outputs := signature(**inputs))
                return outputs

        return run

    def _check(self, outputs: Mapping[str, np.ndarray]) -> None:
        if not all(np.isfinite(output).all() for output in outputs.values()):
            raise ValueError("its output is not a number")
        if not np.isin(outputs.get("classes", ()), range(self._class_count)).all():
            raise ValueError("it gives a class that its description does not name")


@contextmanager
def _blaming(file: Path, failure: str) -> Iterator[None]:
    try:
        yield
    except (TiltError, MemoryError):
        raise
    except Exception as error:  # a damaged file can make LiteRT and the schema's reader raise anything
        reason = f"it lacks {error}" if isinstance(error, KeyError) else " ".join(str(error).split())
        raise TiltError(f"{file} {failure}: {reason}") from error
