"""Gives a file its terms and the standard `TFLITE_METADATA`, which MediaPipe, ML Kit and model viewers read.

The schema is tflite-support's `metadata_schema.fbs`. That library's writer fails with today's protobuf, so a table is
written here as a dict of its fields in the schema's order, up to the last one that is used.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from tilt_keras.core.litert import with_description
from tilt_keras.export.terms import terms_of

FILE_IDENTIFIER = b"M001"
# Members of the schema's unions and enumerations.
FEATURE, IMAGE, BOUNDING_BOX = np.uint8(1), np.uint8(2), np.uint8(3)
NORMALIZATION = RGB = BOUNDARIES = IN_PIXELS = np.uint8(1)


def with_metadata(content: bytes, description: Mapping[str, Any], summary: str, meanings: Mapping[str, str]) -> bytes:
    """The file as it is exported. `meanings` explains each input and output, by its name in the signature."""
    terms = terms_of(description["trained_from"])
    model = schema.Model.GetRootAs(content)
    graph, signature = model.Subgraphs(0), schema.SignatureDefT.InitFromObj(model.SignatureDefs(0))
    names = {end.tensorIndex: end.name.decode() for end in (*signature.inputs, *signature.outputs)}

    def tensors(indices: Sequence[int]) -> list[dict[str, Any]]:
        return [_tensor(names[index], meanings[names[index]]) for index in indices]

    subgraph = {
        "name": None,
        "description": None,
        "input_tensor_metadata": tensors(graph.InputsAsNumpy()),
        "output_tensor_metadata": tensors(graph.OutputsAsNumpy()),
    }
    metadata = {
        "name": description["format"],
        "description": summary,
        "version": str(description["format_version"]),
        "subgraph_metadata": [subgraph],
        "author": None,
        "license": terms,
        "associated_files": None,
        "min_parser_version": "1.0.0",
    }
    builder = flatbuffers.Builder()
    builder.Finish(_offset_of(metadata, builder), FILE_IDENTIFIER)
    return with_description(content, {**description, "terms": terms}, bytes(builder.Output()))


def _tensor(name: str, meaning: str) -> dict[str, Any]:
    tensor: dict[str, Any] = {"name": name, "description": meaning, "dimension_names": None}
    if name == "pixels":
        unchanged = {"mean": np.array([0], np.float32), "std": np.array([1], np.float32)}
        return tensor | {
            "content": {"content_properties_type": IMAGE, "content_properties": {"color_space": RGB}},
            "process_units": [{"options_type": NORMALIZATION, "options": unchanged}],
            "stats": {"max": np.array([255], np.float32), "min": np.array([0], np.float32)},
        }
    if name == "boxes":
        box = {"index": np.array([0, 1, 2, 3], np.uint32), "type": BOUNDARIES, "coordinate_type": IN_PIXELS}
        axes = {"min": np.int32(2), "max": np.int32(2)}
        return tensor | {"content": {"content_properties_type": BOUNDING_BOX, "content_properties": box, "range": axes}}
    return tensor | {"content": {"content_properties_type": FEATURE, "content_properties": {}}}


def _offset_of(value: str | np.ndarray | list[Any] | dict[str, Any], builder: flatbuffers.Builder) -> int:
    """Writes the value. A flatbuffer is written from its end, so parts go in before what refers to them."""
    if isinstance(value, str):
        return builder.CreateString(value)
    if isinstance(value, np.ndarray):
        return builder.CreateNumpyVector(value)
    if isinstance(value, list):
        offsets = [_offset_of(entry, builder) for entry in value]
        builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            builder.PrependUOffsetTRelative(offset)
        return builder.EndVector()
    fields = {slot: field for slot, field in enumerate(value.values()) if field is not None}
    parts = {slot: _offset_of(field, builder) for slot, field in fields.items() if not isinstance(field, np.integer)}
    builder.StartObject(len(value))
    for slot, field in fields.items():
        if slot in parts:
            builder.PrependUOffsetTRelativeSlot(slot, parts[slot], 0)
        else:
            (builder.PrependUint8Slot if field.itemsize == 1 else builder.PrependInt32Slot)(slot, int(field), 0)
    return builder.EndObject()
