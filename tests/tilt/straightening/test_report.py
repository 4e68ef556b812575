import csv
import io
import json
import math
import shutil

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.stand_ins import sky
from tilt_keras.photos.geometry import levelling
from tilt_keras.tilt.straightening import report
from tilt_keras.tilt.straightening.job import Options, Outcome


@pytest.fixture
def outcomes(tmp_path):
    """In the order of their review: a doubtful turn, a promising guess, a sure turn and a level photo."""
    answers = {"a": (3, 0.6, -3), "b": (-4, 0.55, 0), "c": (6, 0.99, -6), "d": (0.02, 0.9, 0)}
    for name, (tilt, _, _) in answers.items():
        sky(tilt).save(tmp_path / f"{name}.jpg")
    return [Outcome(str(tmp_path / f"{name}.jpg"), *numbers) for name, numbers in answers.items()]


@pytest.fixture
def review(page, tmp_path):
    def show(outcomes, **options):
        page.goto(report.write_report(tmp_path / "my #1 100%.html", outcomes, Options(**options), workers=1).as_uri())
        return page

    return show


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def saved(page):
    with page.expect_download() as download:
        page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("status")).to_contain_text(download.value.suggested_filename)
    return download.value.path()


def saved_turns(page):
    return [float(row["turned_deg"]) for row in csv.DictReader(io.StringIO(saved(page).read_text("utf-8-sig")))]


def shown_tilt(page):
    """Of a `sky`, from the screen."""
    expect(page.locator("#photo")).to_be_visible()
    grey = np.asarray(Image.open(io.BytesIO(page.locator("#frame").screenshot())).convert("L"), float)[60:-5, 5:-5]
    return math.degrees(math.atan2(-np.diff(grey, axis=1).mean(), -np.diff(grey, axis=0).mean()))


def test_close_calls_of_both_kinds_come_first_in_turns():
    answers = {
        "level": (0.2, 0.99, 0),
        "sure": (5, 0.98, -5),
        "hopeless": (20, 0.1, 0),
        "panorama": (5, 0.9, 0, "a 360° panorama"),
        "promising": (3, 0.7, 0),
        "possible": (3, 0.5, 0),
        "perhaps": (3, 0.4, 0),
        "slight": (1.4, 0.99, -1.4),
        "large": (9, 0.9, -9),
    }
    order, close_calls = report.closest_first([Outcome(name, *answer) for name, answer in answers.items()])
    names = [list(answers)[index] for index in order]
    assert names[:close_calls] == ["slight", "promising", "large", "possible", "perhaps"]
    assert names[close_calls:] == ["hopeless", "sure", "level", "panorama"]


def test_the_page_shows_the_turn_or_the_best_guess_and_toggles_to_before(review, outcomes):
    page = review(outcomes)
    press(page, "g")
    for label, tilt in (("After", 3), ("Best guess: 4° counter-clockwise", -4)):
        expect(page.locator("#view")).to_have_text(label)
        assert shown_tilt(page) == pytest.approx(0, abs=0.5)
        press(page, "b")
        assert shown_tilt(page) == pytest.approx(tilt, abs=0.5)
        press(page, "ArrowRight")


@pytest.mark.parametrize("keep_frame", [False, True])
def test_the_crop_on_show_is_the_one_that_is_written(review, outcomes, keep_frame):
    page = review(outcomes, keep_frame=keep_frame)
    expect(page.locator("#photo")).to_be_visible()
    for turn in (-3, 20, 97, -135.5, 180):
        page.get_by_role("spinbutton").fill(str(turn))
        scale = page.evaluate("parseFloat(document.getElementById('photo').style.width)") / 512
        box = page.locator("#frame").bounding_box()
        expected = levelling(512, 384, turn, keep_frame).size
        assert (box["width"] / scale, box["height"] / scale) == pytest.approx(expected, abs=1.1)


def test_keys_decide_and_the_decisions_survive_a_reload(review, outcomes):
    page = review(outcomes)
    assert saved_turns(page) == [-3, 0, -6, 0]
    press(page, "d", "a", "d", "a", "ArrowLeft")
    page.reload()
    expect(page.locator("#name")).to_contain_text("c.jpg")
    assert saved_turns(page) == [0, 4, 0, 0]
    press(page, "a", "Home", "u")
    assert saved_turns(page) == [-3, 4, -6, 0]
    page.get_by_role("combobox").select_option("open")
    expect(page.locator("#position")).to_have_text("1 of 1")
    assert saved_turns(review(outcomes[::-1])) == [0, -6, 0, -3]  # another report has decisions of its own


def test_the_slider_and_the_quarter_turns_set_the_angle(review, outcomes):
    page = review(outcomes)
    page.get_by_role("button", name="Quarter turn left").click()
    page.get_by_role("slider").fill("2.5")
    press(page, "a")
    page.get_by_role("slider").fill("0")
    press(page, "a", "r", "r")
    page.get_by_role("button", name="Next").click()
    press(page, "ArrowUp", "ArrowUp")
    assert saved_turns(page) == [92.5, 0, 174, 0.2]


@pytest.mark.parametrize(("dx", "dy"), [(400, 20), (-400, -20), (-10, 200)])
@pytest.mark.parametrize(("view", "shown_turn"), [([], -3), (["b"], 0)])
def test_a_dragged_line_becomes_level_or_plumb(review, outcomes, dx, dy, view, shown_turn):
    page = review(outcomes)
    expect(page.locator("#photo")).to_be_visible()
    press(page, *view)
    page.mouse.click(600, 250)
    page.mouse.down()
    page.mouse.move(600 + dx, 250 + dy)
    page.mouse.up()
    assert saved_turns(page)[0] == pytest.approx(shown_turn + math.degrees(math.atan(1 / 20)), abs=0.01)


def test_names_stay_text_and_troubles_are_shown(review, outcomes, tmp_path):
    name = "</script><img src=x onerror=alert(1)><!--$data.jpg"
    page = review([Outcome(name, 3, 0.6, -3), *outcomes[2:], Outcome(name, error="<b>bad")])
    expect(page.locator("#name")).to_have_text(name)
    expect(page.locator("#view")).to_contain_text("No preview. No such file")
    expect(page.locator("#failures")).to_contain_text(f"{name}: <b>bad")
    assert page.locator("b, img[src=x]").count() == 0
    shutil.rmtree(tmp_path / "my #1 100%_files")
    page.reload()
    press(page, "ArrowRight")
    expect(page.locator("#view")).to_contain_text("Keep the folder my #1 100%_files beside")
    press(review([]), "a", "l")
    expect(page.locator("#position")).to_have_text("0 of 0")


def test_the_page_holds_only_what_is_in_view_of_20000_photos(review, outcomes, page):
    loaded = []
    page.on("request", lambda request: loaded.append(request.url) if request.url.endswith(".js") else None)
    review(outcomes * 5000)
    press(page, "End", "l")
    expect(page.locator("#position")).to_have_text("20000 of 20000")
    expect(page.locator("#photo")).to_be_visible()
    assert page.locator("*").count() < 200 and 0 < len(loaded) < 50
    turns = saved_turns(page)
    assert (len(turns), turns[-1]) == (20_000, 90)


def test_the_saved_table_corrects_an_earlier_run(command, stand_in, library, page, tmp_path):
    (library / "level.jpg").rename(library / "it's, a;=1.jpg")
    call = ("straighten", "in", "-o", "out", "--fast", "--model", stand_in, "--workers", 1)
    command(*call, "--report")
    page.goto((tmp_path / "out/report.html").as_uri())
    press(page, "d", "l")
    lines = command(*call, "--angles", saved(page), "--json").stdout.splitlines()
    assert [json.loads(line)["turned_deg"] for line in lines] == pytest.approx([90, 0], abs=0.5)
    assert sorted(file.name for file in (tmp_path / "out").rglob("*.jpg")) == ["it's, a;=1.jpg", "tilted.jpg"]
    assert (tmp_path / "out/trip/tilted.jpg").read_bytes() == (library / "trip/tilted.jpg").read_bytes()
