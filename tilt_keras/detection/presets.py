"""The recipes that `roiattn train --preset` names."""

from dataclasses import dataclass, replace
from typing import Literal

import keras

from tilt_keras.detection.network.architecture import Architecture
from tilt_keras.training.optimizers import ADAM_SHARES, GRADIENT_NORM, KERNEL_DECAY, Muon, warmth

MOMENTUM = 0.9
# The paper's 0.0001 is added to the gradient, where momentum multiplies it. Keras applies the decay directly.
WEIGHT_DECAY = 0.0001 / (1 - MOMENTUM)
SGD_GRADIENT_NORM = 35.0
WARM_UP_STEPS = {"sgd": 500, "muon": 60}
DROPS = (8 / 12, 11 / 12)
# Adam moves all of a layer's thousands of inputs at once, so the widest layers take the smallest steps.
WIDE_LAYER_SHARES = {"memory_keys": 0.02, "dense1/kernel": 0.1}


@dataclass(frozen=True)
class Sampling:
    """One stage learns from `count` boxes per image, of which at most `positives` hold an object."""

    count: int
    positives: int
    positive_iou: float
    negative_iou: float


@dataclass(frozen=True)
class Preset:
    """The defaults follow the paper's text. Its authors' released configuration has d = 40, depth 2 and other anchors.

    Attributes:
        long_side: With `short_side`, the limits that images are scaled up or down to.
        window: Train on squares of this side, cut at random places, scales and lightings. With None, samples are
            whole images, and mirroring is the only change.
        largest_zoom: Windows are enlarged or shrunk by up to this factor.
        recoloured_share: Of the windows, which get another water's colour and murk.
        box_weight: Of the head's smooth L1 loss, which is quadratic up to `box_beta`.
        optimizer: "sgd" drops its rate tenfold after 8/12 and 11/12 of the run, and "muon" lets it fall linearly.
        epochs: The budget if the command names none. With None, that is a time.
        frozen: Weights whose names start with a match of this pattern keep their first values.
    """

    architecture: Architecture
    long_side: int = 1333
    short_side: int = 800
    window: int | None = None
    largest_zoom: float = 1.8
    recoloured_share: float = 0.5
    anchors: Sampling = Sampling(count=256, positives=128, positive_iou=0.7, negative_iou=0.3)
    regions: Sampling = Sampling(count=512, positives=128, positive_iou=0.5, negative_iou=0.5)
    box_weight: float = 2.0
    box_beta: float = 1.0
    optimizer: Literal["sgd", "muon"] = "sgd"
    learning_rate: float = 0.005
    batch_size: int = 4
    epochs: int | None = 12
    frozen: str | None = r"stem|stage1|stage.*/(gamma|beta)"

    def at_size(self, long_side: int) -> "Preset":
        """The same recipe for larger or smaller images."""
        scale = long_side / self.long_side
        window = self.window and 32 * max(2, round(self.window * scale / 32))
        return replace(self, long_side=long_side, short_side=round(self.short_side * scale), window=window)


PRESETS = {
    "compact": Preset(
        Architecture(
            backbone="mobilenet_v3_large",
            strides=(8, 16, 32),
            width=64,
            anchor_scales=(2.5, 3.5),
            candidates_per_level=256,
            proposals=128,
            samples_per_bin=1,
            dense_units=256,
            regression_width=128,
            bottlenecks=2,
        ),
        long_side=512,
        short_side=320,
        window=256,
        anchors=Sampling(count=128, positives=64, positive_iou=0.6, negative_iou=0.3),
        regions=Sampling(count=40, positives=12, positive_iou=0.5, negative_iou=0.5),
        box_beta=0.1,
        optimizer="muon",
        learning_rate=2e-3,
        batch_size=16,
        epochs=None,
        frozen="stem|block0|block1",
    ),
    "paper": Preset(Architecture()),
    "paper-voc": Preset(Architecture(memory_slots=20, depth=2), long_side=1000, short_side=600),
}


def make_optimizer(recipe: Preset) -> keras.Optimizer:
    if recipe.optimizer == "muon":
        shares = WIDE_LAYER_SHARES | ADAM_SHARES
        return Muon(recipe.learning_rate, KERNEL_DECAY, shares, global_clipnorm=GRADIENT_NORM)
    return keras.optimizers.SGD(
        recipe.learning_rate, MOMENTUM, weight_decay=WEIGHT_DECAY, global_clipnorm=SGD_GRADIENT_NORM
    )


def learning_rate(recipe: Preset, step: int, share_done: float) -> float:
    decay = 1 - share_done if recipe.optimizer == "muon" else 0.1 ** sum(share_done >= drop for drop in DROPS)
    return recipe.learning_rate * warmth(step, share_done, WARM_UP_STEPS[recipe.optimizer]) * decay
