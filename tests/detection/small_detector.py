"""Shrinks the compact detector, so that whole commands run in seconds. All kinds of layer remain."""

from dataclasses import replace

from tests import small_networks
from tilt_keras.detection import presets, task
from tilt_keras.models import backbones, balancing
from tilt_keras.models.backbones import Block

BLOCKS = (
    Block("block2_0", kernel_size=3, expanded=16, filters=16, activation="relu", stride=2),
    Block("block2_1", kernel_size=3, expanded=32, filters=16, activation="relu", stride=2),
    Block("block3_0", kernel_size=3, expanded=16, filters=16, activation="relu", stride=2),
)
COMPACT = presets.PRESETS["compact"]
ARCHITECTURE = replace(
    COMPACT.architecture, strides=(8, 16), width=16, proposals=32, dense_units=32, regression_width=32, bottlenecks=1
)
PRESET = replace(
    COMPACT,
    architecture=ARCHITECTURE,
    long_side=224,
    short_side=128,
    window=96,
    regions=replace(COMPACT.regions, count=16, positives=6),
    batch_size=4,
    learning_rate=0.01,
)


def shrink(patch):
    """`patch` is pytest's monkeypatch."""
    small_networks.shrink(patch.setattr)
    patch.setattr(backbones, "BLOCKS", dict.fromkeys(backbones.BLOCKS, BLOCKS))
    patch.setattr(balancing, "BLOCKS", backbones.BLOCKS)
    patch.setattr(task, "SHORT_RUN_VALIDATION_IMAGES", 12)
    patch.setitem(presets.PRESETS, "compact", PRESET)
