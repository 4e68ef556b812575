import os

import pytest

from tilt_keras.photos.turning import turn_image


@pytest.fixture
def library(tmp_path, cameraman):
    """A level photo, and a tilted one in a subfolder."""
    (tmp_path / "in/trip").mkdir(parents=True)
    turn_image(cameraman, 0).save(tmp_path / "in/level.jpg", quality=92)
    turn_image(cameraman, 6).save(tmp_path / "in/trip/tilted.jpg", quality=92)
    os.utime(tmp_path / "in/trip/tilted.jpg", (1e9, 1e9))
    return tmp_path / "in"
