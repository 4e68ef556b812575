import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import skimage.data
from PIL import Image
from playwright.sync_api import sync_playwright

from tests.stand_ins import light_finder, rectangle_finder

SLOW_FILES = ("tests/tilt/test_export.py", "tests/training/test_scale.py", "tests/tilt/test_paper.py")


def pytest_collection_modifyitems(items):
    """Files that take minutes go first, or one worker would still be at them when the other has finished."""
    items.sort(key=lambda item: not item.nodeid.startswith(SLOW_FILES))


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TILT_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def test_data():
    """The folder of public files that are not ours to redistribute."""
    if not os.environ.get("TILT_TEST_DATA"):
        pytest.skip("TILT_TEST_DATA is not set")
    return Path(os.environ["TILT_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def motorcycle():
    """A real, level indoor photo."""
    return Image.fromarray(skimage.data.stereo_motorcycle()[0])


@pytest.fixture(scope="session")
def cameraman():
    """A real, level outdoor photo."""
    return Image.fromarray(skimage.data.camera()).convert("RGB")


@pytest.fixture(scope="session")
def stand_in(tmp_path_factory):
    """A tilt model that measures `stand_ins.sky` exactly."""
    (file := tmp_path_factory.mktemp("model") / "light.tflite").write_bytes(light_finder())
    return file


@pytest.fixture(scope="session")
def stand_in_detector(tmp_path_factory):
    (file := tmp_path_factory.mktemp("model") / "rectangles.tflite").write_bytes(rectangle_finder())
    return file


@pytest.fixture
def usual_umask():
    """New files are readable by everyone, unless the program sees to it."""
    if os.name == "nt":
        pytest.skip("Windows has no permission bits")
    earlier = os.umask(0o022)
    yield
    os.umask(earlier)


@pytest.fixture
def command(tmp_path):
    """Runs `tilt-keras` in a new process, in the test's folder. No failure may show a traceback."""

    def run(*arguments, status=0):
        environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1]), "PYTHONUTF8": "1"}
        call = [sys.executable, "-m", "tilt_keras", *map(str, arguments)]
        result = subprocess.run(call, capture_output=True, encoding="utf-8", cwd=tmp_path, env=environment)
        assert "Traceback" not in result.stderr
        assert result.returncode == status, result.stderr
        return result

    return run


@pytest.fixture(scope="module")
def launch_chromium():
    """Starts the system's Chromium with further flags. Playwright's event loop would outlast a wider scope's tests."""
    if not (program := shutil.which(os.environ.get("TILT_TEST_CHROMIUM", "chromium"))):
        assert "TILT_TEST_CHROMIUM" not in os.environ, "TILT_TEST_CHROMIUM names no program"
        pytest.skip("no Chromium: install it, or set TILT_TEST_CHROMIUM to its program or Chrome's")
    with sync_playwright() as playwright:
        yield lambda *flags: playwright.chromium.launch(executable_path=program, args=["--disable-gpu", *flags])


@pytest.fixture(scope="module")
def browser(launch_chromium):
    with launch_chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    """A Playwright page with nothing stored. An exception that its scripts do not catch fails the test."""
    uncaught = []
    with browser.new_context() as context:
        context.on("weberror", lambda event: uncaught.append(event.error))
        yield context.new_page()
    assert not uncaught
