"""A tilt run's best weights become one-pass files and `tilt_photo.tflite`, each checked against Keras."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any, ClassVar

import keras
import numpy as np
import tensorflow as tf
from absl import logging

from tilt_keras import angles
from tilt_keras.core.errors import TiltError
from tilt_keras.core.formats import stamp
from tilt_keras.export.conversion import Scheme, convert_function
from tilt_keras.export.export import STANDARD_ERRORS, Candidate, Exporter
from tilt_keras.export.metadata import with_metadata
from tilt_keras.models.int8 import calibrate_ranges
from tilt_keras.models.tilt_network import KerasNetwork
from tilt_keras.models.weights import TiltWeights
from tilt_keras.photos.turning import turn_image
from tilt_keras.tilt.data.photo_set import PhotoSet
from tilt_keras.tilt.data.samples import TiltSamples
from tilt_keras.tilt.decision import Reason
from tilt_keras.tilt.estimator import (
    ONE_PASS_FORMAT,
    ONE_PASS_MODEL,
    PHOTO_FORMAT,
    PHOTO_MODEL,
    LiteRtNetwork,
    LiteRtPhotoModel,
    stretched,
)
from tilt_keras.tilt.evaluation.cases import TurnedSet
from tilt_keras.tilt.photo_model.model import KerasPhotoModel, PhotoModel, convert_around
from tilt_keras.tilt.splicing import with_network

LIMITS_DEG = (2, 10)
ALLOWED_LOSS = 0.02
# A barely trained model has no accuracy to lose, so its distributions must agree too.
LARGEST_DISAGREEMENT = 0.35

# A regression head's bell has a fixed width, and may have to widen a long way.
COARSE = np.geomspace(0.125, 1024, 53)
# Factors that reach the coarse neighbours in steps of 1%. A step of 6% moves the mean confidence by over a point.
FINE = np.geomspace(COARSE[0] / COARSE[1], COARSE[1] / COARSE[0], 35)

GATE_TURNS = 2
# The photo file takes far longer than one pass, and is gated on this many times fewer pictures.
PICTURES_PER_PHOTO = 8
SLIGHT_TILT_DEG = 6.0
CALIBRATION_BATCHES, CALIBRATION_BATCH = 24, 8

ONE_PASS_TENSORS = {
    "pixels": "float32 [1, S, S, 3], RGB, 0 to 255: the photo's centre square, shrunk",
    "probabilities": "Entry k is for a counter-clockwise tilt of k degrees, if all tilts are equally likely",
}
PHOTO_TENSORS = {
    "pixels": "float32 [1, S, S, 3], RGB, 0 to 255: the whole photo, stretched to a square with anti-aliasing",
    "aspect": "The photo's width over its height, before the stretch",
    "tilt_deg": "How far the content is turned counter-clockwise from level",
    "confidence": "The probability that tilt_deg is right to within 2 degrees",
    "turn_deg": "The counter-clockwise turn that levels the photo, or 0 to leave it alone",
    "reason": "Why: " + ", ".join(f"{reason.value} {reason!s}" for reason in Reason),
    "eager_turn_deg": "As turn_deg, but the best guess unless there is no clear up",
    "eager_reason": "As reason, for eager_turn_deg",
    "quarter_turn_deg": "The multiple of 90 degrees that sets the photo upright, or 0 if that is unsure",
    "probabilities": "Of each counter-clockwise tilt, in equal steps from 0 around the circle",
}


@dataclass(frozen=True)
class Comparison:
    """Shares are from 0 to 1, by limit in degrees. `disagreement` is the mean total variation distance."""

    pictures: int
    keras_within: dict[int, float]
    file_within: dict[int, float]
    standard_error: dict[int, float]
    median_gap_deg: float
    disagreement: float

    def loss(self, limit: int) -> float:
        return self.keras_within[limit] - self.file_within[limit]

    @property
    def passes(self) -> bool:
        """No loss is beyond the allowance by more than chance explains."""
        is_accurate = all(self.loss(d) - STANDARD_ERRORS * self.standard_error[d] <= ALLOWED_LOSS for d in LIMITS_DEG)
        return is_accurate and self.disagreement <= LARGEST_DISAGREEMENT

    @property
    def passes_outright(self) -> bool:
        """It passes without the benefit of the doubt."""
        return self.passes and all(self.loss(limit) <= ALLOWED_LOSS for limit in LIMITS_DEG)

    def __str__(self) -> str:
        shares = (f"{self.file_within[d]:.1%} within {d}° ({-100 * self.loss(d):+.1f} points)" for d in LIMITS_DEG)
        return f"{', '.join(shares)}, median {self.median_gap_deg:.2f}° from Keras's answer"


def compare(from_keras: np.ndarray, from_file: np.ndarray, tilts_deg: np.ndarray) -> Comparison:
    """Compares two sets of distributions, [pictures, 360], pair by pair."""
    keras_tilts, file_tilts = angles.decode(from_keras)[0], angles.decode(from_file)[0]
    keras_hits, file_hits = (
        {limit: angles.angle_error(answers, tilts_deg) <= limit for limit in LIMITS_DEG}
        for answers in (keras_tilts, file_tilts)
    )
    changes = {limit: keras_hits[limit].astype(float) - file_hits[limit] for limit in LIMITS_DEG}
    return Comparison(
        pictures=len(tilts_deg),
        keras_within={limit: float(hits.mean()) for limit, hits in keras_hits.items()},
        file_within={limit: float(hits.mean()) for limit, hits in file_hits.items()},
        standard_error={limit: float(change.std() / np.sqrt(len(change))) for limit, change in changes.items()},
        median_gap_deg=float(np.median(angles.angle_error(keras_tilts, file_tilts))),
        disagreement=float(np.abs(from_keras - from_file).sum(axis=1).mean() / 2),
    )


def fit_temperature(logits: np.ndarray, tilts_deg: np.ndarray) -> float:
    """The divisor of the logits under which the confidence best predicts which answers are within 2°."""
    answers = angles.decode(angles.from_logits(logits))[0]
    hits = angles.angle_error(answers, tilts_deg) <= angles.CONFIDENCE_RADIUS_DEG
    near = angles.window(angles.offsets_from(answers), angles.CONFIDENCE_RADIUS_DEG)

    def surprise(temperature: float) -> float:
        confidences = np.sum(angles.from_logits(logits / temperature) * near, axis=-1)
        # The floor keeps one sure miss, such as a mislabelled photo, from flattening every answer.
        return float(-np.mean(np.log(np.where(hits, confidences, 1 - confidences).clip(0) + 0.01)))

    return float(min(FINE * min(COARSE, key=surprise), key=surprise))


class TiltExporter(Exporter):
    FILES: ClassVar = {
        ONE_PASS_MODEL: ("full integer", "int8 weights"),
        "tilt_fp16.tflite": ("float16",),
        "tilt_fp32.tflite": ("float32",),
        PHOTO_MODEL: ("float16",),
    }
    FOR_GPUS, REPORT_FORMAT = ("tilt_fp16.tflite",), "export report"

    weights: TiltWeights

    def __init__(self, weights: TiltWeights, photos: PhotoSet, pictures: int) -> None:
        self.weights = weights
        network = weights.network()
        if not weights.int8_trained:
            logging.info("Calibrating int8 ranges on %d training samples.", CALIBRATION_BATCHES * CALIBRATION_BATCH)
            stream = TiltSamples.of(photos.train, photos.weights, seed=0)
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
        self.one_pass = cache(partial(convert, self.single, temperature=self.temperature))
        self.whole_photos = TurnedSet.of(photos.validation, max(pictures // PICTURES_PER_PHOTO, 16), GATE_TURNS)

    def schemes(self, name: str, chosen: Mapping[str, Candidate]) -> tuple[Scheme, ...]:
        """The photo file holds the int8 network if one passed. Its own gate has too few pictures to choose by."""
        is_settled = name == PHOTO_MODEL and ONE_PASS_MODEL in chosen
        return (chosen[ONE_PASS_MODEL].scheme,) if is_settled else self.FILES[name]

    def convert(self, name: str, scheme: Scheme) -> bytes:
        description = {
            "angle_convention": angles.CONVENTION,
            "scheme": scheme,
            "temperature": round(self.temperature, 4),
            "trained_from": self.weights.trained_from,
        }
        if name == PHOTO_MODEL:
            return photo_file(self.one_pass(scheme=scheme), self.weights.size, description)
        description = stamp(ONE_PASS_FORMAT) | {"input": ONE_PASS_TENSORS["pixels"]} | description
        summary = "Measures how far a camera frame is tilted, in one pass."
        return with_metadata(self.one_pass(scheme=scheme), description, summary, ONE_PASS_TENSORS)

    def compare(self, file: Path) -> Comparison:
        if file.name == PHOTO_MODEL:
            return self._compare_on_whole_photos(LiteRtPhotoModel(file), KerasPhotoModel(self.single, self.temperature))
        answers = np.concatenate(list(map(LiteRtNetwork(file), self.batches)))
        if not np.allclose(answers.sum(axis=1), 1, atol=1e-3):
            raise TiltError("its output does not sum to 1")
        # A weak model gets a high temperature, under which any two files would agree. So they are compared without it.
        answers = angles.from_logits(angles.log_of(answers) * max(self.temperature, 1))
        return compare(self.expected, answers, self.tilts)

    def _compare_on_whole_photos(self, in_file: LiteRtPhotoModel, in_keras: KerasPhotoModel) -> Comparison:
        """Each is tilted by any angle and by a slight one in turn, and cropped."""
        turns = self.whole_photos.tilts.shape[1]
        tilts = self.whole_photos.tilts * np.resize([1, SLIGHT_TILT_DEG / 180], turns)
        photos = zip(self.whole_photos.photos(in_file.size), tilts, strict=True)
        inputs = (stretched(turn_image(photo, tilt), in_file.size) for photo, row in photos for tilt in row)
        answers = np.array([[model(**one)["probabilities"][0] for model in (in_keras, in_file)] for one in inputs])
        return compare(answers[:, 0], answers[:, 1], tilts.ravel())


def photo_file(one_pass: bytes, size: int, description: Mapping[str, Any]) -> bytes:
    """`tilt_photo.tflite`, around a one-pass file with inputs of that size."""
    content = with_network(convert_around((model := PhotoModel.fitted()).answer, model, size), one_pass)
    inputs = "pixels: float32 [1, S, S, 3], RGB, 0 to 255, the whole photo stretched. aspect: its width over its height"
    summary = "Measures how far a photo is tilted, and says whether to turn it."
    return with_metadata(content, {**description, **stamp(PHOTO_FORMAT), "input": inputs}, summary, PHOTO_TENSORS)


def convert(network: keras.Model, scheme: Scheme, temperature: float) -> bytes:
    """A file from float32 `pixels` to float32 `probabilities`, which are softmax(logits / temperature).

    "full integer" takes its ranges from the network's `Int8Range` layers, which must be calibrated.
    """

    def serve(pixels: tf.Tensor) -> dict[str, tf.Tensor]:
        # The shift changes no probability. Without a float op before it, the converter would quantize the softmax,
        # and 8 bits would zero the tails that priors and views multiply.
        return {"probabilities": tf.nn.softmax(network(pixels) * (1 / temperature) - 1)}

    return convert_function(network, serve, {"pixels": network.input_shape}, scheme)
