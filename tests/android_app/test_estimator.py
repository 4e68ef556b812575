"""Kotlin against Python on outputs that are made up to reach every branch, and how the estimator starts and ends."""

import json

import numpy as np
import pytest

from tests.android_app.models import File, OnePass, WholePhoto, bell
from tests.stand_ins import sky
from tilt_keras import angles
from tilt_keras.tilt.decision import Reason, Rules, decide
from tilt_keras.tilt.estimator import Estimate, log_prior
from tilt_keras.tilt.smoothing import TiltSmoother

GREY = np.full((4, 4, 3), 128, np.uint8)
# Kotlin leaves out the numbers, which its caller has.
KOTLIN_WORDING = {"confidence is below": "confidence is too low", "° allowed": "needs more than is allowed"}


def random_output(rng):
    tilt = rng.choice([0, 0, 0, 90, -90, 180]) + rng.normal() * rng.choice([0.5, 2, 6, 40])
    rival = rng.choice([tilt + 180, tilt + 90, -tilt, 0])
    shares = rng.dirichlet([4, 0.5, 0.2])
    return shares @ [bell(tilt, rng.uniform(0.4, 2.5)), bell(rival, rng.uniform(1, 5)), np.full(360, 1 / 360)]


def random_rules(rng):
    limits = [{"max_angle": rng.uniform(0, 100)}, {"min_confidence": rng.random()}, {"quarter_turns_only": True}]
    return Rules(**rng.choice([*limits, {}, {}, {}]), eager=rng.random() < 0.3)


def as_predict_fast(model, any_angle=False):
    log_seen = angles.log_of(model.answer["probabilities"][0].astype(float))
    return Estimate.of(angles.from_logits(log_seen + (0 if any_angle else log_prior())))


def test_the_photo_files_advice_and_the_rules_give_pythons_turn_and_reason(app):
    rng, reasons = np.random.default_rng(0), set()
    for _ in range(500):
        model = WholePhoto(random_output(rng), is_layout=rng.random() < 0.1, is_panorama=rng.random() < 0.1)
        python = Estimate.of(None, {name: value[0] for name, value in model.answer.items() if value.size == 1})
        kotlin = app.estimate(model, GREY, rules=(rules := random_rules(rng)))
        decision = decide(python.advice, rules)
        reason = next((short for part, short in KOTLIN_WORDING.items() if part in decision.reason), decision.reason)
        assert (kotlin.tilt_deg, kotlin.confidence) == (python.tilt_deg, python.confidence)
        assert (kotlin.turn_deg, kotlin.reason) == (decision.turn_deg, reason)
        reasons.add(reason)
    assert reasons == {*map(str, Reason), *KOTLIN_WORDING.values(), "needs no quarter turn"}


def test_one_pass_measures_as_predict_fast_and_turns_only_what_straighten_fast_turns(app):
    rng, turns = np.random.default_rng(0), []
    for _ in range(500):
        model, any_angle = OnePass(random_output(rng)), rng.random() < 0.3
        kotlin, python = app.estimate(model, GREY, any_angle=any_angle), as_predict_fast(model, any_angle)
        assert (kotlin.tilt_deg, kotlin.confidence) == (python.tilt_deg, python.confidence)
        turn_deg = decide(python.advice, Rules()).turn_deg
        assert not kotlin.turn_deg or (turn_deg and kotlin.turn_deg in (turn_deg, angles.nearest_quarter(turn_deg)))
        turns.append((kotlin.turn_deg != 0, turn_deg != 0))
    in_kotlin, in_python = np.sum(turns, axis=0)
    assert in_kotlin > 0.75 * in_python > 100


@pytest.mark.parametrize(
    ("tilt_deg", "rules", "turn_deg"),
    [
        (7, Rules(), -7),
        (1, Rules(), 0),
        (1, Rules(eager=True), -1),
        (90, Rules(), -90),
        (97, Rules(quarter_turns_only=True), -90),
        (7, Rules(quarter_turns_only=True), 0),
        (7, Rules(max_angle=5), 0),
    ],
)
def test_the_rules_hold_for_one_pass(app, tilt_deg, rules, turn_deg):
    assert app.estimate(OnePass(bell(tilt_deg)), GREY, rules=rules, any_angle=True).turn_deg == turn_deg


@pytest.mark.parametrize("tilt_deg", [0, -0.003, 0.5, -0.5, 45, -45, 135, -135, 179.998, 180, -179.998, -179.99])
def test_angles_on_a_boundary_fall_on_pythons_side(app, tilt_deg):
    model = OnePass(bell(tilt_deg))
    assert repr(app.estimate(model, GREY, any_angle=True).tilt_deg) == repr(as_predict_fast(model, True).tilt_deg)


def test_a_network_with_no_opinion_leaves_the_photo_alone(app):
    tilt = app.estimate(OnePass(np.full(360, 1 / 360)), GREY)
    assert (tilt.tilt_deg, tilt.turn_deg) == (0, 0)


@pytest.mark.parametrize("kind", [OnePass, WholePhoto])
@pytest.mark.parametrize("value", [np.nan, np.inf, 0])
def test_an_output_that_is_no_distribution_is_refused(app, kind, value):
    (model := kind()).answer["probabilities"][:] = value
    with pytest.raises(RuntimeError, match="output sums to"):
        app.estimate(model, GREY)


def test_rules_out_of_range_are_refused(app):
    with pytest.raises(RuntimeError, match="minConfidence from 0 to 1"):
        app.call("estimate", OnePass(), max_angle=10, min_confidence=60)


@pytest.mark.parametrize("way", ["default", "asset", "gpu", "options", "all", "model", "file"])
def test_documented_calls_straighten_with_one_pass_alone_and_use_the_estimators_thread(app, stand_in, way):
    name = "tilt_int8.tflite"
    reply = app.documented_calls({name: File(stand_in)}, np.asarray(sky(7, (200, 160))), way=way, name=name)
    assert float(reply["tilt_deg"]) == pytest.approx(7, abs=0.3)
    assert json.loads(reply["widths"]) == [pytest.approx(175, abs=1)] * 3
    assert reply["threads"] == ("[main, TiltEstimator]" if way == "model" else "[TiltEstimator]")


def test_the_photo_file_is_the_default_unless_any_angle_is_expected(app):
    assets = {"tilt_photo.tflite": WholePhoto(bell(3)), "tilt_int8.tflite": OnePass(bell(5))}
    assert [app.estimate(assets, GREY, any_angle=any_angle).tilt_deg for any_angle in (False, True)] == [3, 5]


def reshaped(*shape):
    (model := OnePass()).inputs["pixels"] = shape
    return model


@pytest.mark.parametrize(
    ("models", "options", "error"),
    [
        ({}, {}, r"^\S*LiteRtException: Failed to open"),
        ({}, {"way": "file", "name": "gone.tflite"}, r"^\S*LiteRtException: Failed to open"),
        (WholePhoto(), {"no_memory_for": "aspect"}, r"^\S*LiteRtException: No memory"),
        (WholePhoto(), {"no_memory_for": "reason", "way": "gpu"}, r"^\S*LiteRtException: No memory"),
        (OnePass(), {"no_memory_for": "probabilities", "way": "model"}, r"^\S*LiteRtException: No memory"),
        (WholePhoto(), {"any_angle": True}, "anyAngle needs a one-pass file"),
        (OnePass(np.ones(10)), {}, "not a model from"),
        *((reshaped(*shape), {}, "not a model from") for shape in [(1, 3, 4, 4), (1, 4, 6, 3), (48,)]),
    ],
)
def test_a_failed_start_says_why_and_leaves_no_handle_or_thread(app, models, options, error):
    with pytest.raises(RuntimeError, match=error):
        app.estimate(models, GREY, **options)


def test_a_closed_estimator_refuses_to_measure_and_closes_again_quietly(app):
    with pytest.raises(RuntimeError, match=r"IllegalStateException: This TiltEstimator is closed.$"):
        app.estimate(OnePass(), GREY, closed=True)


@pytest.mark.parametrize("seed", range(5))
def test_the_smoother_is_pythons(app, seed):
    rng = np.random.default_rng(seed)
    steps = rng.normal(0, rng.choice([0.3, 3, 90], 400, p=[0.6, 0.3, 0.1]))
    times = np.cumsum(rng.choice([0, 0.03, 0.1, 5], 400, p=[0.05, 0.6, 0.3, 0.05]))
    frames, python = np.c_[angles.wrap(180 + np.cumsum(steps)), rng.random(400), times], TiltSmoother()
    assert angles.angle_error(app.smooth(frames), [python.update(*frame) for frame in frames]).max() < 1e-9


@pytest.mark.parametrize("frame", [(np.nan, 1, 2), (0, 60, 2), (0, 1, 0)])
def test_the_smoother_refuses_a_frame_that_makes_no_sense(app, frame):
    with pytest.raises(RuntimeError, match="A frame needs"):
        app.smooth([(0, 1, 1), frame])
