"""Opens an exported `.tflite` file with LiteRT."""

import struct
from pathlib import Path
from typing import Any

from ai_edge_litert.interpreter import Interpreter

from tilt_keras.errors import TiltError
from tilt_keras.formats import check_stamp
from tilt_keras.inference.description import FILE_IDENTIFIER, read_description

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
