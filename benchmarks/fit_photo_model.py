"""Fits the few weights of the photo model's votes and layout detector around the shipped network, into fitted.json.

Views of panoramas, and drawn pages, seas and plains, have an exact tilt. Photos are only about level, and the loss
allows for that. Use photos that the network has not learned from, or it will seem more precise than it is.
"""

import argparse
import json
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from PIL import Image
from tqdm import tqdm

from benchmarks import drawn
from tilt_keras import angles
from tilt_keras.core.commands import need_train_extra
from tilt_keras.core.shipped import shipped_file
from tilt_keras.core.workers import map_in_order
from tilt_keras.photos.finding import PhotoFinder
from tilt_keras.photos.reading import read_photo
from tilt_keras.photos.turning import turn_image
from tilt_keras.tilt.data.panoramas import panorama_view
from tilt_keras.tilt.splicing import with_network

COUNTS = {"panorama": 3000, "photo": 3200, "page": 160, "sea": 120, "layout": 1800, "plain": 300}
SHAPES = ((512, 384), (512, 384), (540, 360), (384, 512), (576, 324))
LARGEST_TILT_DEG = 6.0
# Shares and deviations, in degrees, of a label's error.
EXACT = ((1.0, 0.15),)
# No real plain is as flat as a drawn one.
LABEL_ERRORS = {"photo": ((0.55, 0.45), (0.33, 1.3), (0.12, 3.5)), "plain": ((0.8, 0.45), (0.2, 1.3))}
VOTE_EPOCHS, LAYOUT_EPOCHS, BATCH, RATE = 10, 8, 16, 0.015

Arrays = dict[str, np.ndarray]


def picture_of(
    kind: str, rng: np.random.Generator, photos: list[Path], panoramas: list[Path]
) -> tuple[Image.Image, float]:
    def tilt() -> float:
        return rng.uniform(-LARGEST_TILT_DEG, LARGEST_TILT_DEG)

    def photo() -> Image.Image:
        return read_photo(photos[rng.integers(len(photos))], 600)

    if kind == "layout":
        return drawn.LAYOUTS[rng.integers(3)](lambda: turn_image(photo(), 1.5 * tilt()), rng), 0.0
    if kind == "panorama":
        pitch = rng.uniform(15, 45) if rng.random() < 0.2 else rng.normal(2, 8)
        camera = (
            SHAPES[rng.integers(len(SHAPES))],
            rng.uniform(55, 95),
            rng.uniform(0, 360),
            pitch,
            tilt_deg := tilt(),
        )
        view = panorama_view(np.asarray(read_photo(panoramas[rng.integers(len(panoramas))], 2000)), *camera)
        # Noise hides the panorama's own JPEG blocks, which follow the true verticals.
        noisy = view + rng.normal(0, rng.uniform(0.5, 3), (*view.shape[:2], 1))
        return Image.fromarray(noisy.clip(0, 255).astype(np.uint8)), tilt_deg
    upright: dict[str, drawn.Photos] = {
        "photo": photo,
        "page": partial(drawn.page, rng),
        "sea": partial(drawn.sea, rng),
    }
    upright["plain"] = partial(drawn.plain, photo, rng)
    return turn_image(upright[kind](), tilt_deg := tilt()), tilt_deg


def measurer(model: bytes, photos: list[Path], panoramas: list[Path]) -> Callable[[tuple[int, str]], Arrays]:
    run = Interpreter(model_content=model, num_threads=1).get_signature_runner()
    side = run.get_input_details()["pixels"]["shape"][1]

    def measure(order: tuple[int, str]) -> Arrays:
        picture, tilt_deg = picture_of(order[1], rng := np.random.default_rng(order[0]), photos, panoramas)
        pixels = drawn.as_saved(picture, rng).resize((side, side), Image.Resampling.BILINEAR)
        measured = run(
            pixels=np.asarray(pixels, np.float32)[None], aspect=np.asarray([picture.width / picture.height], np.float32)
        )
        measured["offset_deg"] = angles.wrap(tilt_deg - measured["rough_deg"])
        return {name: array.astype(np.float16) for name, array in measured.items() if name != "around"}

    return measure


def measured_pictures(photos: Path, panoramas: Path) -> Arrays:
    from tilt_keras.tilt.estimator import LiteRtNetwork
    from tilt_keras.tilt.photo_model.model import PhotoModel, convert_around, measure

    network = shipped_file("tilt_int8.tflite")
    model = with_network(convert_around(measure, PhotoModel.blank(), LiteRtNetwork(network).size), network.read_bytes())
    kinds = np.repeat(list(COUNTS), list(COUNTS.values()))
    job = partial(measurer, model, *(list(PhotoFinder().find(folder)) for folder in (photos, panoramas)))
    rows = list(tqdm(map_in_order(job, list(enumerate(kinds))), "Measuring", len(kinds), disable=None))
    return {name: np.stack([row[name] for row in rows]) for name in rows[0]} | {"kind": kinds}


def fit(data: Arrays) -> dict[str, list[float]]:
    import keras
    import tensorflow as tf

    from tilt_keras.tilt.photo_model.model import PhotoModel
    from tilt_keras.tilt.photo_model.votes import OFFSETS_DEG

    def likelihoods(errors: tuple[tuple[float, float], ...]) -> np.ndarray:
        misses = OFFSETS_DEG - data["offset_deg"][:, None]
        return np.sum([share / sigma * np.exp(-0.5 * np.square(misses / sigma)) for share, sigma in errors], axis=0)

    def minimize(
        loss: Callable[[Arrays], tf.Tensor], names: list[str], rows: np.ndarray, epochs: int, jit: bool
    ) -> None:
        schedule = keras.optimizers.schedules.CosineDecay(RATE, epochs * (len(rows) // BATCH))
        optimizer = keras.optimizers.Adam(schedule, global_clipnorm=2.0)

        @tf.function(jit_compile=jit, autograph=False)
        def step(batch: Arrays) -> tf.Tensor:
            with tf.GradientTape() as tape:
                value = tf.reduce_mean(loss({name: tf.cast(array, "float32") for name, array in batch.items()}))
            pairs = zip(tape.gradient(value, model.trainable_weights), model.trainable_weights, strict=True)
            optimizer.apply_gradients([(gradient, weight) for gradient, weight in pairs if gradient is not None])
            return value

        for epoch in range(epochs):
            batches = np.random.default_rng(epoch).permutation(rows)[len(rows) % BATCH :].reshape(-1, BATCH)
            losses = [float(step({name: data[name][batch] for name in names})) for batch in batches]
            print(f"{names[0]}, epoch {epoch + 1}: loss {np.mean(losses):.4f}", flush=True)

    keras.utils.set_random_seed(0)
    model, is_layout = PhotoModel.blank(), data["kind"] == "layout"
    data = data | {"is_layout": is_layout, "likelihoods": likelihoods(EXACT)}
    for kind, errors in LABEL_ERRORS.items():
        data["likelihoods"][data["kind"] == kind] = likelihoods(errors)[data["kind"] == kind]
    minimize(
        lambda batch: -tf.math.log(tf.reduce_sum(model(batch) * batch["likelihoods"], 1) + 1e-4),
        ["likelihoods", "peak", "sureness", "edges", "lines", "rows"],
        np.flatnonzero(~is_layout & (np.abs(data["offset_deg"]) < OFFSETS_DEG[-1])),
        VOTE_EPOCHS,
        jit=False,
    )
    minimize(
        lambda batch: tf.nn.sigmoid_cross_entropy_with_logits(batch["is_layout"], model.layout(batch["profiles"])),
        ["is_layout", "profiles"],
        np.arange(len(is_layout)),
        LAYOUT_EPOCHS,
        jit=True,
    )
    return {weight.path: weight.numpy().astype(float).round(4).ravel().tolist() for weight in model.weights}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder of upright photos")
    parser.add_argument("panoramas", type=Path, help="a folder of levelled equirectangular panoramas")
    parser.add_argument("--keep", type=Path, metavar="FILE.npz", help="keeps the measurements, to fit again quickly")
    arguments = parser.parse_args()
    need_train_extra()
    from tilt_keras.tilt.photo_model.model import FITTED
    from tilt_keras.training.devices import training_cluster

    training_cluster()  # sets the allocator up for large maps
    is_kept = arguments.keep and arguments.keep.exists()
    data = dict(np.load(arguments.keep)) if is_kept else measured_pictures(arguments.photos, arguments.panoramas)
    if arguments.keep and not is_kept:
        np.savez(arguments.keep, allow_pickle=False, **data)
    FITTED.write_text(json.dumps(fit(data)).replace("], ", "],\n") + "\n")


if __name__ == "__main__":
    main()
