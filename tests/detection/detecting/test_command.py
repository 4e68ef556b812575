import csv
import json
import os

import numpy as np
import pytest
from PIL import ExifTags, Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from tilt_keras.detection.detecting.drawing import class_colour
from tilt_keras.detection.detecting.video import read_frames

BOXES = {"echinus": (40, 30, 200, 110), "scallop": (250, 150, 350, 250), "starfish": (20, 200, 120, 280)}


def test_json_has_a_line_per_image_and_frame_and_failures_do_not_stop_it(detect, scene, film, tmp_path):
    (tmp_path / "a.jpg").write_text("no picture")
    scene(**BOXES).save(tmp_path / "b.png")
    film(tmp_path / "c.mp4")
    (tmp_path / "d.mp4").write_text("no video")
    result = detect(".", "missing.mp4", "--json", status=1)
    bad, image, *frames, bad_video, missing = map(json.loads, result.stdout.splitlines())
    assert bad.keys() == bad_video.keys() == missing.keys() == {"file", "error"}
    assert [(found["label"], found["score"]) for found in image["detections"]] == [
        *zip(BOXES, [0.9, 0.6, 0.3], strict=True)
    ]
    assert image["detections"][0]["bbox"] == pytest.approx([40, 30, 160, 80], abs=2)
    assert [(frame["time_s"], len(frame["detections"])) for frame in frames] == [(0, 1), (1, 1), (2, 2)]
    assert sorted(file.name for file in tmp_path.glob("detections/[!.]*")) == ["c.animals.csv", "c.csv"]
    assert len(result.stderr.splitlines()) == 1


def test_by_default_it_draws_and_counts_the_sure_ones(detect, scene, film, tmp_path):
    (tmp_path / "dive/deep").mkdir(parents=True)
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSLatitudeRef] = "N"
    scene(**BOXES).save(tmp_path / "dive/deep/a.jpg", exif=exif)
    film(tmp_path / "dive/whole.mp4")
    cut = film(tmp_path / "dive/cut.avi")
    os.truncate(cut, cut.stat().st_size * 3 // 4)
    result = detect("dive", status=1)
    assert result.stdout.replace("\\", "/").splitlines() == [
        "dive/deep/a.jpg: 1 echinus, 1 scallop -> detections/deep/a.jpg",
        "dive/whole.mp4: 3 frames, at most 1 echinus, 1 scallop at once; 1 echinus, 1 scallop in all"
        " -> detections/whole.csv",
    ]
    complaint, last_words = result.stderr.splitlines()
    assert "counts.csv" in last_words
    assert "cut short" in complaint and complaint.endswith("cut.incomplete.csv")
    table = (tmp_path / "detections/whole.csv").read_text().splitlines()
    assert table == ["time_s,echinus,scallop,starfish", "0.0,1,0,0", "1.0,1,0,0", "2.0,1,1,0"]
    with Image.open(tmp_path / "detections/deep/a.jpg") as drawn:
        assert drawn.size == (400, 300) and not drawn.getexif()


def test_a_video_gets_a_drawn_copy_and_a_picture_of_each_animal(detect, film, tmp_path):
    def animals(*flags):
        detect("dive.ts", "-o", "out", *flags)
        return list(csv.DictReader((tmp_path / "out/dive.animals.csv").read_text().splitlines()))

    film(tmp_path / "dive.ts")
    found = animals()
    assert [(row["animal"], row["label"], row["first_s"]) for row in found] == [
        ("1", "echinus", "0.0"),
        ("2", "scallop", "1.6"),
    ]
    for channel, row in enumerate(found):
        pixels = np.asarray(Image.open(tmp_path / "out" / row["picture"]))
        assert (np.abs(pixels - 255 * np.eye(3)[channel]).max(axis=-1) < 40).mean() > 0.05
    frames = list(read_frames(tmp_path / "out/dive.mp4"))
    assert [frame.time_s for frame in frames] == pytest.approx(np.arange(30) / 10)
    for frame in frames:
        assert (np.abs(np.asarray(frame.image(), int) - class_colour(0)).max(axis=-1) < 20).sum() > 200
    assert len(animals("--min-score", 0.7)) == 1
    assert sorted(file.name for file in tmp_path.glob("out/**/[!.]*.*[g4]")) == ["0001.jpg", "dive.mp4"]


def test_pycocotools_scores_the_results_of_two_workers(detect, scene, tmp_path):
    categories = {"starfish": 7, "scallop": 0, "echinus": 3}
    images = [{"id": 10 * n, "file_name": f"{n}.png", "width": 400, "height": 300} for n in range(4)]
    annotations = []
    for image in images:
        scene(**BOXES).save(tmp_path / image["file_name"])
        for name, (left, top, right, bottom) in BOXES.items():
            box = {"bbox": [left, top, right - left, bottom - top], "area": 9000, "iscrowd": 0}
            annotations.append(
                box | {"id": len(annotations) + 1, "image_id": image["id"], "category_id": categories[name]}
            )
    labels = {"info": {}, "images": images, "annotations": annotations}
    labels["categories"] = [{"id": number, "name": name} for name, number in categories.items()]
    (tmp_path / "labels.json").write_text(json.dumps(labels))
    detect(".", "--coco", "results.json", "--coco-ids", "labels.json", "--workers", 2)
    truth = COCO(tmp_path / "labels.json")
    scoring = COCOeval(truth, truth.loadRes(str(tmp_path / "results.json")), "bbox")
    scoring.evaluate()
    scoring.accumulate()
    scoring.summarize()
    assert scoring.stats[0] > 0.95
    assert not (tmp_path / "detections").exists()


def test_one_threshold_can_be_set_for_everything(detect, scene, tmp_path):
    scene(**BOXES).save(tmp_path / "a.png")
    record = json.loads(detect("a.png", "--json", "--min-score", 0.7, "-o", "out", "--coco", "a.json").stdout)
    assert len(record["detections"]) == len(json.loads((tmp_path / "a.json").read_text())) == 1
    with Image.open(tmp_path / record["output"]) as drawn:
        colours = {colour for _, colour in drawn.getcolors(2**16)}
    assert class_colour(0) in colours and class_colour(1) not in colours


def test_ids_without_a_results_file_are_a_wrong_call(detect):
    assert "--coco FILE" in detect(".", "--coco-ids", "labels.json", status=2).stderr
