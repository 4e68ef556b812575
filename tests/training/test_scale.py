"""The real tasks, on small networks: one device, two virtual devices, and two worker processes on loopback."""

import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest

from tilt_keras.core.errors import UsageError
from tilt_keras.models.weights import TiltWeights
from tilt_keras.tilt.data import scenes
from tilt_keras.training import devices
from tilt_keras.training.runs import RunFolder


def tf_config(addresses, index):
    return json.dumps({"cluster": {"worker": addresses}, "task": {"type": "worker", "index": index}})


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    scenes.built_in_folder()
    with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
        addresses = [f"127.0.0.1:{server.getsockname()[1]}" for server in (first, second)]
    jobs = {"one": (1, ""), "two devices": (2, "{}")}
    jobs |= {name: (1, tf_config(addresses, index)) for index, name in enumerate(("chief", "worker"))}
    root, processes = tmp_path_factory.mktemp("scale"), {}
    with ExitStack() as stack:
        for name, (count, config) in jobs.items():
            (root / name).mkdir()
            environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2]), "TF_CONFIG": config}
            log = stack.enter_context((root / f"{name}.log").open("w"))
            call = [sys.executable, "-m", "tests.training.one_process", str(count)]
            call.append("float32" if name == "one" else "mixed_float16")
            processes[name] = subprocess.Popen(call, cwd=root / name, env=environment, stdout=log, stderr=log)
            stack.callback(processes[name].kill)
        for name, process in processes.items():
            assert process.wait(timeout=400) == 0, (root / f"{name}.log").read_text()
    return root


@pytest.mark.parametrize("preset", ["default", "paper"])
@pytest.mark.parametrize("many", ["two devices", "chief"])
def test_many_learn_as_one_does_at_the_same_global_batch(folders, many, preset):
    expected, run = RunFolder(folders / "one" / preset), RunFolder(folders / many / preset)
    assert run.read_metrics()[-1]["val_loss"] == pytest.approx(expected.read_metrics()[-1]["val_loss"], rel=1e-4)
    ours, theirs = (TiltWeights.load(folder.weights_file).arrays for folder in (run, expected))
    for name in ("head/output_bias", "top/beta", "stem/mean"):
        assert np.linalg.norm(ours[name] - theirs[name]) < 0.01 * np.linalg.norm(theirs[name]), name


def test_only_the_chief_writes_and_all_workers_stop_resume_and_refuse_together(folders):
    assert not list((folders / "worker").iterdir())
    chief, worker = ((folders / f"{name}.log").read_text() for name in ("chief", "worker"))
    assert "resumed" in chief and "never overwritten" in chief
    assert "resumed" in worker and "Another worker could not go on" in worker


@pytest.mark.parametrize("many", ["two devices", "chief"])
def test_mixed_precision_follows_float32_into_the_int8_phase(folders, many):
    ours, theirs = (TiltWeights.load(folders / name / "mixed/weights.npz") for name in (many, "one"))
    assert ours.int8_trained and ours.arrays["top/beta"].dtype == np.float32
    biases = [weights.arrays["head/output_bias"] for weights in (ours, theirs)]
    assert np.corrcoef(*biases)[0, 1] > 0.9 and not np.allclose(*biases, rtol=1e-5, atol=0)


@pytest.mark.parametrize("config", ["{", tf_config(["a:1", "b:1"], 2), '{"cluster": {"worker": ["a:1", "b:1"]}}'])
def test_a_broken_tf_config_is_explained(monkeypatch, config):
    monkeypatch.setenv("TF_CONFIG", config)
    with pytest.raises(UsageError, match="TF_CONFIG is not usable"):
        devices.training_cluster.__wrapped__()
