"""RoIAttn: Faster R-CNN with attention between an image's regions, for underwater pictures."""

from tilt_keras.detection.detections import Detections
from tilt_keras.detection.detector import Detector

__all__ = ["Detections", "Detector"]
