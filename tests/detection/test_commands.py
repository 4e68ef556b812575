"""From built-in scenes to boxes, through the commands, on a small network."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from tests.detection import small_detector
from tests.detection.labels.writers import write_image
from tilt_keras.detection import Detector
from tilt_keras.detection import export as exporting
from tilt_keras.detection.commands import main
from tilt_keras.detection.labels.datasets import open_split
from tilt_keras.detection.network.initialization import for_classes
from tilt_keras.detection.network.roiattn import DetectorWeights
from tilt_keras.detection.scenes import scenes_folder
from tilt_keras.detection.scoring import detect_all
from tilt_keras.detection.task import DetectionTask
from tilt_keras.tilt.commands import main as tilt_keras
from tilt_keras.training import loop
from tilt_keras.training import train as training
from tilt_keras.training.runs import RunFolder
from tilt_keras.training.train import TrainedRun

TRAIN = ("train", "--init", "none", "--steps", "240")
RUN, EXPORT = Path("runs/detector/compact-1"), Path("exports/detector-compact-1")


def exit_status(*arguments, program=main):
    with pytest.raises(SystemExit) as stop:
        program(list(map(str, arguments)))
    return stop.value.code


@pytest.fixture(scope="module", autouse=True)
def trained(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        small_detector.shrink(patch)
        patch.chdir(tmp_path_factory.mktemp("detector"))
        patch.setattr(loop, "STEPS_BETWEEN_VALIDATIONS", 1000)
        assert exit_status(*TRAIN) == 0
        assert exit_status("export", "--images", "16") == 0
        yield


@pytest.fixture
def stopped_at_once(monkeypatch):
    """Runs end as if by Ctrl-C before their first step."""

    def save_and_stop(task, run, cluster):
        (run.path / "checkpoint.npz").touch()
        raise KeyboardInterrupt

    for method in ("__init__", "initialize", "enter_start"):
        monkeypatch.setattr(DetectionTask, method, lambda *_: None)
    monkeypatch.setattr(training, "score_start", lambda *_: None)
    monkeypatch.setattr(training, "run_loop", save_and_stop)


def test_the_exported_file_has_learned_the_scenes_and_scores_as_keras_does(capsys):
    scores = []
    for model in (("--run", RUN), (scenes_folder(), "--model", EXPORT / "detector.tflite")):
        assert exit_status("eval", *model, "--json") == 0
        scores.append(json.loads(capsys.readouterr().out))
    in_keras, in_file = scores
    assert in_keras["AP50"] > 0.2 and in_keras["images"] == 40
    assert in_file["AP"] == pytest.approx(in_keras["AP"], abs=0.04)
    assert list(in_file["classes"]) == ["urchin", "starfish", "shell"]
    assert np.sum(in_file["confusion"][:-1]) == in_file["labelled"] and Path(in_file["sheet"]).is_file()


@pytest.mark.parametrize("model", [("--run", RUN), ("--run", EXPORT), ("--model", EXPORT / "detector.tflite")])
def test_eval_leaves_out_the_images_that_were_trained_on_wherever_they_are(model, tmp_path, capsys):
    data = shutil.copytree(scenes_folder(), tmp_path / "moved")
    assert exit_status("eval", data, *model, "--split", "train") == 1
    assert "learned from all 240" in capsys.readouterr().err
    shutil.copy(data / "train/train-007.jpg", data / "val/val-000.jpg")
    assert exit_status("eval", data, *model, "--json") == 0
    scores = json.loads(capsys.readouterr().out)
    assert (scores["images"], scores["training_photos_left_out"], scores["training_record"]) == (39, 1, "complete")


def test_the_file_is_fit_for_phones_and_holds_no_path():
    entry = json.loads((EXPORT / "export.json").read_text())["files"]["detector.tflite"]
    assert entry["phone"]["built_in_ops_only"] and entry["phone"]["static_shapes"]
    assert str(Path.cwd().parent).encode() not in (EXPORT / "detector.tflite").read_bytes()


def test_no_coordinate_is_rounded_to_8_bits():
    (graph,) = schema.ModelT.InitFromPackedBuf((EXPORT / "detector.tflite").read_bytes()).subgraphs
    rounded = [tensor.shape.tolist() for tensor in graph.tensors if tensor.type == schema.TensorType.INT8]
    assert rounded and not [shape for shape in rounded if shape[-1] == 4]


def test_the_gate_refuses_a_file_whose_boxes_are_off():
    labelled = open_split(str(scenes_folder()))
    found = detect_all(Detector(EXPORT / "detector.tflite").detect, labelled)
    assert exporting.compare(labelled, found, found).passes_outright
    assert not exporting.compare(labelled, found, [replace(one, boxes=one.boxes + 12) for one in found]).passes


def test_a_class_that_keeps_its_name_keeps_its_outputs():
    weights = DetectorWeights.load(RUN / "weights.npz")
    old, fresh = weights.arrays, {"class_logits/kernel": np.zeros((32, 3)), "class_logits/bias": np.zeros(3)}
    new = for_classes(weights, ["crab", "Starfish"], fresh)
    np.testing.assert_array_equal(new["class_logits/kernel"], old["class_logits/kernel"][:, [0, 1, 3]] * [0, 1, 1])
    np.testing.assert_array_equal(new["box_deltas/kernel"][:, 4:], old["box_deltas/kernel"][:, 4:8])
    replace(weights, arrays=new, class_names=("crab", "Starfish")).network()


def test_the_same_command_finds_its_unfinished_run_unless_the_classes_changed(stopped_at_once, tmp_path, capsys):
    data = shutil.copytree(scenes_folder(), tmp_path / "data")
    for _ in range(2):
        assert exit_status("train", "--data", data, "--init", RUN, "--epochs", 2) == 130
    assert sorted(path.name for path in RUN.parent.iterdir()) == ["compact-1", "compact-2"]
    settings = RunFolder(RUN.with_name("compact-2"), DetectionTask.RUN_FORMAT).read_settings()
    assert settings["budget"]["steps"] == 2 * 240 // 4 and settings["start"]["samples"] == 240 * 4
    for labels in data.glob("*.json"):
        labels.write_text(labels.read_text().replace("shell", "clam"))
    assert exit_status("train", "--data", data, "--init", RUN, "--epochs", 2) == 1
    assert "other classes" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ((*TRAIN, "--run", RUN), 1, "never overwritten"),
        (("train", "--init", RUN, "--variant", "baseline"), 2, "cannot change a network"),
        (("train", "--init", RUN, "--preset", "paper"), 1, "network of --preset compact"),
        (("train", "--init", "nowhere"), 1, "neither a run"),
        (("export", "--run", RUN, "-o", RUN), 1, "would replace its weights"),
        (("export", "--run", EXPORT), 1, "not a run folder"),
        (("train", "--init", "none", "--variant", "baseline", "--depth", 2), 2, "no attention"),
        (("train", "--init", "none", "--negatives", "nowhere"), 1, "needs a folder of pictures"),
        (("eval", "--sheet", "a.txt"), 2, "must end in"),
        (("eval",), 2, "Name the labelled data"),
    ],
)
def test_a_wrong_call_is_explained(stopped_at_once, capsys, arguments, status, message):
    assert exit_status(*arguments) == status
    assert message in capsys.readouterr().err


def test_negatives_are_trained_on_and_recorded_but_no_labelled_or_held_out_picture(tmp_path, caplog):
    files = [write_image(tmp_path / "land" / name) for name in ("a.jpg", "train/b.jpg", "val/c.jpg")]
    shutil.copy(scenes_folder() / "val/val-003.jpg", tmp_path / "land")
    arguments = ("--init", RUN, "--steps", 3, "--negatives", tmp_path / "land", "--run", tmp_path / "run")
    assert exit_status("train", *arguments) == 0
    assert "are no negatives: 1" in caplog.text
    trained = TrainedRun.open(DetectionTask, tmp_path / "run")
    assert trained.weights.trained_from["negatives"] == 2
    assert trained.training_record().knows(files).tolist() == [True, True, False]


def test_a_run_of_the_first_release_goes_on_with_the_samples_that_it_began_with():
    folder = RunFolder(Path(__file__).parents[1] / "training/stored/detector-run-1", DetectionTask.RUN_FORMAT)
    settings = training.stored_settings(DetectionTask, folder)
    assert (settings.request.negatives, settings.recipe.largest_zoom, settings.recipe.recoloured_share) == (
        None,
        1.45,
        0,
    )


def test_export_keeps_another_models_files(tmp_path, capsys):
    (tmp_path / "detector.tflite").write_bytes(b"mine")
    assert exit_status("export", "--run", RUN, "-o", tmp_path) == 1
    assert "holds another model" in capsys.readouterr().err and (tmp_path / "detector.tflite").read_bytes() == b"mine"


def test_export_never_replaces_a_tilt_models_weights(tmp_path, capsys):
    for name in ("tilt_int8.tflite", "weights.npz"):
        (tmp_path / name).write_bytes(b"mine")
    assert exit_status("export", "--run", RUN, "-o", tmp_path, "--overwrite") == 1
    assert "another kind of model" in capsys.readouterr().err


def test_a_run_keeps_the_images_that_it_held_out_when_its_data_grows(stopped_at_once, tmp_path):
    source = shutil.copytree(scenes_folder(), tmp_path / "data") / "train.json"
    whole = source.read_text()
    fewer = {"images": json.loads(whole)["images"][:200]}
    fewer["annotations"] = [row for row in json.loads(whole)["annotations"] if row["image_id"] < 200]
    source.write_text(json.dumps(json.loads(whole) | fewer))
    assert exit_status("train", "--data", source, "--init", "none", "--run", tmp_path / "run") == 130
    before = open_split(str(source), "val")
    source.write_text(whole)
    shutil.copy(RUN / "weights.npz", tmp_path / "run")
    after = TrainedRun.open(DetectionTask, tmp_path / "run").data().validation
    assert [image.file for image in after.images] == [image.file for image in before.images]


@pytest.mark.parametrize(("size", "is_named"), [(64, True), (512, False)])
def test_objects_too_small_for_the_anchors_are_named(stopped_at_once, tmp_path, caplog, size, is_named):
    assert exit_status("train", "--init", "none", "--size", size, "--run", tmp_path / "run") == 130
    assert ("Raise --size" in caplog.text) == is_named


def test_the_tilt_commands_do_not_take_a_detectors_run_for_theirs(capsys):
    shutil.copytree(RUN, "runs/among-the-tilt-runs")
    assert exit_status("export", program=tilt_keras) == exit_status("export", "--run", RUN, program=tilt_keras) == 1
    errors = capsys.readouterr().err
    assert "no trained run" in errors and "not a tilt-keras run" in errors
