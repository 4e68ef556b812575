"""The whole detector, as in the paper's Figure 1, and its weights."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from tilt_keras.detection.detector import SIDE_STEP, Canvas, Outputs
from tilt_keras.detection.network import boxes
from tilt_keras.detection.network.architecture import Architecture, Branch
from tilt_keras.detection.network.heads import PositionalEncoding, RoIAttention, build_classifier, build_regressor
from tilt_keras.detection.network.proposals import Level, build_rpn, propose, score_anchors
from tilt_keras.detection.network.roi_align import BINS, levels_of, roi_align
from tilt_keras.models.backbones import BACKBONES, BackboneOptions
from tilt_keras.models.conv_norm import ConvNorm
from tilt_keras.models.imagenet import PIXEL_DEVIATION, PIXEL_MEAN
from tilt_keras.models.int8 import Tensor
from tilt_keras.models.weights import Weights, assign_arrays

REGRESSION_SCALE = 1.3
DEVIATIONS = (0.1, 0.1, 0.2, 0.2)
MIN_SCORE, NMS_IOU, MOST_DETECTIONS = 0.05, 0.5, 100

# All norms are frozen, so that an image's result never depends on its batch.
PLAIN = BackboneOptions(folded_norm=True)
BACKBONE_OPTIONS = {
    "resnet50": PLAIN,
    "mobilenet_v3_large": replace(PLAIN, stem_activation="relu", bounded=True, symmetric_padding=False),
}


class RoIAttn(keras.Model):
    """Takes RGB pixels of 0 to 255 in any fixed shape whose sides are multiples of 32."""

    def __init__(self, architecture: Architecture, classes: int) -> None:
        super().__init__(name="roiattn", autocast=False)
        self.architecture, self.classes = architecture, classes
        self.backbone = build_backbone(architecture)
        self.pyramid = build_pyramid(self.backbone, architecture)
        self.rpn = build_rpn(architecture)
        self.classifier = build_classifier(architecture, classes)
        if architecture.double_head:
            self.regressor = build_regressor(architecture, classes)
        if architecture.positions:
            self.positions = PositionalEncoding(name="positions")
            self.positions.build((None, None, None, architecture.width))
        depth = architecture.depth if architecture.attended else 0
        self.attention = [RoIAttention(architecture.memory_slots, name=f"attention{n}") for n in range(depth)]
        for block in self.attention:
            block.build((None, None, BINS * BINS * architecture.width))
        self.built = True

    def call(self, pixels: Tensor) -> dict[str, Tensor]:
        """Each image's 100 best `boxes`, with their `scores` and `classes`. Padding has a score of 0."""
        batch, height, width, _ = pixels.shape
        maps, _, regions, is_real = self.first_stage(pixels)
        count = regions.shape[1]
        logits, deltas = self.second_stage(maps, regions, is_real, count)
        scores = ops.softmax(logits)[:, :, :-1] * ops.cast(is_real, "float32")[:, :, None]
        found = boxes.clipped(boxes.decode(deltas, regions[:, :, None], DEVIATIONS), width, height)
        found, scores = ops.reshape(found, (batch, -1, 4)), ops.reshape(scores, (batch, -1))
        classes = np.tile(np.arange(self.classes, dtype=np.int32), count)
        kept, is_kept = boxes.suppress(found, scores, classes, MOST_DETECTIONS, NMS_IOU, MIN_SCORE)
        return {
            "boxes": boxes.pick(found, kept),
            "scores": boxes.pick(scores, kept) * ops.cast(is_kept, "float32"),
            "classes": ops.take(classes, kept),
        }

    def first_stage(
        self, pixels: Tensor, training: bool = False
    ) -> tuple[dict[int, Tensor], list[Level], Tensor, Tensor]:
        """The pyramid's maps by stride, the RPN's outputs, its proposals, and which of those are real."""
        _, height, width, _ = pixels.shape
        maps = dict(zip(self.architecture.strides, self.pyramid(pixels, training=training), strict=True))
        levels = score_anchors(self.rpn, maps, self.architecture, training)
        return maps, levels, *propose(levels, width, height, self.architecture)

    def second_stage(
        self, maps: Mapping[int, Tensor], regions: Tensor, is_real: Tensor, regressed: Tensor, training: bool = False
    ) -> tuple[Tensor, Tensor]:
        """Logits, [batch, regions, classes + 1], and the first regions' deltas, [batch, regressed, classes, 4].

        Only regions that hold an object teach the regression branch, so training spares it the rest.
        """
        batch, count, _ = regions.shape
        levels = levels_of(regions, len(maps))
        x = self._features("classification", maps, regions, levels, is_real, training)
        outputs = self.classifier(ops.reshape(x, (batch * count, -1)), training=training)
        logits = ops.reshape(outputs["logits"], (batch, count, -1))
        if not self.architecture.double_head:
            return logits, ops.reshape(outputs["deltas"], (batch, count, self.classes, 4))[:, :regressed]
        if self.architecture.positions:
            maps = {stride: self.positions(x, training=training) for stride, x in maps.items()}
        x = self._features("regression", maps, boxes.scaled(regions, REGRESSION_SCALE), levels, is_real, training)
        x = ops.reshape(x[:, :regressed], (-1, BINS, BINS, self.architecture.width))
        return logits, ops.reshape(self.regressor(x, training=training), (batch, -1, self.classes, 4))

    def _features(
        self,
        branch: Branch,
        maps: Mapping[int, Tensor],
        regions: Tensor,
        levels: Tensor,
        is_real: Tensor,
        training: bool,
    ) -> Tensor:
        x = roi_align(maps, regions, levels, self.architecture.samples_per_bin, training)
        if branch in self.architecture.attended:
            for block in self.attention:
                x = block(x, is_real)
        return x


def build_backbone(architecture: Architecture, live: bool = False) -> keras.Model:
    """RGB pixels of 0 to 255 to a map for each of the pyramid's strides. See `settle_norms` for a `live` one."""
    options = BACKBONE_OPTIONS[architecture.backbone]
    pixels = keras.Input((None, None, 3), name="pixels")
    x = keras.layers.Lambda(_normalised, pixels.shape[1:], name="normalise")(pixels)
    maps = BACKBONES[architecture.backbone](x, replace(options, folded_norm=False, bounded=False) if live else options)
    return keras.Model(pixels, [maps[stride] for stride in architecture.strides], name="backbone")


def _normalised(pixels: Tensor) -> Tensor:
    """In runs of many pixels, because XNNPACK is slow on an axis of only three values."""
    mean, deviation = (np.tile(np.float32(values), SIDE_STEP) for values in (PIXEL_MEAN, PIXEL_DEVIATION))
    return ops.reshape(ops.reshape(pixels, (-1, len(mean))) * (1 / deviation) - mean / deviation, ops.shape(pixels))


def build_pyramid(backbone: keras.Model, architecture: Architecture) -> keras.Model:
    """Pixels, with sides that are multiples of 32, to maps of equal width, the finest first (Lin et al., 2017)."""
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


@dataclass(frozen=True)
class DetectorWeights(Weights):
    FORMAT, SHIPPED = "detector weights", "underwater"

    architecture: Architecture
    class_names: tuple[str, ...]
    canvas: Canvas

    def network(self) -> RoIAttn:
        network = RoIAttn(self.architecture, len(self.class_names))
        assign_arrays(network, self.arrays, "the weights file")
        return network


def compiled(network: RoIAttn) -> Callable[[np.ndarray], Outputs]:
    """The network as a graph, for `Canvas.detect`."""
    return tf.function(lambda pixels: network(pixels), autograph=False)
