"""Whether to turn a photo. Most photos are level already, so a turn has to be likely to improve it.

`advise` is the last part of `tilt_photo.tflite`, and runs in NumPy after a single pass. So it has no branches.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np

from tilt_keras import angles
from tilt_keras.core.errors import UsageError

SMALLEST_TURN_DEG = 0.5
MIN_CONFIDENCE = 0.5
# A wrong turn does more harm the larger it is, and photographers tilt on purpose. So the confidence that a turn needs
# rises to this by that size.
LARGE_TURN_CONFIDENCE, LARGE_TURN_DEG = 0.85, 6.0

# A photo is this many times likelier to be level, give or take that much, than to have any one slight tilt.
LEVEL_ODDS, LEVEL_DEG = 2.0, 0.4
# A turn gains the degrees of tilt that it removes. One that it adds counts this many times, and the crop costs this
# share of the turn.
HARM, CROP_COST = 4.0, 0.1
SMALLEST_GAIN_DEG = 0.2

# How much of the probability must lie within 20° of the answer for a quarter turn, a half turn and an eager one.
# The network takes more upright photos, such as of someone lying down, for sideways than for upside down.
QUARTER_CERTAINTY, HALF_TURN_CERTAINTY, EAGER_CERTAINTY = 0.8, 0.6, 0.5
QUARTER_RADIUS_DEG = 20.0
SMALLEST_EAGER_TURN_DEG = 0.1


class Reason(IntEnum):
    """The file's `reason` outputs. The numbers are part of its contract."""

    CLEARLY_TILTED = 0
    ON_ITS_SIDE = 1
    ON_ITS_SIDE_AND_TILTED = 2
    UPSIDE_DOWN = 3
    UPSIDE_DOWN_AND_TILTED = 4
    ALREADY_LEVEL = 5
    MAY_WELL_BE_LEVEL = 6
    TOO_LITTLE_EVIDENCE_OF_A_TILT = 7
    NOT_SURE_WHICH_WAY_IS_UP = 8
    A_SCREENSHOT_OR_OTHER_LAYOUT = 9
    A_360_DEGREE_PANORAMA = 10
    THE_BEST_GUESS = 11

    def __str__(self) -> str:
        return self.name.lower().replace("_", " ").replace(" degree", "°")


@dataclass(frozen=True)
class Rules:
    """
    Attributes:
        max_angle: No turn is larger. A photo that needs more is left alone.
        min_confidence: No turn is made with less.
        quarter_turns_only: Set photos upright, and never level them.
        eager: Apply the best guess, unless the photo has no clear up.
    """

    max_angle: float = 180.0
    min_confidence: float | None = None
    quarter_turns_only: bool = False
    eager: bool = False

    def __post_init__(self) -> None:
        if not (0 <= self.max_angle <= 180 and 0 <= (self.min_confidence or 0) <= 1):
            raise UsageError("max_angle must be from 0 to 180, and min_confidence from 0 to 1.")


@dataclass(frozen=True)
class Decision:
    """`turn_deg` is counter-clockwise, and 0 for a photo that is left alone. `reason` is for people."""

    turn_deg: float
    reason: str


def advise(distribution: np.ndarray, is_layout: Any = False, is_panorama: Any = False, xp: Any = np) -> dict[str, Any]:
    """The file's outputs, for one distribution."""
    tilt, confidence = angles.decode(distribution, xp)
    tilt, confidence = angles.wrap(xp.round(100 * tilt) / 100, xp), xp.round(1000 * confidence) / 1000
    quarter = angles.nearest_quarter(tilt, xp)
    rest = angles.wrap(tilt - quarter, xp)
    size = xp.abs(rest)

    needed = MIN_CONFIDENCE + (LARGE_TURN_CONFIDENCE - MIN_CONFIDENCE) * xp.minimum(size / LARGE_TURN_DEG, 1.0)
    # The confidence says "within 2°". Where that leaves level out, a sure answer is never called level.
    may_be_level = size < angles.CONFIDENCE_RADIUS_DEG
    pays = (_gain(distribution, quarter, rest, xp) > SMALLEST_GAIN_DEG) | (
        ~may_be_level & (confidence >= LARGE_TURN_CONFIDENCE)
    )
    is_unclear = (confidence < needed) | (~may_be_level & ~pays)
    levels = pays & ~is_unclear & (size >= SMALLEST_TURN_DEG) & xp.logical_not(is_layout)

    def is_up(angle_deg: Any, certainty: Any) -> Any:
        return angles.mass_within(distribution, angle_deg, QUARTER_RADIUS_DEG, xp) >= certainty

    def undo(angle_deg: Any, condition: Any) -> Any:
        return xp.where(condition, angles.wrap(-angle_deg, xp), 0.0)

    def first_that_holds(*cases: tuple[Any, Any], otherwise: Any) -> Any:
        for condition, value in reversed(cases):
            otherwise = xp.where(condition, value * 1.0, otherwise * 1.0)
        return otherwise

    # Halfway between two quarters, what matters is that the answer itself is sure.
    undone, certainty = (
        xp.where(levels, tilt, quarter),
        xp.where(quarter == 180, HALF_TURN_CERTAINTY, QUARTER_CERTAINTY),
    )
    lies, is_sure = quarter != 0, is_up(undone, certainty)
    turn = undo(undone, (is_sure | ~lies) & xp.logical_not(is_panorama))
    lying = first_that_holds((quarter == 180, Reason.UPSIDE_DOWN), otherwise=Reason.ON_ITS_SIDE)
    reason = first_that_holds(
        (xp.logical_and(is_panorama, (size >= SMALLEST_TURN_DEG) | lies), Reason.A_360_DEGREE_PANORAMA),
        (lies & ~is_sure, Reason.NOT_SURE_WHICH_WAY_IS_UP),
        (lies, xp.where(levels, lying + 1, lying)),
        (levels, Reason.CLEARLY_TILTED),
        (xp.logical_and(is_layout, size >= SMALLEST_TURN_DEG), Reason.A_SCREENSHOT_OR_OTHER_LAYOUT),
        (is_unclear, Reason.TOO_LITTLE_EVIDENCE_OF_A_TILT),
        (size < SMALLEST_TURN_DEG, Reason.ALREADY_LEVEL),
        otherwise=Reason.MAY_WELL_BE_LEVEL,
    )
    has_up = is_up(tilt, EAGER_CERTAINTY) | (turn != 0)
    eager_turn = undo(xp.where(size >= SMALLEST_EAGER_TURN_DEG, tilt, quarter), has_up)
    eager_reason = first_that_holds(
        (~has_up, Reason.NOT_SURE_WHICH_WAY_IS_UP),
        (eager_turn == 0, Reason.ALREADY_LEVEL),
        (eager_turn == turn, reason),
        otherwise=Reason.THE_BEST_GUESS,
    )
    return {
        "tilt_deg": tilt,
        "confidence": confidence,
        "turn_deg": turn,
        "reason": reason,
        "eager_turn_deg": eager_turn,
        "eager_reason": eager_reason,
        "quarter_turn_deg": undo(quarter, is_up(quarter, certainty)),
    }


def decide(advice: Mapping[str, float], rules: Rules) -> Decision:
    """The turn that the user's rules pick from `advise`'s outputs."""
    if advice["confidence"] < (rules.min_confidence or 0):
        return Decision(0.0, f"confidence is below {rules.min_confidence:g}")
    mode = "eager_" * rules.eager
    turn, reason = advice[f"{mode}turn_deg"], Reason(round(advice[f"{mode}reason"]))
    if rules.quarter_turns_only:
        if not angles.nearest_quarter(advice["tilt_deg"]):
            return Decision(0.0, "needs no quarter turn")
        turn = float(angles.nearest_quarter(turn)) if rules.eager else advice["quarter_turn_deg"]
        reason = {0: Reason.NOT_SURE_WHICH_WAY_IS_UP, 180: Reason.UPSIDE_DOWN}.get(round(turn), Reason.ON_ITS_SIDE)
    if abs(turn) > rules.max_angle:
        return Decision(0.0, f"needs {abs(turn):.1f}°, more than the {rules.max_angle:g}° allowed")
    return Decision(turn, str(reason))


def _gain(distribution: np.ndarray, quarter: Any, rest: Any, xp: Any) -> Any:
    """What levelling is worth on average, in degrees. Whether the photo is also upside down is no part of that."""
    tilts = angles.wrap(2 * angles.offsets_from(quarter, distribution.shape[-1], xp), xp) / 2
    belief = distribution * (1 + LEVEL_ODDS * xp.exp(-0.5 * xp.square(tilts / LEVEL_DEG)))
    removed = xp.abs(tilts) - xp.abs(tilts - rest)
    return xp.sum(belief * xp.minimum(removed, HARM * removed)) / xp.sum(belief) - CROP_COST * xp.abs(rest)
