"""exports/reference, and the contract as docs/other-platforms.md states it."""

import csv
import re
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from examples.reference import FOLDER, answers
from tilt_keras import TiltEstimator, angles
from tilt_keras.core.shipped import shipped_file
from tilt_keras.tilt.decision import Reason

PAGE = (Path(__file__).parents[1] / "docs/other-platforms.md").read_text(encoding="utf-8")
EXPECTED = list(csv.DictReader((FOLDER / "expected.csv").read_text().splitlines()))


@pytest.fixture
def samples(monkeypatch):
    monkeypatch.chdir(shipped_file("tilt_photo.tflite").parent)
    exec("\n".join(re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)), names := {})
    return names


def test_the_table_has_the_shipped_files_answers():
    for stored, fresh in zip(EXPECTED, answers(), strict=True):
        stored = {name: value if name == "file" else float(value) for name, value in stored.items()}
        assert stored == pytest.approx(fresh, abs=0.1), "new weights? Run python -m examples.reference"


@pytest.mark.parametrize("row", EXPECTED, ids=lambda row: row["file"])
def test_a_port_from_the_page_is_as_close_as_the_page_promises(samples, row):
    outputs = samples["measure"](FOLDER / row["file"])
    assert outputs["tilt_deg"][0] == pytest.approx(float(row["tilt_deg"]), abs=0.1 if "square" in row["file"] else 0.5)


def test_the_page_decodes_one_pass_as_python_does(samples):
    class Network:
        size = 8

        def __call__(self, squares):
            return seen[None]

    rng = np.random.default_rng(0)
    for _ in range(20):
        peaks = angles.offsets_from(rng.uniform(-180, 180) + np.array([0, 90, 180, 270])) / rng.uniform(0.5, 5)
        seen = rng.dirichlet([0.2] * 4) @ angles.from_logits(-np.square(peaks))
        estimate = TiltEstimator(Network(), fast=True).predict(np.zeros((8, 8, 3), np.uint8))
        assert samples["decode"](seen) == pytest.approx((estimate.tilt_deg, estimate.confidence), abs=0.006)


def test_the_page_has_every_tensor_and_reason_and_flutter_finds_them_by_name():
    interpreter = Interpreter(str(shipped_file("tilt_photo.tflite")))
    run = interpreter.get_signature_runner()
    assert all(tensor["name"] == name for name, tensor in run.get_input_details().items())
    for name, tensor in run.get_output_details().items():
        assert tensor["name"] == name and re.search(rf"`{name}`.*\| `{re.escape(str(tensor['shape'].tolist()))}`", PAGE)
    assert ", ".join(f"{reason.value} {reason!s}" for reason in Reason) in " ".join(PAGE.split())
