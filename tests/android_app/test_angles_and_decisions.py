"""Kotlin against Python, on network outputs that are made up to reach every branch."""

from types import SimpleNamespace

import numpy as np
import pytest

from tilt_keras import angles
from tilt_keras.tilt.decision import Rules, decide
from tilt_keras.tilt.estimator import TiltEstimator

GREY = np.full((4, 4, 3), 128, np.uint8)
# Kotlin leaves out the numbers, which its caller has.
KOTLIN_WORDING = {"confidence is below": "confidence is too low", "° allowed": "needs more than is allowed"}


class Answering:
    size = 4

    def __init__(self, distribution):
        self.distribution = np.float32(distribution)

    def __call__(self, squares):
        return np.tile(self.distribution.astype(float), (len(squares), 1))


def bell(centre_deg, width_deg=0.8):
    return angles.from_logits(-0.5 * np.square(angles.offsets_from(centre_deg) / width_deg))


def random_output(rng):
    tilt = rng.choice([0, 0, 0, 90, -90, 180]) + rng.normal() * rng.choice([0.5, 2, 6, 40])
    rival = rng.choice([tilt + 180, tilt + 90, -tilt, 0])
    shares = rng.dirichlet([4, 0.5, 0.2])
    return shares @ [bell(tilt, rng.uniform(0.4, 2.5)), bell(rival, rng.uniform(1, 5)), np.full(360, 1 / 360)]


def random_rules(rng):
    choices = [Rules(max_angle=rng.uniform(0, 100)), Rules(min_confidence=rng.random()), Rules(quarter_turns_only=True)]
    return rng.choice([*choices, *[Rules()] * 5])


def both_answers(app, distribution, rules, any_angle):
    network = Answering(distribution)
    estimate = TiltEstimator(network, fast=True, any_angle=any_angle).predict(GREY)
    decision = decide(estimate.advice, rules)
    reason = next((short for part, short in KOTLIN_WORDING.items() if part in decision.reason), decision.reason)
    python = SimpleNamespace(**vars(estimate), turn_deg=decision.turn_deg, reason=reason)
    return app.estimate(network, GREY, rules=rules, any_angle=any_angle), python


@pytest.fixture(scope="module")
def answers(app):
    rng = np.random.default_rng(0)
    return [both_answers(app, random_output(rng), random_rules(rng), rng.random() < 0.3) for _ in range(1500)]


def test_tilt_and_confidence_are_pythons_to_the_last_digit(answers):
    for kotlin, python in answers:
        assert (kotlin.tilt_deg, kotlin.confidence) == (python.tilt_deg, python.confidence)


def test_the_decision_is_pythons_in_every_branch(answers):
    for kotlin, python in answers:
        assert (kotlin.turn_deg, kotlin.reason) == (python.turn_deg, python.reason)
        assert kotlin.should_turn == (python.turn_deg != 0)
    assert len({python.reason for _, python in answers}) == 12


@pytest.mark.parametrize("tilt_deg", [0, -0.003, 0.5, -0.5, 45, -45, 135, -135, 179.998, 180, -179.998, -179.99])
def test_angles_on_a_boundary_fall_on_pythons_side(app, tilt_deg):
    kotlin, python = both_answers(app, bell(tilt_deg), Rules(), any_angle=True)
    assert (repr(kotlin.tilt_deg), kotlin.turn_deg, kotlin.reason) == (
        repr(python.tilt_deg),
        python.turn_deg,
        python.reason,
    )


def test_a_network_with_no_opinion_leaves_the_photo_alone(app):
    tilt = app.estimate(Answering(np.full(360, 1 / 360)), GREY)
    assert (tilt.tilt_deg, tilt.should_turn) == (0, False)


@pytest.mark.parametrize("value", [np.nan, np.inf, 0])
def test_an_output_that_is_no_distribution_is_refused(app, value):
    with pytest.raises(RuntimeError, match="output sums to"):
        app.estimate(Answering(np.full(360, value)), GREY)


@pytest.mark.parametrize("shape", [(1, 3, 4, 4), (1, 4, 6, 3), (48,)])
def test_a_model_of_another_shape_is_refused_and_closed(app, shape):
    with pytest.raises(RuntimeError, match="not a model from"):
        app.estimate(Answering(bell(0)), GREY, shape=shape)


def test_rules_out_of_range_are_refused(app):
    with pytest.raises(RuntimeError, match="minConfidence from 0 to 1"):
        app.estimate(Answering(bell(0)), GREY, min_confidence=60)
