"""How far the photo file's answers on LiteRT's Arm kernels, run under qemu-user, are from those on this x86 computer.

Emulation says nothing about speed. benchmarks/arm_sysroot.sh makes the folder that this needs.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from tilt_keras import angles
from tilt_keras.core.shipped import shipped_file
from tilt_keras.tilt.estimator import PHOTO_MODEL, LiteRtPhotoModel, stretched
from tilt_keras.tilt.evaluation.cases import labelled_cases

CORE = "cortex-a76"
COMPARED = ("tilt_deg", "confidence", "turn_deg")
# The emulated Python has only NumPy and LiteRT, so it cannot import this package.
ON_ARM = f"""
import sys, numpy
from ai_edge_litert.interpreter import Interpreter

model, answers, *inputs = sys.argv[1:]
run = Interpreter(model, num_threads=1).get_signature_runner()
outputs = (run(**numpy.load(file)) for file in inputs)
numpy.save(answers, [[output[name][0] for name in {COMPARED}] for output in outputs])
"""


def run_on_arm(sysroot: Path, model: Path, inputs: list[dict[str, np.ndarray]]) -> np.ndarray:
    qemu = (sysroot / "usr/bin/qemu-aarch64-static", "-cpu", CORE, "-L", sysroot)
    environment = {"PYTHONHOME": str(sysroot / "usr"), "PYTHONPATH": str(sysroot / "litert"), "OMP_NUM_THREADS": "1"}
    with tempfile.TemporaryDirectory() as folder:
        answers, files = Path(folder, "answers.npy"), [Path(folder, f"{number}.npz") for number in range(len(inputs))]
        for file, one in zip(files, inputs, strict=True):
            np.savez(file, pixels=one["pixels"], aspect=one["aspect"])
        python = (sysroot / "usr/bin/python3.11", "-c", ON_ARM, model, answers, *files)
        subprocess.run([str(word) for word in (*qemu, *python)], env=environment, check=True)
        return np.load(answers)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sysroot", type=Path)
    parser.add_argument("labels", type=Path, help="a labels.csv of tilted photos")
    parser.add_argument("--model", type=Path, help="a photo file (default: the shipped one)")
    parser.add_argument("--pictures", type=int, default=24)
    arguments = parser.parse_args()
    if not (arguments.sysroot / "proc/cpuinfo").is_file():
        parser.error(f"run benchmarks/arm_sysroot.sh {arguments.sysroot} first")

    file = (arguments.model or shipped_file(PHOTO_MODEL)).resolve()
    model = LiteRtPhotoModel(file)
    inputs = [stretched(case.picture(), model.size) for case in labelled_cases(arguments.labels)[: arguments.pictures]]
    on_x86 = [[output[name][0] for name in COMPARED] for output in (model(**one) for one in inputs)]
    x86_tilts, x86_confidences, x86_turns = np.transpose(on_x86)
    tilts, confidences, turns = run_on_arm(arguments.sysroot.resolve(), file, inputs).T

    gaps = angles.angle_error(tilts, x86_tilts)
    print(f"{file.name} ({model.description['scheme']}), {len(inputs)} pictures, emulated {CORE} against x86")
    print(f"tilt: median {np.median(gaps):.2f}°, most {gaps.max():.2f}°")
    print(f"confidence: most {np.abs(confidences - x86_confidences).max():.3f}")
    print(f"turned on one and left alone on the other: {np.sum((turns != 0) != (x86_turns != 0))}")


if __name__ == "__main__":
    main()
