"""What a worker process does with one image."""

import io
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from tilt_keras.core.native_logs import hidden_native_logs
from tilt_keras.detection.detecting.drawing import draw_detections
from tilt_keras.detection.detections import Detections
from tilt_keras.detection.detector import Detector
from tilt_keras.photos.reading import PhotoError, in_turn_if_heavy

LONGEST_JPEG_SIDE = 65_500


@dataclass(frozen=True)
class Drawing:
    suffix: str
    content: bytes


class ImageJob:
    """Draws the detections that reach `drawn_score`, unless that is None."""

    def __init__(self, model: Path | None, drawn_score: float | None) -> None:
        self._detector, self._drawn_score = Detector(model), drawn_score

    def __call__(self, file: Path) -> tuple[Detections, Drawing | None] | PhotoError:
        try:
            with hidden_native_logs(), in_turn_if_heavy(file):
                found = self._detector.detect(file)
                if self._drawn_score is None:
                    return found, None
                drawn = found.where(found.scores >= self._drawn_score)
                return found, _encoded(draw_detections(file, drawn, self._detector.class_names), file.suffix)
        except PhotoError as error:
            return error


def _encoded(image: Image.Image, suffix: str) -> Drawing:
    """A PNG stays one. Anything else becomes a JPEG, which every viewer shows."""
    content = io.BytesIO()
    if suffix.lower() == ".png" or max(image.size) > LONGEST_JPEG_SIDE:
        image.save(content, "PNG", compress_level=3)
        suffixes = [".png"]
    else:
        # Halving the colour resolution would smear thin lines and small text.
        image.save(content, "JPEG", quality=90, subsampling=0)
        suffixes = [".jpg", ".jpeg"]
    return Drawing(suffix if suffix.lower() in suffixes else suffixes[0], content.getvalue())
