"""Whether to turn a photo. Most photos are level already, so a turn has to be likely to improve it."""

from dataclasses import dataclass

import numpy as np

from tilt_keras import angles
from tilt_keras.core.errors import UsageError
from tilt_keras.tilt.estimator import Estimate

SMALLEST_TURN_DEG = 0.5
MIN_CONFIDENCE = 0.5
# The share of the probability that must lie nearer to the measured tilt than to level.
SURE_TO_IMPROVE = 0.92
# A wrong turn does more harm the larger it is, and photographers tilt on purpose. So by this size, the confidence
# must have closed this share of its gap to 1.
LARGE_TURN_DEG = 6.0
LARGE_TURN_DEMAND = 0.3
# The share of the probability within 20° of a quarter or half turn that it takes to make one.
QUARTER_CERTAINTY = 0.8
QUARTER_RADIUS_DEG = 20.0


@dataclass(frozen=True)
class Rules:
    """
    Attributes:
        max_angle: No turn is larger. A photo that needs more is left alone.
        min_confidence: No turn is made with less. A value below `MIN_CONFIDENCE` also lowers the bar for levelling.
        quarter_turns_only: Set photos upright, and never level them.
    """

    max_angle: float = 180.0
    min_confidence: float | None = None
    quarter_turns_only: bool = False

    def __post_init__(self) -> None:
        if not (0 <= self.max_angle <= 180 and 0 <= (self.min_confidence or 0) <= 1):
            raise UsageError("max_angle must be from 0 to 180, and min_confidence from 0 to 1.")


@dataclass(frozen=True)
class Decision:
    """`turn_deg` is counter-clockwise, and 0 for a photo that is left alone. `reason` is for people."""

    turn_deg: float
    reason: str


def decide(estimate: Estimate, rules: Rules) -> Decision:
    tilt = estimate.tilt_deg
    if rules.min_confidence is not None and estimate.confidence < rules.min_confidence:
        return Decision(0.0, f"confidence is below {rules.min_confidence:g}")
    quarter = float(angles.nearest_quarter(tilt))
    objection = _objection_to_levelling(estimate, quarter, rules)
    if quarter == 0:
        decision = Decision(0.0, objection) if objection else Decision(-tilt, "clearly tilted")
    else:
        # Halfway between two quarters, what matters is that the answer itself is sure.
        certainty = angles.mass_within(estimate.distribution, tilt if not objection else quarter, QUARTER_RADIUS_DEG)
        if certainty < QUARTER_CERTAINTY:
            return Decision(0.0, "not sure which way is up")
        lying = "upside down" if quarter == 180 else "on its side"
        turn = float(angles.wrap(-(quarter if objection else tilt)))
        decision = Decision(round(turn, 2), lying if objection else f"{lying} and tilted")
    if abs(decision.turn_deg) > rules.max_angle:
        return Decision(0.0, f"needs {abs(decision.turn_deg):.1f}°, more than the {rules.max_angle:g}° allowed")
    return decision


def _objection_to_levelling(estimate: Estimate, quarter: float, rules: Rules) -> str | None:
    """Why not to remove the tilt that remains after the quarter turn, if there is a reason."""
    rest = float(angles.wrap(estimate.tilt_deg - quarter))
    demand = LARGE_TURN_DEMAND * min(abs(rest) / LARGE_TURN_DEG, 1)
    needed = MIN_CONFIDENCE + (1 - MIN_CONFIDENCE) * demand
    if rules.min_confidence is not None and rules.min_confidence < MIN_CONFIDENCE:
        needed = rules.min_confidence
    if rules.quarter_turns_only:
        return "needs no quarter turn"
    if estimate.confidence < needed:
        return "too little evidence of a tilt"
    if abs(rest) < SMALLEST_TURN_DEG:
        return "already level"
    # The turn helps if the truth lies beyond halfway to the measured tilt. A doubt about which way is up is no part of
    # that question, so the far half of the circle is left out.
    beyond = angles.mass_within(estimate.distribution, quarter + rest / 2 + np.copysign(45, rest), 45)
    improving = beyond / angles.mass_within(estimate.distribution, quarter + rest / 2, 90)
    return "may well be level" if improving < SURE_TO_IMPROVE else None
