"""A detector's best weights become one quantized file that is checked against Keras."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from absl import logging
from ai_edge_litert import schema_py_generated as schema

from tilt_keras.core.errors import TiltError
from tilt_keras.core.formats import stamp
from tilt_keras.core.litert import packed
from tilt_keras.detection.detections import Detections
from tilt_keras.detection.detector import MODEL, PADDING, Detector
from tilt_keras.detection.labels.annotations import LabelledSet
from tilt_keras.detection.network.roiattn import DetectorWeights, compiled
from tilt_keras.detection.scoring import coco_scores, detect_all
from tilt_keras.export.conversion import Scheme, convert_function
from tilt_keras.export.export import STANDARD_ERRORS, Exporter
from tilt_keras.export.metadata import with_metadata

ALLOWED_LOSS = 0.01
# On a few images, chance could excuse any loss.
LARGEST_LOSS = 0.03
PARTS = 8
# With a kernel this small, rounding a convolution's input to 8 bits takes longer than the 8-bit products save.
LARGEST_FLOAT_KERNEL = 4096


@dataclass(frozen=True)
class Comparison:
    """AP from 0 to 1. The standard error of the loss comes from its spread over separate parts of the images."""

    images: int
    keras_ap: float
    file_ap: float
    standard_error: float

    @property
    def passes(self) -> bool:
        """The loss is not beyond the allowance by more than chance explains."""
        return self.keras_ap - self.file_ap <= min(ALLOWED_LOSS + STANDARD_ERRORS * self.standard_error, LARGEST_LOSS)

    @property
    def passes_outright(self) -> bool:
        return self.keras_ap - self.file_ap <= ALLOWED_LOSS

    def __str__(self) -> str:
        change = 100 * (self.file_ap - self.keras_ap)
        return f"AP {self.file_ap:.3f} on {self.images} images ({change:+.1f} points against Keras)"


def compare(labelled: LabelledSet, from_keras: Sequence[Detections], from_file: Sequence[Detections]) -> Comparison:
    def both(part: slice) -> list[float | None]:
        images = replace(labelled, images=labelled.images[part])
        return [coco_scores(images, found[part]).overall["AP"] for found in (from_keras, from_file)]

    keras_ap, file_ap = both(slice(None))
    assert keras_ap is not None and file_ap is not None
    parts = (both(slice(first, None, PARTS)) for first in range(min(PARTS, len(labelled.images))))
    losses = [before - after for before, after in parts if before is not None and after is not None]
    standard_error = float(np.std(losses, ddof=1) / np.sqrt(len(losses))) if len(losses) > 1 else 0.0
    return Comparison(len(labelled.images), keras_ap, file_ap, standard_error)


class DetectorExporter(Exporter):
    FILES: ClassVar = {MODEL: ("int8 weights", "float16")}
    REPORT_FORMAT = "detector export report"

    def __init__(self, weights: DetectorWeights, validation: LabelledSet) -> None:
        if not any(image.is_demanded.any() for image in validation.images):
            raise TiltError("The validation images have no labelled objects to check on. Name others with --data.")
        self.weights, self.validation = weights, validation
        self.network, self.canvas = weights.network(), weights.canvas
        logging.info("Running Keras on %d validation images.", len(validation.images))
        self.expected = detect_all(partial(self.canvas.detect, network=compiled(self.network)), validation)

    def convert(self, name: str, scheme: Scheme) -> bytes:
        shape = {"pixels": (1, self.canvas.height, self.canvas.width, 3)}
        content = convert_function(self.network, lambda pixels: self.network(pixels), shape, scheme)
        return detector_file(with_fast_convolutions(content), self.weights.description() | {"scheme": scheme})

    def compare(self, file: Path) -> Comparison:
        return compare(
            self.validation, self.expected, detect_all(partial(Detector(file).detect, zoom=1), self.validation)
        )


def with_fast_convolutions(content: bytes) -> bytes:
    """The file with float32 in place of the int8 kernels that are slow on float inputs. Their values stay rounded.

    XNNPACK does not take such a depthwise convolution, and LiteRT's own code for it took 40% of a frame's time. The
    converter has no public switch for single ops.
    """
    model = schema.ModelT.InitFromPackedBuf(content)
    (graph,) = model.subgraphs
    for operator in graph.operators:
        is_depthwise = isinstance(operator.builtinOptions, schema.DepthwiseConv2DOptionsT)
        if not (is_depthwise or isinstance(operator.builtinOptions, schema.Conv2DOptionsT)):
            continue
        kernel = graph.tensors[operator.inputs[1]]
        if kernel.type == schema.TensorType.INT8 and (is_depthwise or kernel.shape.prod() <= LARGEST_FLOAT_KERNEL):
            steps = kernel.quantization.scale.reshape(-1 if is_depthwise else (-1, 1, 1, 1))
            values = model.buffers[kernel.buffer].data.view(np.int8).reshape(kernel.shape) * steps
            model.buffers[kernel.buffer].data = values.astype("<f4").ravel().view(np.uint8)
            kernel.type, kernel.quantization = schema.TensorType.FLOAT32, None
    return packed(model)


def detector_file(content: bytes, description: dict[str, Any]) -> bytes:
    meanings = {
        "pixels": f"RGB, 0 to 255: the image, scaled to fit, at the top left of a canvas filled with {PADDING}",
        "boxes": "Left, top, right and bottom, in pixels of the canvas",
        "scores": "Highest first, and 0 for padding",
        "classes": ", ".join(f"{index} {name}" for index, name in enumerate(description["class_names"])),
    }
    return with_metadata(content, stamp("detector model") | description, "Finds objects in an image.", meanings)
