"""Steadies the tilts of a video's frames. exports/android has the same filter as TiltSmoother.kt."""

import math

from tilt_keras import angles
from tilt_keras.core.errors import UsageError

# At rest, sure frames pull the answer at this rate. It doubles at that speed, and grows with the speed's square.
RATE_PER_S, BRISK_DEG_PER_S = 2.0, 3.0
# The speed is a mean over about this long, in which jitter cancels and a real turn does not.
SPEED_S = 0.4
# A frame this far off is a misreading, until the next ones have agreed with it for that long, times their confidence.
JUMP_DEG, JUMP_S = 20.0, 0.15


class TiltSmoother:
    """Follows a turning camera closely, and holds still with one that does not. Make a new one for each video.

    It follows the 1€ filter of Casiez, Roussel and Vogel (2012), but on a circle and weighted by confidence.
    """

    def __init__(self) -> None:
        self._time_s: float | None = None
        self._shown_deg = self._last_deg = self._speed = self._agreed_s = 0.0

    def update(self, tilt_deg: float, confidence: float, time_s: float) -> float:
        """The tilt to show for a frame. `time_s` is when it was taken, in seconds since any fixed moment."""
        elapsed_s = 0.0 if self._time_s is None else time_s - self._time_s
        if not (math.isfinite(tilt_deg + time_s) and 0 <= confidence <= 1 and elapsed_s >= 0):
            raise UsageError("A frame needs a tilt, a confidence from 0 to 1, and a time no earlier than the last.")
        if self._time_s is None:
            self._shown_deg = tilt_deg
        step, gap = angles.wrap([tilt_deg - self._last_deg, tilt_deg - self._shown_deg]).tolist()
        if abs(step) > JUMP_DEG:
            self._agreed_s = 0.0
        elif elapsed_s > 0:
            self._agreed_s += elapsed_s * confidence
            self._speed += (step / elapsed_s - self._speed) * (1 - math.exp(-elapsed_s / SPEED_S))
        if abs(gap) <= JUMP_DEG:
            rate = confidence * RATE_PER_S * (1 + (self._speed / BRISK_DEG_PER_S) ** 2)
            share = 1 - math.exp(-elapsed_s * rate)
        else:
            share = float(self._agreed_s >= JUMP_S)
        self._time_s, self._last_deg = time_s, tilt_deg
        self._shown_deg = float(angles.wrap(self._shown_deg + share * gap))
        return self._shown_deg
