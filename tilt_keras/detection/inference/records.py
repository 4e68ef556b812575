"""Detections as the plain values that JSON holds."""

from collections.abc import Sequence
from typing import Any

from tilt_keras.detection.detections import Detections, with_sides


def detection_records(found: Detections, class_names: Sequence[str]) -> list[dict[str, Any]]:
    """`label`, `score` and `bbox` as [x, y, width, height]."""
    # The corners are rounded first, so that a box at the frame's edge ends exactly there.
    boxes = with_sides(found.boxes.round(2)).round(2).tolist()
    return [
        {"label": class_names[index], "score": round(score, 5), "bbox": box}
        for index, score, box in zip(found.classes.tolist(), found.scores.tolist(), boxes, strict=True)
    ]
