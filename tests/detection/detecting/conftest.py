"""Pictures and videos for the stand-in detector, which finds a red, a green and a blue rectangle."""

import os
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from tests.stand_ins import GREY

COLOURS = {"echinus": (255, 0, 0), "scallop": (0, 255, 0), "starfish": (0, 0, 255)}


@pytest.fixture(scope="session")
def model(stand_in_detector):
    return stand_in_detector


@pytest.fixture(scope="session")
def scene():
    """A grey image with a rectangle, given by its corners, for each class named."""

    def make(size=(400, 300), **boxes):
        image = Image.new("RGB", size, (GREY,) * 3)
        for name, box in boxes.items():
            image.paste(COLOURS[name], tuple(box))
        return image

    return make


@pytest.fixture(scope="session")
def film(scene):
    """Writes three seconds at 10 frames a second. An echinus is always there, and a scallop from 1.5 s."""

    def write(file, codec="mp4v"):
        writer = cv2.VideoWriter(str(file), cv2.VideoWriter.fourcc(*codec), 10, (160, 96))
        for index in range(30):
            boxes = {"echinus": (8 + 2 * index, 8, 40 + 2 * index, 40)}
            boxes |= {"scallop": (16, 56, 48, 88)} if index >= 15 else {}
            writer.write(np.asarray(scene((160, 96), **boxes))[..., ::-1].copy())
        writer.release()
        return file

    return write


@pytest.fixture
def detect(tmp_path, model):
    """Runs `roiattn detect` in a new process, in the test's folder, where the training libraries do not import."""
    program = (
        "import sys; sys.modules.update(dict.fromkeys(['tensorflow', 'keras', 'pycocotools', 'yaml']));"
        "from tilt_keras.detection.__main__ import main; main()"
    )

    def run(*arguments, status=0):
        environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[3]), "PYTHONUTF8": "1"}
        call = [sys.executable, "-c", program, "detect", "--model", str(model), *map(str, arguments)]
        result = subprocess.run(call, capture_output=True, encoding="utf-8", cwd=tmp_path, env=environment)
        assert "Traceback" not in result.stderr
        assert result.returncode == status, result.stderr
        return result

    return run
