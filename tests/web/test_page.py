"""exports/web, from `make web` in a fresh copy to the saved photo, in Chromium."""

import base64
import io
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps
from playwright.sync_api import expect

from tests.stand_ins import light_finder, sky
from tilt_keras import TiltEstimator, angles
from tilt_keras.core.shipped import shipped_file
from tilt_keras.photos.geometry import levelling
from tilt_keras.photos.turning import turn_image
from tilt_keras.tilt.decision import Reason
from tilt_keras.tilt.splicing import with_network

pytestmark = pytest.mark.skipif(not (shutil.which("npm") and shutil.which("make")), reason="needs npm and make")
expect.set_options(timeout=60_000)

ROOT = Path(__file__).parents[2]
ESTIMATE = """async (file) => {
    window.estimator ??= await (await import("./tilt.js")).TiltEstimator.load();
    const bytes = Uint8Array.from(atob(file), (letter) => letter.charCodeAt(0));
    return estimator.estimate(await createImageBitmap(new Blob([bytes])));
}"""


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    clone = tmp_path_factory.mktemp("a clone")
    shutil.copytree(ROOT / "exports/web", clone / "exports/web", ignore=shutil.ignore_patterns("node_modules", "dist"))
    (clone / "exports/default").mkdir()
    for name in ("Makefile", "exports/default/tilt_photo.tflite"):
        shutil.copy(ROOT / name, clone / name)
    return clone


@pytest.fixture(scope="module")
def address(clone):
    call = ["make", "web", "PORT=0"]
    with subprocess.Popen(call, cwd=clone, stdout=subprocess.PIPE, text=True, start_new_session=True) as server:
        try:
            yield next(line for line in server.stdout if line.startswith("Open ")).split()[1]
        finally:
            os.killpg(server.pid, signal.SIGTERM)


@pytest.fixture(scope="module")
def exact_model():
    """The whole estimator around a network that measures `sky` exactly, whatever the shipped weights say."""
    return with_network(shipped_file("tilt_photo.tflite").read_bytes(), light_finder())


@pytest.fixture
def opened(page, address, exact_model):
    return open_with(page, address, exact_model)


def open_with(page, address, model):
    page.route("**/tilt_photo.tflite", lambda route: route.fulfill(body=model))
    page.goto(address)
    expect(page.locator("#status")).not_to_contain_text("Loading")
    return page


def encoded(image, kind="PNG", **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def choose(page, *files):
    """Takes (name, content) pairs, and returns the last one's card."""
    types = {".png": "image/png", ".jpg": "image/jpeg"}
    payloads = [{"name": name, "mimeType": types[Path(name).suffix], "buffer": content} for name, content in files]
    page.set_input_files("#files", payloads)
    return page.get_by_role("article", name=files[-1][0])


def saved(card):
    with card.page.expect_download() as download:
        card.get_by_role("button", name="Save").click()
    return download.value.suggested_filename, download.value.path().read_bytes()


def turn_of(card):
    size, way = re.fullmatch(r"Turned (\S+)° (\S+)", card.locator("output").inner_text()).groups()
    return float(size) * (-1 if way == "clockwise" else 1)


def pixels_of(content):
    return np.asarray(Image.open(io.BytesIO(content)).convert("RGB"), float)


def test_the_shipped_model_gives_python_s_answers(page, address, tmp_path, motorcycle, cameraman):
    page.goto(address)
    estimator = TiltEstimator()

    def both(photo):
        (file := tmp_path / "a.png").write_bytes(encoded(photo, compress_level=1))
        return page.evaluate(ESTIMATE, base64.b64encode(file.read_bytes()).decode()), estimator.predict(file)

    # At the model's own size nothing is resampled, so only the runtimes differ.
    for tilt_deg in (-7, 93):
        ours, pythons = both(turn_image(motorcycle, tilt_deg).resize((512, 512)))
        for name in ("tiltDeg", "confidence", "turnDeg", "eagerTurnDeg"):
            in_python = pythons.advice[re.sub("[A-Z]", lambda letter: f"_{letter[0].lower()}", name)]
            assert ours[name] == pytest.approx(in_python, abs=0.05)
        assert ours["reason"] == str(Reason(pythons.advice["reason"]))
    photos = [turn_image(photo, tilt_deg) for photo in (motorcycle, cameraman) for tilt_deg in (-11, 3, 96)]
    answers = map(both, [*photos, ImageOps.scale(photos[0], 3)])
    gaps = [angles.angle_error(ours["tiltDeg"], pythons.tilt_deg) for ours, pythons in answers]
    assert np.median(gaps) < 0.1 and max(gaps) < 0.5


def test_the_reasons_and_the_crop_are_python_s(opened):
    assert opened.evaluate("async () => (await import('./tilt.js')).REASONS") == list(map(str, Reason))
    rng = np.random.default_rng(0)
    cases = [[*rng.integers(1, 300, 2).tolist(), turn] for turn in [0, 90, -90, 180, *rng.uniform(-400, 400, 200)]]
    script = """async (cases) => {
        const { level } = await import("./tilt.js");
        const blank = (width, height) => new OffscreenCanvas(width, height).getContext("2d").canvas;
        return cases.map(([width, height, turn]) => level(blank(width, height), turn)).map((c) => [c.width, c.height]);
    }"""
    assert opened.evaluate(script, cases) == [list(levelling(*case).size) for case in cases]


def test_a_dropped_photo_is_levelled_and_saved_without_a_request(opened):
    requests = []
    opened.on("request", lambda request: requests.append(request.url))
    script = """(bytes) => {
        const transfer = new DataTransfer();
        transfer.items.add(new File([Uint8Array.from(bytes)], "sea.view.jpeg", { type: "image/jpeg" }));
        return transfer;
    }"""
    transfer = opened.evaluate_handle(script, list(encoded(sky(6), "JPEG", quality=90)))
    opened.dispatch_event("h1", "drop", {"dataTransfer": transfer})
    card = opened.get_by_role("article")
    expect(card).to_contain_text("clearly tilted")
    assert turn_of(card) == pytest.approx(-6, abs=0.3)
    name, content = saved(card)
    photo = Image.open(io.BytesIO(content))
    assert (name, photo.format, photo.size) == ("sea.view-level.jpg", "JPEG", levelling(512, 384, turn_of(card)).size)
    assert np.ptp(pixels_of(content).mean(axis=(0, 2))) < 2  # no column is brighter than another
    assert all(url.startswith("blob:") for url in requests)


def test_the_browser_forbids_the_page_any_other_origin(opened, address):
    script = """(url) => new Promise((resolve) => {
        document.addEventListener("securitypolicyviolation", (event) => resolve(event.effectiveDirective));
        fetch(url, { mode: "no-cors" }).then(() => resolve("sent"), () => {});
    })"""
    # The same server under another name is another origin.
    assert opened.evaluate(script, address.replace("127.0.0.1", "localhost")) == "connect-src"


def test_the_controls_set_the_turn_that_is_shown_and_saved(opened, motorcycle):
    card = choose(opened, ("a.png", original := encoded(motorcycle)))
    card.get_by_role("button", name="Original").click()
    assert saved(card) == ("a-level.png", original)
    card.get_by_role("button", name="Turn 90°").click()
    np.testing.assert_array_equal(pixels_of(saved(card)[1]), np.rot90(motorcycle, -1))
    card.get_by_role("slider").fill("12.5")
    card.get_by_role("button", name="0.1° clockwise").click()
    assert turn_of(card) == -77.6
    expected = turn_image(motorcycle, -77.6)
    assert np.abs(pixels_of(saved(card)[1]) - expected).mean() < 2
    shown = Image.open(io.BytesIO(card.locator(".frame").screenshot())).convert("RGB")
    assert np.abs(np.subtract(shown.resize((24, 36)), expected.resize((24, 36)), dtype=float)).mean() < 6


def test_photos_are_measured_as_a_viewer_shows_them(opened):
    (exif := Image.Exif())[0x0112] = 6
    card = choose(opened, ("a.jpg", encoded(sky(-5).transpose(Image.Transpose.ROTATE_90), "JPEG", exif=exif)))
    assert turn_of(card) == pytest.approx(5, abs=0.3)
    assert pixels_of(saved(card)[1]).shape[1::-1] == levelling(512, 384, turn_of(card)).size


def test_a_bad_file_is_named_as_text_and_the_rest_go_on_at_a_phone_s_width(opened):
    opened.set_viewport_size({"width": 320, "height": 640})
    bad, good = "<img src=x onerror=fail()>.jpg", f"<b>{'long' * 30}.png"
    choose(opened, ("a.png", encoded(sky(0))), (bad, b"not a photo"), (good, encoded(sky(8, (200, 900))))).wait_for()
    expect(opened.get_by_role("alert")).to_have_text(f"{bad}: this browser cannot open it as a photo.")
    expect(opened.get_by_role("heading", level=2)).to_have_text(["a.png", good])
    assert opened.evaluate("document.documentElement.scrollWidth") == 320
    names = []
    opened.on("download", lambda download: names.append(download.suggested_filename))
    with opened.expect_download(lambda download: "long" in download.suggested_filename):
        opened.get_by_role("button", name="Save all").click()
    assert names[0] == "a-level.png"


def test_the_camera_is_shown_level_takes_a_photo_and_turns_off(launch_chromium, address, exact_model, tmp_path):
    (clip := tmp_path / "clip.mjpeg").write_bytes(2 * encoded(sky(9, (640, 480)), "JPEG", quality=95))
    fakes = ("--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream")
    with launch_chromium(*fakes, f"--use-file-for-fake-video-capture={clip}") as browser:
        page = open_with(browser.new_page(), address, exact_model)
        page.get_by_role("button", name="Turn on the camera").click()
        camera = page.get_by_role("region", name="Camera")
        expect(camera).to_contain_text(re.compile(r"Tilt (8\.[7-9]|9|9\.[1-3])° counter-clockwise"))
        shown = pixels_of(camera.locator(".frame").screenshot(animations="disabled"))[4:-4, 4:-4]
        assert abs(shown[:, :40].mean() - shown[:, -40:].mean()) < 2
        camera.get_by_role("button", name="Take a photo").click()
        assert turn_of(page.get_by_role("article")) == pytest.approx(-9, abs=0.3)
        stream = page.evaluate_handle("document.querySelector('video').srcObject")
        camera.get_by_role("button", name="Turn off the camera").click()
        expect(camera).to_be_hidden()
        assert not stream.evaluate("(stream) => stream.active")


def test_a_missing_camera_is_named_and_can_be_tried_again(opened):
    opened.get_by_role("button", name="Turn on the camera").click()
    expect(opened.get_by_role("alert")).to_contain_text("The camera is not available")
    expect(opened.get_by_role("button", name="Turn on the camera")).to_be_enabled()


@pytest.mark.parametrize(("make", "message"), [(light_finder, "another kind of model"), (lambda: b"text", "damaged")])
def test_a_wrong_model_is_named_on_the_page(page, address, make, message):
    expect(open_with(page, address, make()).locator("#status")).to_contain_text(message)


def test_the_server_listens_on_loopback_and_has_only_the_page(page, address):
    assert address.startswith("http://127.0.0.1:")
    assert [page.request.get(address + name).status for name in ("page.js", "serve.js")] == [200, 404]


def test_a_missing_model_is_one_line(clone, address):
    result = subprocess.run(["make", "web", "MODEL=it's gone.tflite"], cwd=clone, capture_output=True, text=True)
    assert result.returncode and result.stderr.startswith("There is no model file it's gone.tflite.\nmake")
