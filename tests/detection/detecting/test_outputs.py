import hashlib
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tilt_keras.core.errors import UsageError
from tilt_keras.detection import Detections
from tilt_keras.detection.detecting.coco_results import LabelIds, OwnIds, writing_results
from tilt_keras.detection.detecting.drawing import class_colour, draw_detections, lettering
from tilt_keras.detection.detecting.pipeline import Options, Pipeline, find_inputs
from tilt_keras.photos.reading import PhotoError


def one_box(*corners):
    return Detections(np.array([corners], float), np.array([0.75]), np.array([0]))


@pytest.fixture
def draw(model):
    def run(*paths, into, score=0.5, **more):
        options = Options(model, into, draws=True, listed_score=0, shown_score=score, every_s=1, workers=1, **more)
        return [line.fields for line in Pipeline(options).lines(find_inputs(paths, into))]

    return run


def names(folder):
    return sorted(file.relative_to(folder).as_posix() for file in folder.rglob("[!.]*.*") if file.is_file())


def test_a_second_run_replaces_its_own_copies_and_does_not_read_them(draw, scene, tmp_path):
    scene(echinus=(50, 50, 90, 90)).save(tmp_path / "a.png")
    draw(tmp_path, into=tmp_path / "out")
    first = (tmp_path / "out/a.png").read_bytes()
    draw(tmp_path, into=tmp_path / "out", score=0.95)
    assert (tmp_path / "out/a.png").read_bytes() != first
    draw(tmp_path, into=tmp_path / "other")
    assert names(tmp_path) == ["a.png", "other/a.png", "out/a.png"]


def test_drawing_beside_the_inputs_leaves_them_alone(draw, scene, tmp_path):
    for name in ("a.jpg", "a-2.jpg"):
        scene(echinus=(50, 50, 90, 90)).save(tmp_path / name)
    before = (tmp_path / "a.jpg").read_bytes()
    draw(tmp_path, into=tmp_path)
    draw(*tmp_path.glob("*.jpg"), into=tmp_path)
    assert names(tmp_path) == ["a-2-2.jpg", "a-2.jpg", "a-3.jpg", "a.jpg"]
    assert (tmp_path / "a.jpg").read_bytes() == (tmp_path / "a-2.jpg").read_bytes() == before


def test_inputs_of_one_name_keep_their_own_copies_and_an_edited_copy_stays(draw, scene, tmp_path):
    files, out = [tmp_path / "a.jpg", tmp_path / "a.tif"], tmp_path / "out"
    for file in files:
        scene().save(file)
    first = draw(*files, into=out)
    assert draw(*files[::-1], into=out) == first[::-1]
    (out / "a.jpg").write_text("edited")
    draw(*files, into=out)
    assert names(out) == ["a-2.jpg", "a-3.jpg", "a.jpg"]
    assert (out / "a.jpg").read_text() == "edited"


def test_the_first_releases_list_of_outputs_is_still_known(draw, scene, tmp_path):
    scene().save(tmp_path / "a.png")
    (out := tmp_path / "out").mkdir()
    (out / "a.png").write_bytes(b"an earlier copy")
    facts = (b"a.png", b"an earlier copy", bytes(tmp_path.resolve()) + b"/a.png")
    (out / ".roiattn-outputs").write_text(" ".join(hashlib.sha256(fact).hexdigest()[:24] for fact in facts) + "\n")
    draw(tmp_path / "a.png", into=out)
    assert names(out) == ["a.png"] and Image.open(out / "a.png").size == (400, 300)


def test_two_runs_at_once_write_each_image_once(draw, scene, tmp_path):
    files = [tmp_path / f"{number}.png" for number in range(8)]
    for file in files:
        scene().save(file)
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: draw(*files, into=tmp_path / "out"), range(2))
    assert first == second and names(tmp_path / "out") == [file.name for file in files]


def test_copies_tables_and_results_are_as_private_as_their_sources(draw, scene, film, tmp_path, usual_umask):
    def modes():
        draw(*files, into=tmp_path / "out", coco=tmp_path / "out/results.json", searched=tmp_path)
        return [(tmp_path / "out" / name).stat().st_mode & 0o777 for name in names(tmp_path / "out")]

    files = [tmp_path / "a.png", film(tmp_path / "b.mp4")]
    scene().save(files[0])
    tmp_path.chmod(0o755)  # the table of counts is made from the folder too
    assert modes() == [0o644] * 8
    for file in files:
        file.chmod(0o600)
    assert modes() == [0o600] * 8


def test_each_folder_keeps_its_own_counts_and_a_failed_image_is_no_zero(draw, scene, tmp_path):
    for folder in ("north", "south", "north"):
        (tmp_path / folder).mkdir(exist_ok=True)
        scene(scallop=(50, 50, 90, 90)).save(tmp_path / folder / f"{folder}.png")
        (tmp_path / folder / "bad.png").write_text("no picture")
        draw(tmp_path / folder, into=tmp_path / "out", searched=tmp_path / folder)
    assert names(tmp_path / "out") == ["counts-2.csv", "counts.csv", "north.png", "south.png"]
    table = (tmp_path / "out/counts.csv").read_text().splitlines()
    assert table == ["file,echinus,scallop,starfish", "bad.png,,,", "north.png,0,1,0"]


def test_a_drawn_video_never_replaces_its_source(draw, film, tmp_path):
    before = film(tmp_path / "a.mp4").read_bytes()
    for _ in range(2):
        draw(tmp_path, into=tmp_path)
    assert (tmp_path / "a.mp4").read_bytes() == before
    assert [name for name in names(tmp_path) if name.endswith("mp4")] == ["a-2.mp4", "a.mp4"]


def test_a_copy_that_cannot_be_written_does_not_stop_the_rest(draw, scene, tmp_path):
    for name in ("in/a/a.png", "in/b.png", "out/a"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        scene().save(tmp_path / name, "PNG")
    assert ["error" in fields for fields in draw(tmp_path / "in", into=tmp_path / "out")] == [True, False]


@pytest.mark.parametrize("name", ["海参", "морской ёж", "a\nb\x00", "", "\ud800"])
@pytest.mark.parametrize("size", [(1, 1), (2000, 8)])
def test_any_name_is_drawn_at_any_size(name, size):
    drawn = draw_detections(Image.new("RGB", size), one_box(0, 0, 0.4, 0.4), [name])
    assert (np.asarray(drawn) == class_colour(0)).all(axis=-1).sum() > 50


def test_a_name_that_no_font_has_is_replaced():
    assert lettering("sea urchin", "class 0", 12)[0] == "sea urchin"
    assert lettering("\U000e0fff\U0010fffe", "class 0", 12)[0] == "class 0"


def test_text_grows_with_the_image():
    def label_share(width):
        box = one_box(width / 2, width / 2, width * 0.6, width * 0.6)
        return np.asarray(draw_detections(Image.new("RGB", (width, width)), box, ["a"]))[: width // 2].mean()

    assert label_share(2000) == pytest.approx(label_share(800), rel=0.25)


def test_without_labels_every_image_has_an_id_of_its_own():
    ids = OwnIds(["a"])
    chosen = [ids.image_id(Path(file), Path(Path(file).name)) for file in ("a/007.jpg", "b/7.jpg", "c/7.jpg", "².jpg")]
    assert chosen == [7, "7.jpg", Path("c/7.jpg").absolute().as_posix(), "².jpg"]


def test_an_image_takes_the_id_of_the_label_that_shares_most_of_its_path():
    ids = LabelIds({"a\\1.jpg": 0, "b/1.jpg": 5, "images/2.jpg": 9}, {"a": 1}, ["a", "b"])
    assert [ids.image_id(Path(file), Path()) for file in ("x/a/1.jpg", "x/b/1.jpg", "val/2.jpg")] == [0, 5, 9]
    for file, reason in {"c/1.jpg": "several", "3.jpg": "no image", "train/2.jpg": "already"}.items():
        with pytest.raises(PhotoError, match=reason):
            ids.image_id(Path(file), Path())


@pytest.mark.parametrize("content", [b'{"images": []}', b'[{"image_id": 1, "bbox": []}]', b"\xff\xd8\xff"])
def test_only_a_results_list_is_replaced(tmp_path, content):
    (file := tmp_path / "a.json").write_bytes(content)
    with pytest.raises(UsageError), writing_results(file, ["a"], None):
        pass
    assert file.read_bytes() == content


def test_results_without_labels_name_their_file_and_class(tmp_path):
    for _ in range(2):
        with writing_results(tmp_path / "a.json", ["a"], None) as results:
            results.add(Path("x/12.jpg"), Path("12.jpg"), one_box(1, 2, 4, 8))
    entry = {"image_id": 12, "category_id": 0, "score": 0.75, "bbox": [1, 2, 3, 6], "file_name": "12.jpg", "label": "a"}
    assert json.loads((tmp_path / "a.json").read_text()) == [entry]
