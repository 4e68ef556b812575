"""A preset's optimiser, and its learning rate at each step."""

import keras

from tilt_keras.training.muon import ADAM_SHARES, HELD_ALPHA_ADAM_SHARES, HELD_ALPHA_MATRICES, Muon
from tilt_keras.training.presets import Preset

WARM_UP_STEPS = 100
WARM_UP_SHARE = 0.1
KERNEL_DECAY = 0.01
GRADIENT_NORM = 5.0

PAPER_MOMENTUM = 0.9
PAPER_DECAY = 0.95
PAPER_DECAY_STEPS = 40_000


def make_optimizer(preset: Preset) -> keras.Optimizer:
    if preset.optimizer == "rmsprop":
        return keras.optimizers.RMSprop(preset.learning_rate, momentum=PAPER_MOMENTUM)
    if preset.optimizer == "adadelta":
        return keras.optimizers.Adadelta(preset.learning_rate)
    shares, matrices = (HELD_ALPHA_ADAM_SHARES, HELD_ALPHA_MATRICES) if preset.holds_alpha else (ADAM_SHARES, ())
    return Muon(preset.learning_rate, KERNEL_DECAY, shares, matrices, global_clipnorm=GRADIENT_NORM)


def learning_rate(preset: Preset, step: int, share_done: float) -> float:
    if preset.schedule == "constant":
        return preset.learning_rate
    if preset.schedule == "exponential":
        return preset.learning_rate * PAPER_DECAY ** (step / PAPER_DECAY_STEPS)
    warmth = min(1, max((step + 1) / WARM_UP_STEPS, share_done / WARM_UP_SHARE))
    return preset.learning_rate * warmth * (1 - share_done)
