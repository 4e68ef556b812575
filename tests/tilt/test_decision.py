import numpy as np
import pytest

from tilt_keras import Estimate, angles
from tilt_keras.tilt.decision import Rules, decide


def belief(*peaks):
    """From (share, tilt, deviation) triples."""
    bells = (share * angles.from_logits(-0.5 * (angles.offsets_from(t, 3600) / s) ** 2) for share, t, s in peaks)
    return Estimate.of(sum(bells))


@pytest.mark.parametrize(
    ("peaks", "turn", "reason"),
    [
        ([(1, 3, 0.4)], -3, "clearly tilted"),
        ([(0.85, 4, 0.4), (0.15, 183, 0.4)], -4, "clearly tilted"),
        ([(1, -31, 0.8)], 31, "clearly tilted"),
        ([(1, 0.3, 0.2)], 0, "already level"),
        ([(1, 1, 1.5)], 0, "may well be level"),
        ([(1, 9, 5)], 0, "too little evidence of a tilt"),
        ([(1, 90.2, 0.4)], -90, "on its side"),
        ([(1, -94, 6)], 90, "on its side"),
        ([(1, 176, 0.4)], -176, "upside down and tilted"),
        ([(0.7, 180, 0.4), (0.3, 0, 0.4)], 0, "not sure which way is up"),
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
    assert decide(belief((1, 9, 3)), Rules(min_confidence=0.2)).turn_deg == pytest.approx(-9, abs=0.1)


def test_a_turn_never_adds_tilt_and_mirrors_with_the_photo():
    rng = np.random.default_rng(0)
    for tilt, deviation in zip(rng.uniform(-180, 180, 60).round(1), rng.uniform(0.2, 4, 60), strict=True):
        turn = decide(belief((1, tilt, deviation)), Rules()).turn_deg
        assert angles.angle_error(tilt + turn, 0) <= abs(tilt) + 0.01
        assert angles.angle_error(decide(belief((1, -tilt, deviation)), Rules()).turn_deg, -turn) < 0.05
