"""SA-MobileNet and its baselines, from pixels to one logit per degree."""

import keras
from keras import ops

from tilt_keras.models.angle_head import AngleHead
from tilt_keras.models.architecture import Architecture
from tilt_keras.models.coordinates import pixel_centres
from tilt_keras.models.imagenet import PIXEL_DEVIATION, PIXEL_MEAN
from tilt_keras.models.int8 import Int8Range, Shape, Tensor
from tilt_keras.models.mobilenet import LAST_STRIDE, mobilenet_v3_large
from tilt_keras.models.resnet import resnet50

BACKBONES = {"mobilenet_v3_large": mobilenet_v3_large, "resnet50": resnet50}


@keras.saving.register_keras_serializable("tilt_keras")
class DiscInput(keras.layers.Layer):
    """Normalises RGB pixels of 0 to 255 and zeroes all but the centre disc, whose outline is the same at any angle."""

    def call(self, pixels: Tensor) -> Tensor:
        _, height, width, _ = ops.shape(pixels)
        radius = ops.norm(pixel_centres(height, width), axis=-1, keepdims=True)
        # The rim fades over one pixel, and ends half a pixel inside the square.
        disc = ops.clip((1 - radius) * ops.cast(width, "float32") / 2 - 0.5, 0, 1)
        # The disc stays a factor of its own, with one channel: exported files store it.
        normalised = pixels * (1 / PIXEL_DEVIATION) - PIXEL_MEAN / PIXEL_DEVIATION
        return normalised * disc[None]

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape


def build_tilt_network(architecture: Architecture, size: int | None = None, batch: int | None = None) -> keras.Model:
    """A network with random weights from square RGB pictures of 0 to 255 to [batch, 360] logits.

    The weights do not depend on `size`, which may be left open.
    """
    pixels = keras.Input((size, size, 3), batch_size=batch, name="pixels")
    x = Int8Range(name="input")(DiscInput(name="disc", dtype="float32")(pixels))
    x = BACKBONES[architecture.backbone](x, architecture)[LAST_STRIDE]
    head = AngleHead(
        architecture.head_units, architecture.harmonics, architecture.regression, name="head", dtype="float32"
    )
    return keras.Model(pixels, head(x), name="sa_mobilenet")
