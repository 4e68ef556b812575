import numpy as np
import pytest
from PIL import Image

from tilt_keras import angles
from tilt_keras.tilt.estimator import TiltEstimator
from tilt_keras.tilt.evaluation.cases import Case
from tilt_keras.tilt.evaluation.scoring import Reliability, as_text, evaluate, surest_errors
from tilt_keras.tilt.export import fit_temperature


@pytest.mark.parametrize("boast", [0, 0.2])
def test_calibration_error_is_the_gap_between_confidence_and_hits(boast):
    rng = np.random.default_rng(0)
    chances = rng.uniform(0, 0.8, 20_000)
    errors = np.where(rng.random(len(chances)) < chances, 1.9, 2.1)
    assert Reliability.of(chances + boast, errors).error == pytest.approx(boast, abs=0.015)


def test_coverage_keeps_the_most_confident_answers_first():
    kept = surest_errors(np.linspace(0, 1, 40), np.arange(40.0))
    assert (kept[0].tolist(), len(kept[-1])) == ([39, 38], 40)


@pytest.mark.parametrize("true_sigma", [1.2, 5.0, 30.0])
def test_the_temperature_makes_the_confidence_the_chance_of_being_within_2_degrees(true_sigma):
    rng = np.random.default_rng(0)
    answers = rng.uniform(0, 360, 600)
    tilts, logits = answers + rng.normal(0, true_sigma, 600), -0.5 * (angles.offsets_from(answers) / 2.5) ** 2
    _, confidences = angles.decode(angles.from_logits(logits / fit_temperature(logits, tilts)))
    assert confidences.mean() == pytest.approx(np.mean(angles.angle_error(answers, tilts) <= 2), abs=0.03)


class TraceReader:
    """A network that knows the tilt only from a pattern one pixel fine."""

    size = 64

    def __call__(self, squares):
        return np.eye(360)[np.where(squares.std(axis=(1, 2, 3)) > 30, 20, 200)]


def test_the_leak_probe_exposes_a_model_that_reads_a_trace(tmp_path):
    Image.fromarray(np.uint8(128 + 40 * (-1) ** np.indices((64, 64)).sum(axis=0))).save(tmp_path / "a.png")
    estimator = TiltEstimator(TraceReader(), fast=True, any_angle=True)
    summary = evaluate(estimator, [Case(tmp_path / "a.png", 20, is_upright=False)]).summary()
    assert (summary["model"]["within_10"], summary["resaved"]["within_10"]) == (1, 0)
    assert "-100.0 points" in as_text(summary | {"fast": True, "any_angle": True, "sheet": "", "confidence_plot": ""})
