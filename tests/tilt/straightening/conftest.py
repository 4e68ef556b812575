import os

import pytest

from tests.stand_ins import sky


@pytest.fixture
def library(tmp_path):
    """A level photo, and a tilted one in a subfolder."""
    (tmp_path / "in/trip").mkdir(parents=True)
    sky(0).save(tmp_path / "in/level.jpg", quality=92)
    sky(6).save(tmp_path / "in/trip/tilted.jpg", quality=92)
    os.utime(tmp_path / "in/trip/tilted.jpg", (1e9, 1e9))
    return tmp_path / "in"
