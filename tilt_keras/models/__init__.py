"""Networks and their layers, written in `keras.ops`. Importing this package lets Keras load saved models."""

from tilt_keras.models.attention import SpatialSelfAttention
from tilt_keras.models.conv_norm import ConvNorm
from tilt_keras.models.gates import SqueezeExcite
from tilt_keras.models.tilt_network import AngleHead, Architecture, DiscInput, build_tilt_network
from tilt_keras.models.weights import TiltWeights

__all__ = [
    "AngleHead",
    "Architecture",
    "ConvNorm",
    "DiscInput",
    "SpatialSelfAttention",
    "SqueezeExcite",
    "TiltWeights",
    "build_tilt_network",
]
