import numpy as np
import pytest

from tilt_keras import Estimate, angles
from tilt_keras.tilt.decision import LARGE_TURN_CONFIDENCE, Decision, Rules, advise, decide


def belief(*peaks, **shown):
    """From (share, tilt, deviation) triples."""
    bells = (share * angles.from_logits(-0.5 * (angles.offsets_from(t, 3600) / s) ** 2) for share, t, s in peaks)
    return Estimate.of(distribution := sum(bells), advise(distribution, **shown)).advice


@pytest.mark.parametrize(
    ("peaks", "turn", "reason"),
    [
        ([(1, 3, 0.4)], -3, "clearly tilted"),
        ([(0.85, 4, 0.4), (0.15, 183, 0.4)], -4, "clearly tilted"),
        ([(1, -31, 0.8)], 31, "clearly tilted"),
        ([(1, 2, 0.5)], -2, "clearly tilted"),
        ([(1, 0.6, 0.6)], 0, "may well be level"),
        ([(1, 0.3, 0.2)], 0, "already level"),
        ([(1, 1, 1.5)], 0, "may well be level"),
        ([(1, 9, 5)], 0, "too little evidence of a tilt"),
        ([(1, 90.2, 0.4)], -90, "on its side"),
        ([(1, -94, 6)], 90, "on its side"),
        ([(1, 176, 0.4)], -176, "upside down and tilted"),
        ([(0.7, 180, 0.4), (0.3, 0, 0.4)], 180, "upside down"),
        ([(0.55, 180, 0.4), (0.45, 0, 0.4)], 0, "not sure which way is up"),
        ([(0.7, 90, 0.4), (0.3, 0, 0.4)], 0, "not sure which way is up"),
    ],
)
def test_a_turn_needs_evidence_in_proportion(peaks, turn, reason):
    decision = decide(belief(*peaks), Rules())
    assert (decision.turn_deg, decision.reason) == (pytest.approx(turn, abs=0.05), reason)


def test_the_rules_overrule():
    assert decide(belief((1, 12, 0.4)), Rules(max_angle=10)).turn_deg == 0
    assert decide(belief((1, 90, 0.4)), Rules(max_angle=10)).turn_deg == 0
    assert decide(belief((1, 12, 0.4)), Rules(quarter_turns_only=True)).turn_deg == 0
    assert decide(belief((1, 93, 0.4)), Rules(quarter_turns_only=True)).turn_deg == -90
    assert decide(belief((1, 9, 1.2)), Rules(min_confidence=0.95)).turn_deg == 0
    assert decide(belief((1, 9, 3)), Rules(eager=True)).turn_deg == pytest.approx(-9, abs=0.1)
    assert decide(belief((1, 93, 3)), Rules(eager=True, quarter_turns_only=True)) == Decision(-90, "on its side")


def test_a_turn_never_adds_tilt_and_mirrors_with_the_photo():
    rng = np.random.default_rng(0)
    for tilt, deviation in zip(rng.uniform(-180, 180, 60).round(1), rng.uniform(0.2, 4, 60), strict=True):
        turn = decide(belief((1, tilt, deviation)), Rules()).turn_deg
        assert angles.angle_error(tilt + turn, 0) <= abs(tilt) + 0.01
        assert angles.angle_error(decide(belief((1, -tilt, deviation)), Rules()).turn_deg, -turn) < 0.05


def random_beliefs(count):
    rng = np.random.default_rng(1)
    for _ in range(count):
        tilt = rng.choice([0, 0, 0, 90, 180]) + rng.normal() * rng.choice([1, 3, 20])
        share, rival = rng.uniform(0.6, 1), rng.choice([0, tilt + 180, tilt + 4])
        yield belief((share, tilt, rng.uniform(0.2, 3)), (1 - share, rival, rng.uniform(0.5, 5)))


def test_the_reason_never_contradicts_the_confidence():
    for advice in random_beliefs(400):
        reason, tilt, confidence = decide(advice, Rules()).reason, advice["tilt_deg"], advice["confidence"]
        if "level" in reason:
            assert abs(tilt) < 2 and confidence >= 0.5
        if "tilted" in reason:
            assert confidence >= 0.5
        if "too little" in reason or "not sure" in reason:
            assert confidence < LARGE_TURN_CONFIDENCE


def test_min_confidence_only_ever_takes_turns_away():
    for advice, bar in zip(random_beliefs(200), np.linspace(0, 1, 200), strict=True):
        turn = decide(advice, Rules()).turn_deg
        assert decide(advice, Rules(min_confidence=bar)).turn_deg == (turn if advice["confidence"] >= bar else 0)


def test_eager_applies_the_best_guess_unless_there_is_no_clear_up():
    assert decide(belief((1, 0.7, 1.5)), Rules(eager=True)) == Decision(-0.7, "the best guess")
    assert decide(belief((1, 3, 0.4)), Rules(eager=True)) == Decision(-3, "clearly tilted")
    assert decide(belief((1, 0, 1)), Rules(eager=True)) == Decision(0, "already level")
    assert decide(belief((1, 10, 80)), Rules(eager=True)) == Decision(0, "not sure which way is up")
    assert decide(belief((1, 12, 3)), Rules(eager=True, max_angle=10)).turn_deg == 0


@pytest.mark.parametrize(("shown", "word"), [("is_layout", "screenshot"), ("is_panorama", "360° panorama")])
def test_layouts_and_panoramas_are_levelled_only_on_request(shown, word):
    advice = belief((1, 7, 0.4), **{shown: True})
    assert decide(advice, Rules()).turn_deg == 0 and word in decide(advice, Rules()).reason
    assert decide(advice, Rules(eager=True)).turn_deg == -7
