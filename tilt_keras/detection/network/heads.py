"""The double head (Wu et al., 2020; the paper's section 3.2), from a region's features to its class and box."""

from functools import partial

import keras

from tilt_keras.detection.network.architecture import Architecture
from tilt_keras.detection.network.roi_align import BINS
from tilt_keras.models.conv_norm import ConvNorm
from tilt_keras.models.resnet import EXPANSION, bottleneck

CLASS_LOGITS, BOX_DELTAS = "class_logits", "box_deltas"


def output_layer(units: int, deviation: float, name: str) -> keras.Layer:
    initializer = keras.initializers.RandomNormal(stddev=deviation)
    return keras.layers.Dense(units, kernel_initializer=initializer, name=name, dtype="float32")


def build_classifier(architecture: Architecture, classes: int) -> keras.Model:
    """To `logits`, with the background last. As a single head, to four `deltas` per class too."""
    x = features = keras.Input((BINS * BINS * architecture.width,))
    for number in (1, 2):
        x = keras.layers.Dense(architecture.dense_units, "relu", name=f"dense{number}")(x)
    outputs = {"logits": output_layer(classes + 1, 0.01, CLASS_LOGITS)(x)}
    if not architecture.double_head:
        outputs["deltas"] = output_layer(4 * classes, 0.001, BOX_DELTAS)(x)
    return keras.Model(features, outputs, name="classifier")


def build_regressor(architecture: Architecture, classes: int) -> keras.Model:
    """To four deltas per class."""
    narrow, wide, conv = architecture.width, architecture.regression_width, partial(ConvNorm, folded=True)
    features = keras.Input((BINS, BINS, narrow))
    x = conv(wide, name="widen_conv2")(conv(narrow, 3, activation="relu", name="widen_conv1")(features))
    x = keras.layers.Add(name="widen_add")([x, conv(wide, name="widen_shortcut")(features)])
    x = keras.layers.ReLU(name="widen_relu")(x)
    for number in range(architecture.bottlenecks):
        x = bottleneck(x, f"bottleneck{number}", wide // EXPANSION, 1, conv)
    x = keras.layers.GlobalAveragePooling2D(name="pool")(x)
    regressor = keras.Model(features, output_layer(4 * classes, 0.001, BOX_DELTAS)(x), name="regressor")
    for number in range(architecture.bottlenecks):
        # No live norm holds the sum's size in check, so each block starts close to the identity.
        gamma = regressor.get_layer(f"bottleneck{number}_conv3").gamma
        gamma.assign(0.2 * gamma)
    return regressor
