"""The recipes that `tilt-keras train --preset` names."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

import keras

from tilt_keras.models.backbones import Attention
from tilt_keras.models.tilt_network import Architecture
from tilt_keras.training.optimizers import ADAM_SHARES, GRADIENT_NORM, KERNEL_DECAY, Muon, warmth

FINE_TUNING_RATE = 0.2
FINE_TUNING_LEVEL_SHARE = 1 / 3
SIZE_STEP, SMALLEST_SIZE = 32, 64

WARM_UP_STEPS = 100
# By Adam, the attention's matrices barely move. By Muon they do, but then a free α sinks to 0 to silence their noise.
HELD_ALPHA_ADAM_SHARES = ADAM_SHARES | {"alpha": 0.0, "position_slopes": 6.0}
HELD_ALPHA_MATRICES = ("_attention/",)

PAPER_MOMENTUM = 0.9
PAPER_DECAY = 0.95
PAPER_DECAY_STEPS = 40_000


@dataclass(frozen=True)
class Phase:
    """From the share `start` of the run on, train on inputs of `size` pixels, in simulated int8 or in float."""

    start: float
    size: int
    int8: bool = False


@dataclass(frozen=True)
class Preset:
    """
    Attributes:
        loss: "gaussian" is cross-entropy against a bell of σ = `width_deg` around the true angle. "multi_label" is
            the paper's: one sigmoid per degree, with ones within the interval I = `width_deg` of the true angle.
            "angle" is the paper's for regression.
        schedule: "linear" warms up and falls to 0 at the end of the budget. "exponential" is the paper's.
        frozen: Layers whose names start with one of these keep their first weights.
        level_share: The share of the samples that lie near level. It needs the "gaussian" loss.
        label_error_deg: How far a photo that counts as level may be off, for the "gaussian" loss. Panoramas are exact.
        holds_alpha: α is folded into W_V and held at 1, and Muon moves the attention's matrices.
    """

    architecture: Architecture
    phases: tuple[Phase, ...]
    loss: Literal["gaussian", "multi_label", "angle"]
    width_deg: float
    optimizer: Literal["muon", "rmsprop", "adadelta"]
    learning_rate: float
    schedule: Literal["linear", "exponential", "constant"]
    batch_size: int
    frozen: tuple[str, ...] = ()
    level_share: float = 0.0
    label_error_deg: float = 0.0
    holds_alpha: bool = False

    def at_size(self, size: int) -> "Preset":
        """The same recipe, ending at another input size. Earlier phases keep their proportion to the last."""
        scale = size / self.phases[-1].size
        sizes = (max(SMALLEST_SIZE, SIZE_STEP * round(phase.size * scale / SIZE_STEP)) for phase in self.phases)
        return self._with_sizes(sizes)

    def for_fine_tuning(self, known_size: int, size: int) -> "Preset":
        """For weights that know tilt at `known_size` already: no smaller input, gentler steps, more level samples.

        The first layers stay frozen, and each sample is of another photo. In short trials, neither freeing them nor
        pairs of turns of one disc, with a loss for disagreeing, did better.
        """
        sizes = (size if phase.size == self.phases[-1].size else min(known_size, size) for phase in self.phases)
        return replace(
            self._with_sizes(sizes),
            learning_rate=self.learning_rate * FINE_TUNING_RATE,
            level_share=FINE_TUNING_LEVEL_SHARE if self.loss == "gaussian" else 0.0,
            holds_alpha=self.optimizer == "muon",
        )

    def _with_sizes(self, sizes: Iterable[int]) -> "Preset":
        phases: list[Phase] = []
        for phase, size in zip(self.phases, sizes, strict=True):
            if not phases or (phases[-1].size, phases[-1].int8) != (size, phase.int8):
                phases.append(replace(phase, size=size))
        return replace(self, phases=tuple(phases))


# On CPUs, passes over large maps take the time. A folded norm costs nothing per pixel, and the frozen layers have the
# largest maps.
_DEFAULT = Preset(
    Architecture(
        attention=Attention(reduction_ratio=4, pooled=True, positions=True, scaled=True, faint_start=True),
        harmonics=90,
        stem_activation="relu",
        folded_norm=True,
        bounded=True,
        symmetric_padding=False,
        shortcut_gain=True,
    ),
    phases=(Phase(0.0, 128), Phase(0.6, 160), Phase(0.92, 160, int8=True)),
    loss="gaussian",
    width_deg=0.7,
    optimizer="muon",
    learning_rate=1.5e-3,
    schedule="linear",
    batch_size=64,
    frozen=("stem", "block0", "block1_0"),
    label_error_deg=1.0,
)
_MINI = replace(
    _DEFAULT,
    architecture=replace(_DEFAULT.architecture, backbone="mobilenet_v3_small", shortcut_gain=False),
    phases=(Phase(0.0, 128), Phase(0.6, 160), Phase(0.85, 160, int8=True)),
    learning_rate=2.5e-3,
    batch_size=128,
    frozen=("stem",),
)
_PAPER = Preset(
    Architecture(),
    phases=(Phase(0.0, 224),),
    loss="multi_label",
    width_deg=2.0,
    optimizer="rmsprop",
    learning_rate=1e-3,
    schedule="exponential",
    batch_size=16,
)
_MOBILENET = replace(_PAPER, architecture=Architecture(attention=None, head_units=1280))


def _without_attention(preset: Preset) -> Preset:
    return replace(preset, architecture=replace(preset.architecture, attention=None))


def _regression(preset: Preset) -> Preset:
    # Rounding moves the one output directly, so these fail the gate in int8.
    # 1 is AdaDelta's own rate. Keras's default is a thousandth of it.
    architecture = replace(preset.architecture, regression=True)
    return replace(
        preset, architecture=architecture, loss="angle", optimizer="adadelta", learning_rate=1.0, schedule="constant"
    )


PRESETS = {
    "default": _DEFAULT,
    "default-no-attention": _without_attention(_DEFAULT),
    "mini": _MINI,
    "mini-no-attention": _without_attention(_MINI),
    "paper": _PAPER,
    "paper-regression": _regression(_PAPER),
    "mobilenet": _MOBILENET,
    "mobilenet-regression": _regression(_MOBILENET),
    "resnet50": replace(_PAPER, architecture=Architecture(attention=None, head_units=0, backbone="resnet50")),
}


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
    return preset.learning_rate * warmth(step, share_done, WARM_UP_STEPS) * (1 - share_done)
