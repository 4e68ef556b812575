"""Which tilts the training samples get."""

from dataclasses import dataclass

import numpy as np

from tilt_keras import angles

NEAR_LEVEL_SIGMA_DEG = 12.0


@dataclass(frozen=True)
class TiltMix:
    """`level_share` of the tilts lie near level, as most users' photos do. The rest lie anywhere around the circle."""

    level_share: float = 0.0

    def draw(self, rng: np.random.Generator) -> float:
        """From 0 to 360."""
        if self.level_share and rng.random() < self.level_share:
            return rng.normal(0, NEAR_LEVEL_SIGMA_DEG) % 360
        return rng.uniform(0, 360)

    def log_odds(self) -> np.ndarray:
        """[360]: how much likelier each degree is than among uniform tilts.

        Training adds this to the logits, so the network need not learn it, and favours no angle afterwards.
        """
        bell = np.exp(-0.5 * np.square(angles.offsets_from(0.0) / NEAR_LEVEL_SIGMA_DEG))
        return np.log(1 - self.level_share + self.level_share * bell / bell.mean()).astype(np.float32)


UNIFORM = TiltMix()
