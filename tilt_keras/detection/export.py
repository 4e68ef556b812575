"""`roiattn export` as a function: a run's best weights become one quantized file that is checked against Keras."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from absl import logging

from tilt_keras.core.errors import TiltError
from tilt_keras.core.formats import stamp
from tilt_keras.core.litert import with_description
from tilt_keras.core.native_logs import hidden_native_logs
from tilt_keras.detection.detections import Detections
from tilt_keras.detection.detector import MODEL, Detector
from tilt_keras.detection.labels.annotations import LabelledSet
from tilt_keras.detection.network.weights import DetectorWeights, compiled
from tilt_keras.detection.scoring import coco_scores, detect_all
from tilt_keras.export.conversion import Scheme, convert_function
from tilt_keras.export.export import WEIGHTS, Candidate, best_of, refusal, write_files
from tilt_keras.export.phone_checks import check_for_phones
from tilt_keras.tilt.export import STANDARD_ERRORS

SCHEMES: tuple[Scheme, ...] = ("int8 weights", "float16")
ALLOWED_LOSS = 0.01
# On a few images, chance could excuse any loss.
LARGEST_LOSS = 0.03
PARTS = 8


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
    if keras_ap is None or file_ap is None:
        raise TiltError("The validation images have no labelled objects to check the file on. Name others with --data.")
    parts = (both(slice(first, None, PARTS)) for first in range(min(PARTS, len(labelled.images))))
    losses = [before - after for before, after in parts if before is not None and after is not None]
    standard_error = float(np.std(losses, ddof=1) / np.sqrt(len(losses))) if len(losses) > 1 else 0.0
    return Comparison(len(labelled.images), keras_ap, file_ap, standard_error)


def export(weights: DetectorWeights, validation: LabelledSet, folder: Path) -> Candidate:
    """Writes the file, the weights as float16, and a report. Raises, and writes nothing, if no scheme passes."""
    network, canvas = weights.network(), weights.canvas
    logging.info("Running Keras on %d validation images.", len(validation.images))
    expected = detect_all(partial(canvas.detect, network=compiled(network)), validation)

    def candidate(scheme: Scheme) -> Candidate:
        description = stamp("detector model") | weights.description() | {"scheme": scheme}
        with hidden_native_logs(), tempfile.TemporaryDirectory() as scratch:
            shape = (1, canvas.height, canvas.width, 3)
            content = with_description(convert_function(network, lambda x: network(x), shape, scheme), description)
            phone = check_for_phones(content)
            if faults := phone.faults(needs_gpu=False):
                return Candidate(scheme, content, phone, None, f"not fit for phones: {'; '.join(faults)}")
            (file := Path(scratch, MODEL)).write_bytes(content)
            try:
                detector = Detector(file)
            except TiltError as error:
                return Candidate(scheme, content, phone, None, str(error).replace(str(file), "the file"))
        return Candidate(scheme, content, phone, compare(validation, expected, detect_all(detector.detect, validation)))

    chosen, tried = best_of(SCHEMES, candidate)
    if not chosen:
        raise TiltError(refusal(MODEL, tried))
    weights.save(folder / WEIGHTS, np.float16)
    write_files(folder, {MODEL: chosen}, weights.arrays, "detector export report")
    return chosen
