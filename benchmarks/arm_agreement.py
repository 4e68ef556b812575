"""How far a file's answers on LiteRT's Arm kernels, run under qemu-user, are from its answers on this x86 computer.

Emulation says nothing about speed. benchmarks/arm_sysroot.sh makes the folder that this needs.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from tilt_keras import angles
from tilt_keras.core.shipped import shipped_file
from tilt_keras.photos.finding import PhotoFinder
from tilt_keras.tilt.decision import Rules, decide
from tilt_keras.tilt.estimator import Estimate, LiteRtNetwork, log_prior
from tilt_keras.tilt.evaluation.cases import TurnedSet

CORE = "cortex-a76"
# The emulated Python has only NumPy and LiteRT, so it cannot import this package.
ON_ARM = """
import sys, numpy
from ai_edge_litert.interpreter import Interpreter

model, squares, answers = sys.argv[1:]
run = Interpreter(model, num_threads=1).get_signature_runner()
numpy.save(answers, [run(pixels=square[None])["probabilities"][0] for square in numpy.load(squares)])
"""


def run_on_arm(sysroot: Path, model: Path, squares: np.ndarray) -> np.ndarray:
    qemu = (sysroot / "usr/bin/qemu-aarch64-static", "-cpu", CORE, "-L", sysroot)
    environment = {"PYTHONHOME": str(sysroot / "usr"), "PYTHONPATH": str(sysroot / "litert"), "OMP_NUM_THREADS": "1"}
    with tempfile.TemporaryDirectory() as folder:
        inputs, outputs = Path(folder, "squares.npy"), Path(folder, "answers.npy")
        np.save(inputs, squares.astype(np.float32))
        python = (sysroot / "usr/bin/python3.11", "-c", ON_ARM, model, inputs, outputs)
        subprocess.run([str(word) for word in (*qemu, *python)], env=environment, check=True)
        return np.load(outputs)


def measure(outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each picture's tilt, confidence and turn, as the drop-in gives them."""
    estimates = [Estimate.of(row) for row in angles.from_logits(angles.log_of(outputs) + log_prior())]
    tilts, confidences, turns = np.transpose(
        [(e.tilt_deg, e.confidence, decide(e.advice, Rules()).turn_deg) for e in estimates]
    )
    return tilts, confidences, turns


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sysroot", type=Path)
    parser.add_argument("photos", type=Path, help="a folder of upright photos, which are turned by seeded angles")
    parser.add_argument("--model", type=Path, help="default: the shipped int8 file")
    parser.add_argument("--pictures", type=int, default=64)
    arguments = parser.parse_args()
    if not (arguments.sysroot / "proc/cpuinfo").is_file():
        parser.error(f"run benchmarks/arm_sysroot.sh {arguments.sysroot} first")
    if not (files := [str(file) for file in PhotoFinder().find(arguments.photos)]):
        parser.error(f"{arguments.photos} has no photos")

    model = (arguments.model or shipped_file("tilt_int8.tflite")).resolve()
    network = LiteRtNetwork(model)
    squares = np.concatenate(list(TurnedSet.of(files, arguments.pictures, turns=1).batches(network.size)))
    on_x86, on_arm = network(squares), run_on_arm(arguments.sysroot.resolve(), model, squares)
    (x86_tilts, x86_confidences, x86_turns), (tilts, confidences, turns) = measure(on_x86), measure(on_arm)

    gaps = angles.angle_error(tilts, x86_tilts)
    print(f"{model.name} ({network.description['scheme']}), {len(squares)} pictures, emulated {CORE} against x86")
    print(
        f"tilt: median {np.median(gaps):.2f}°, 90th percentile {np.percentile(gaps, 90):.2f}°, most {gaps.max():.2f}°"
    )
    print(f"confidence: most {np.abs(confidences - x86_confidences).max():.3f}")
    print(f"one probability: most {np.abs(on_arm - on_x86).max():.2g}")
    print(f"turned on one and left alone on the other: {np.sum((turns != 0) != (x86_turns != 0))}")


if __name__ == "__main__":
    main()
