"""From pixels to a feature pyramid (Lin et al., 2017), on one of the project's backbones."""

from dataclasses import replace

import keras

from tilt_keras.detection.network.architecture import Architecture
from tilt_keras.models.backbones import BACKBONES, BackboneOptions
from tilt_keras.models.conv_norm import ConvNorm
from tilt_keras.models.imagenet import PIXEL_DEVIATION, PIXEL_MEAN

# All norms are frozen, so that an image's result never depends on its batch.
PLAIN = BackboneOptions(folded_norm=True)
OPTIONS = {
    "resnet50": PLAIN,
    "mobilenet_v3_large": replace(PLAIN, stem_activation="relu", bounded=True, symmetric_padding=False),
}


def build_backbone(architecture: Architecture, live: bool = False) -> keras.Model:
    """RGB pixels of 0 to 255 to a map for each of the pyramid's strides. See `settle_norms` for a `live` one."""
    options = OPTIONS[architecture.backbone]
    pixels = keras.Input((None, None, 3), name="pixels")
    x = keras.layers.Rescaling(1 / PIXEL_DEVIATION, -PIXEL_MEAN / PIXEL_DEVIATION, name="normalise")(pixels)
    maps = BACKBONES[architecture.backbone](x, replace(options, folded_norm=False, bounded=False) if live else options)
    return keras.Model(pixels, [maps[stride] for stride in architecture.strides], name="backbone")


def build_pyramid(backbone: keras.Model, architecture: Architecture) -> keras.Model:
    """Pixels, with sides that are multiples of 32, to maps of equal width, the finest first."""
    merged = None
    outputs: list[keras.KerasTensor] = []
    for stride, x in reversed(list(zip(architecture.strides, backbone.outputs, strict=True))):
        x = ConvNorm(architecture.width, folded=True, name=f"lateral{stride}")(x)
        if merged is not None:
            above = keras.layers.UpSampling2D(name=f"upsample{stride}")(merged)
            x = keras.layers.Add(name=f"merge{stride}")([x, above])
        merged = x
        outputs.insert(0, ConvNorm(architecture.width, 3, folded=True, name=f"pyramid{stride}")(x))
    return keras.Model(backbone.input, outputs, name="pyramid")
