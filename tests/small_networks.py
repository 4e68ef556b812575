"""Shrinks every backbone to a few blocks, so that whole commands run in seconds. All kinds of layer remain."""

from tilt_keras.models import backbones, balancing
from tilt_keras.models.backbones import Block
from tilt_keras.tilt import task as tilt_task

BLOCKS = (
    Block("block0_0", kernel_size=3, expanded=16, filters=16, activation="relu"),
    Block("block2_0", kernel_size=3, expanded=16, filters=8, activation="relu", stride=4),
    Block("block3_0", 3, expanded=16, filters=8, activation="hard_swish", stride=4, se_units=8, attention=True),
)


def shrink(patch):
    """`patch` is `setattr`, or pytest's."""
    patch(backbones, "BLOCKS", dict.fromkeys(backbones.BLOCKS, BLOCKS))
    patch(balancing, "BLOCKS", backbones.BLOCKS)
    patch(backbones, "TOP_EXPANSION", 4)
    patch(backbones, "STAGES", (backbones.Stage("stage1", blocks=2, width=8, stride=8),))
    patch(balancing, "STATISTICS_BATCHES", 4)
    patch(balancing, "BALANCING_BATCHES", 1)
    patch(tilt_task, "CALIBRATION_BATCHES", 1)
    patch(tilt_task, "SHORT_RUN_VALIDATION_SAMPLES", 16)
