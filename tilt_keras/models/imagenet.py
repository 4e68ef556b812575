"""timm's ImageNet weights for MobileNetV3 and ResNet-50, renamed and transposed for our layers."""

import re
from dataclasses import dataclass
from pathlib import Path

import huggingface_hub
import numpy as np
import safetensors.numpy

from tilt_keras.core.errors import TiltError
from tilt_keras.models.backbones import Backbone

PIXEL_MEAN = np.array([0.485, 0.456, 0.406], np.float32) * 255
PIXEL_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32) * 255

# timm's name for a convolution and its norm, to ours. The first block has no expansion, so it numbers them otherwise.
_MOBILENET_LAYERS = (
    (r"conv_stem|bn1", "stem"),
    (r"blocks\.0\.0\.(conv_dw|bn1)", "block0_0_depthwise"),
    (r"blocks\.0\.0\.(conv_pw|bn2)", "block0_0_project"),
    (r"blocks\.(\d)\.(\d)\.(conv_pw|bn1)", r"block\1_\2_expand"),
    (r"blocks\.(\d)\.(\d)\.(conv_dw|bn2)", r"block\1_\2_depthwise"),
    (r"blocks\.(\d)\.(\d)\.(conv_pwl|bn3)", r"block\1_\2_project"),
)
_RESNET_LAYERS = (
    (r"conv1|bn1", "stem"),
    (r"layer(\d)\.(\d)\.(?:conv|bn)(\d)", r"stage\1_\2_conv\3"),
    (r"layer(\d)\.(\d)\.downsample\.\d", r"stage\1_\2_shortcut"),
)
_DENSE_LAYERS = (
    (r"blocks\.(\d)\.(\d)\.se\.conv_(reduce|expand)", r"block\1_\2_se/\3"),
    (r"conv_head", "head/hidden"),
    (r"classifier|fc", "classifier/output"),
)
_NORM_WEIGHTS = {"weight": "gamma", "bias": "beta", "running_mean": "mean", "running_var": "variance"}


@dataclass(frozen=True)
class Source:
    """`marks` are arrays that only this network's files have."""

    title: str
    repository: str
    revision: str
    layers: tuple[tuple[str, str], ...]
    marks: tuple[str, ...]


SOURCES: dict[Backbone, Source] = {
    "mobilenet_v3_large": Source(
        "MobileNetV3-Large",
        "timm/mobilenetv3_large_100.ra_in1k",
        "96f46a1c52932f27492dff66c72378eb99b443a7",
        ((r"blocks\.6\.0\.(conv|bn1)", "top"), *_MOBILENET_LAYERS),
        ("blocks.6.0.conv.weight", "conv_head.weight", "classifier.weight"),
    ),
    "mobilenet_v3_small": Source(
        "MobileNetV3-Small",
        "timm/mobilenetv3_small_100.lamb_in1k",
        "76b303ec28c466e9df37f4745dfb7aef20ab87ae",
        ((r"blocks\.5\.0\.(conv|bn1)", "top"), *_MOBILENET_LAYERS),
        ("blocks.5.0.conv.weight", "conv_head.weight", "classifier.weight"),
    ),
    "resnet50": Source(
        "ResNet-50",
        "timm/resnet50.a1_in1k",
        "767268603ca0cb0bfe326fa87277f19c419566ef",
        _RESNET_LAYERS,
        ("layer3.5.conv3.weight", "fc.weight"),
    ),
}


def download(backbone: Backbone) -> Path:
    """The weights file, from the Hugging Face hub or its local cache."""
    repository, revision = SOURCES[backbone].repository, SOURCES[backbone].revision
    try:
        return Path(huggingface_hub.hf_hub_download(repository, "model.safetensors", revision=revision))
    except (OSError, RuntimeError) as error:
        raise TiltError(
            f"Could not download the ImageNet weights ({error}). Save model.safetensors from "
            f"https://huggingface.co/{repository} and name it with --init."
        ) from error


def from_timm(file: Path, backbone: Backbone) -> dict[str, np.ndarray]:
    """The arrays of a timm safetensors file under our names. `classifier/…` is the 1000-class layer."""
    try:
        stored = safetensors.numpy.load_file(file)
    except (OSError, safetensors.SafetensorError) as error:
        raise TiltError(f"{file} is not a readable safetensors file: {error}") from error
    source = SOURCES[backbone]
    if not all(mark in stored for mark in source.marks):
        raise TiltError(f"{file} does not hold timm's {source.title} with its classifier, as {source.repository} does.")
    arrays = {}
    for key, array in stored.items():
        module, _, kind = key.rpartition(".")
        if layer := _rename(module, _DENSE_LAYERS):
            is_kernel = kind == "weight"
            arrays[f"{layer}_{'kernel' if is_kernel else kind}"] = (
                array.reshape(len(array), -1).T if is_kernel else array
            )
        elif (layer := _rename(module, source.layers)) and array.ndim == 4:
            arrays[f"{layer}/kernel"] = array.transpose(2, 3, 1, 0)
        elif layer and kind in _NORM_WEIGHTS:
            arrays[f"{layer}/{_NORM_WEIGHTS[kind]}"] = array
    return arrays


def narrow_head(arrays: dict[str, np.ndarray], units: int) -> dict[str, np.ndarray]:
    """Keeps the `units` hidden units that the classifier leans on most, in their order."""
    kept = np.sort(np.argsort(-np.linalg.norm(arrays["classifier/output_kernel"], axis=1))[:units])
    return arrays | {name: arrays[name][..., kept] for name in ("head/hidden_kernel", "head/hidden_bias")}


def _rename(module: str, rules: tuple[tuple[str, str], ...]) -> str | None:
    return next((match.expand(name) for pattern, name in rules if (match := re.fullmatch(pattern, module))), None)
