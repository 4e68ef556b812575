"""Hard-swish (Howard et al., 2019), with an optional ceiling, in the forms that train and convert fastest."""

import math

from keras import ops

from tilt_keras.models.int8 import Tensor, fused, round_activations

ROOT_6 = math.sqrt(6)


def hard_swish(x: Tensor, ceiling: float | None = None) -> Tensor:
    """x · relu6(x + 3) / 6, in the spelling that the TFLite converter fuses into one op."""
    if ceiling is not None:
        x = ops.minimum(x, ceiling)
    return x * ops.relu6(x + 3) * (1 / 6)


def hard_swish_int8(x_over_root_6: Tensor, highest: Tensor) -> Tensor:
    """Hard-swish as one int8 ADD and one MUL, because XNNPACK does not take an int8 HARD_SWISH.

    With w = x / √6, the function is w · clip(w + 3 / √6, 0, √6). The caller folds 1 / √6 into its kernel, and the
    8-bit ranges do the clipping. Inputs below -3 all give 0, so no levels are spent on them.
    """
    w = round_activations(x_over_root_6, -3 / ROOT_6, ops.maximum(highest, 3.0) / ROOT_6)
    return w * round_activations(w + 3 / ROOT_6, 0.0, ROOT_6)


def rounded_hard_swish(x_over_root_6: Tensor, lowest: Tensor, highest: Tensor) -> Tensor:
    """`hard_swish_int8`, rounded to its output's range."""
    return round_activations(hard_swish_int8(x_over_root_6, highest), lowest, highest)


fused_hard_swish, fused_rounded_hard_swish = fused(hard_swish), fused(rounded_hard_swish)
