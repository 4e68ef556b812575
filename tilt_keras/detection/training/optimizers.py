"""A preset's optimiser, and its learning rate at each step."""

import keras

from tilt_keras.detection.training.presets import Preset
from tilt_keras.training.muon import ADAM_SHARES, Muon
from tilt_keras.training.optimizers import GRADIENT_NORM, KERNEL_DECAY

MOMENTUM = 0.9
# The paper's 0.0001 is added to the gradient, where momentum multiplies it. Keras applies the decay directly.
WEIGHT_DECAY = 0.0001 / (1 - MOMENTUM)
SGD_GRADIENT_NORM = 35.0
WARM_UP_STEPS = {"sgd": 500, "muon": 60}
WARM_UP_SHARE = 0.1
DROPS = (8 / 12, 11 / 12)
# Adam moves all of a layer's thousands of inputs at once, so the widest layers take the smallest steps.
WIDE_LAYER_SHARES = {"memory_keys": 0.02, "dense1/kernel": 0.1}


def make_optimizer(recipe: Preset) -> keras.Optimizer:
    if recipe.optimizer == "muon":
        shares = WIDE_LAYER_SHARES | ADAM_SHARES
        return Muon(recipe.learning_rate, KERNEL_DECAY, shares, global_clipnorm=GRADIENT_NORM)
    return keras.optimizers.SGD(
        recipe.learning_rate, MOMENTUM, weight_decay=WEIGHT_DECAY, global_clipnorm=SGD_GRADIENT_NORM
    )


def learning_rate(recipe: Preset, step: int, share_done: float) -> float:
    warmth = min(1, max((step + 1) / WARM_UP_STEPS[recipe.optimizer], share_done / WARM_UP_SHARE))
    decay = 1 - share_done if recipe.optimizer == "muon" else 0.1 ** sum(share_done >= drop for drop in DROPS)
    return recipe.learning_rate * warmth * decay
