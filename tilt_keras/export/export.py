"""`tilt-keras export` as a function: a run's best weights become int8, float16 and float32 files that are checked."""

import tempfile
from pathlib import Path

import numpy as np
from absl import logging

from tilt_keras import angles
from tilt_keras.data.photo_set import PhotoSet
from tilt_keras.data.pipeline import SampleStream
from tilt_keras.data.turned_set import TurnedSet
from tilt_keras.errors import TiltError
from tilt_keras.export.candidates import WEIGHTS, Candidate, best_of, refusal, write_files
from tilt_keras.export.conversion import Scheme, convert
from tilt_keras.export.gate import compare
from tilt_keras.export.phone_checks import check_for_phones
from tilt_keras.export.temperature import fit_temperature
from tilt_keras.formats import stamp
from tilt_keras.inference.description import with_description
from tilt_keras.inference.litert_network import LiteRtNetwork
from tilt_keras.models.int8_calibration import calibrate_ranges
from tilt_keras.models.keras_network import KerasNetwork
from tilt_keras.models.weights import TiltWeights
from tilt_keras.native_logs import hidden_native_logs

# Each file's schemes, fastest first.
FILES: dict[str, tuple[Scheme, ...]] = {
    "tilt_int8.tflite": ("full integer", "int8 weights"),
    "tilt_fp16.tflite": ("float16",),
    "tilt_fp32.tflite": ("float32",),
}
GPU_SCHEME: Scheme = "float16"
GATE_PICTURES, GATE_TURNS = 2048, 2
CALIBRATION_BATCHES, CALIBRATION_BATCH = 24, 8


def export(weights: TiltWeights, photos: PhotoSet, folder: Path, pictures: int = GATE_PICTURES) -> dict[str, Candidate]:
    """Writes the files that pass the gate, the weights as float16, and a report. Raises if any file did not pass."""
    converter = _CheckedConverter(weights, photos, pictures)
    results = {name: best_of(schemes, converter.candidate) for name, schemes in FILES.items()}
    chosen = {name: candidate for name, (candidate, _) in results.items()}
    weights.save(folder / WEIGHTS, np.float16)
    write_files(folder, chosen, weights.arrays, "export report")
    if refusals := [refusal(name, tried) for name, (candidate, tried) in results.items() if not candidate]:
        raise TiltError(f"{' '.join(refusals)} The rest are in {folder}.")
    return {name: candidate for name, candidate in chosen.items() if candidate}


class _CheckedConverter:
    def __init__(self, weights: TiltWeights, photos: PhotoSet, pictures: int) -> None:
        self.weights = weights
        network = weights.network()
        if not weights.int8_trained:
            logging.info("Calibrating int8 ranges on %d training samples.", CALIBRATION_BATCHES * CALIBRATION_BATCH)
            stream = SampleStream.of(photos.train, photos.weights, seed=0)
            starts = range(0, CALIBRATION_BATCHES * CALIBRATION_BATCH, CALIBRATION_BATCH)
            calibrate_ranges(network, (stream.batch(start, CALIBRATION_BATCH, weights.size)[0] for start in starts))
        self.single = weights.network(batch=1)
        self.single.set_weights(network.get_weights())

        turned = TurnedSet.of(photos.validation, pictures, GATE_TURNS)
        logging.info("Running Keras on %d validation photos at %d angles each.", *turned.tilts.shape)
        self.batches, self.tilts = list(turned.batches(weights.size)), turned.tilts.ravel()
        logits = np.concatenate(list(map(KerasNetwork(network, weights.size).logits, self.batches)))
        even_photos = logits.reshape(*turned.tilts.shape, -1)[::2]
        self.temperature = fit_temperature(even_photos, turned.tilts[::2])
        self.expected = angles.from_logits(logits / min(self.temperature, 1))

    def candidate(self, scheme: Scheme) -> Candidate:
        description = stamp("model") | {
            "input": "float32 [1, S, S, 3], RGB, 0 to 255: the photo's centre square, shrunk",
            "angle_convention": angles.CONVENTION,
            "scheme": scheme,
            "temperature": round(self.temperature, 4),
            "trained_from": self.weights.trained_from,
        }
        with hidden_native_logs(), tempfile.TemporaryDirectory() as scratch:
            content = with_description(convert(self.single, scheme, self.temperature), description)
            phone = check_for_phones(content)
            if faults := phone.faults(needs_gpu=scheme == GPU_SCHEME):
                return Candidate(scheme, content, phone, None, f"not fit for phones: {'; '.join(faults)}")
            (file := Path(scratch, "candidate.tflite")).write_bytes(content)
            try:
                answers = np.concatenate(list(map(LiteRtNetwork(file), self.batches)))
            except (TiltError, RuntimeError) as error:
                return Candidate(scheme, content, phone, None, str(error).replace(str(file), "the file"))
        if not np.allclose(answers.sum(axis=1), 1, atol=1e-3):
            return Candidate(scheme, content, phone, None, "its output does not sum to 1")
        # A weak model gets a high temperature, under which any two files would agree. So they are compared without it.
        answers = angles.from_logits(angles.log_of(answers) * max(self.temperature, 1))
        return Candidate(scheme, content, phone, compare(self.expected, answers, self.tilts))
