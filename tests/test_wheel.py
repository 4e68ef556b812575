import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

from tests.stand_ins import sky


def test_the_wheel_alone_measures_a_photo(tmp_path, stand_in):
    (wheel,) = WheelBuilder(str(Path(__file__).parents[1])).build(directory=str(tmp_path), versions=["standard"])
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")
    sky(6).save(tmp_path / "a.jpg")
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    call = [sys.executable, "-m", "tilt_keras", "predict", "--json", "a.jpg"]
    for flags in ([], ["--fast"], ["--model", "mini"]):
        assert "tilt_deg" in json.loads(subprocess.check_output([*call, *flags], cwd=tmp_path, env=environment))
    output = subprocess.check_output([*call, "--fast", "--model", stand_in], cwd=tmp_path, env=environment)
    assert json.loads(output)["tilt_deg"] == pytest.approx(6, abs=1)
    call = [sys.executable, "-m", "tilt_keras.detection", "detect", "--json", "a.jpg"]
    assert "detections" in json.loads(subprocess.check_output(call, cwd=tmp_path, env=environment))
    for model in ("default", "mini", "underwater"):
        assert (tmp_path / "site/tilt_keras/shipped" / model / "weights.npz").is_file()  # for --init shipped
    (about,) = (tmp_path / "site").glob("*.dist-info")
    assert "AND LicenseRef-Research-Only-Weights" in (about / "METADATA").read_text(encoding="utf-8")
    assert "non-commercial research only" in (about / "licenses/LICENSE-WEIGHTS").read_text()
    assert os.path.getsize(wheel) < 30e6  # three models, each with its weights
