"""The arguments that name labelled data, which `train`, `eval` and `export` share."""

from tilt_keras.core.arguments import user_path
from tilt_keras.detection.labels.datasets import NAMES

FORMATS = f"a folder in COCO, VOC or YOLO format, a COCO .json, a data.yaml, {' or '.join(NAMES)}"


def data_source(text: str) -> str:
    """An absolute path, or a public set's name. A folder of that name wins: it needs no download."""
    path = user_path(text)
    return text.lower() if text.lower() in NAMES and not path.exists() else str(path.resolve())
