"""Finds the photos that are not upright. People train on the very library that they want straightened."""

import threading
from collections.abc import Sequence
from pathlib import Path

from tilt_keras.core.cache import FileIndex, cache_folder, file_digest, file_key
from tilt_keras.photos.reading import PhotoError
from tilt_keras.tilt.estimator import TiltEstimator, model_file

# The loss tolerates smaller errors.
FAR_OFF_DEG = 5.0
# One pass clears most photos in a tenth of the time.
SUSPECT_DEG, SUSPECT_CONFIDENCE = 3.5, 0.25


def sure_tilts(files: Sequence[str]) -> list[float]:
    """The tilt of each photo that `straighten` would turn far, and 0 for the others. The cache remembers them."""
    own, model = threading.local(), file_digest(model_file(None))

    def measure(_key: str, file: Path) -> tuple[float] | None:
        if not vars(own):
            own.glance, own.look = TiltEstimator(fast=True), TiltEstimator()
        try:
            first = own.glance.predict(file)
            is_suspect = abs(first.tilt_deg) > (SUSPECT_DEG if first.confidence > SUSPECT_CONFIDENCE else 45)
            turn_deg = own.look.predict(file).advice["turn_deg"] if is_suspect else 0.0
        except PhotoError:
            return None  # it has gone since it was checked, and the sample stream will skip it
        return (-turn_deg if abs(turn_deg) > FAR_OFF_DEG else 0.0,)

    index = FileIndex(cache_folder("crooked-v1"), "tilts", ("tilt_deg",), lambda file: file_key(file, model), measure)
    return [row[0] if row else 0.0 for _, row in index.rows(list(map(Path, files)), "Looking for crooked photos")]
