import ctypes.util
import json
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from android_benchmark.results import Results, Target
from android_benchmark.timing import ModelFile, Plan, Setting, Timing, Trial

HERE = Path(__file__).parent
UNSHARE = ["unshare", "-n", "-m", "-p", "-f", "--kill-child"]


@pytest.fixture(params=["\n", "\r\n", "\r\r\n"], ids=["LF", "CRLF", "CRCRLF"])
def published(request, test_data):
    """Reads a published file by its stem, with each kind of line end."""
    return lambda stem: (test_data / "android-output" / f"{stem}.txt").read_text("utf-8").replace("\n", request.param)


@pytest.fixture
def damaged():
    """Yields seeded variants of a text: cut short, with a stretch missing, or with a stray character."""

    def variants(text, count=300):
        chance = random.Random(0)
        for _ in range(count):
            start = chance.randrange(len(text))
            rest = text[start + chance.choice([0, 1, 7, 60, len(text)]) :]
            yield text[:start] + chance.choice(["", "", "\n", "\0", "-", "=", "e", "0", "�"]) + rest

    return variants


@pytest.fixture
def make_model(tmp_path):
    """Writes a chain of one-input ops as a .tflite file. An op that LiteRT does not have makes it fail to load."""

    def make(name="tiny.tflite", ops=("LOGISTIC", "TANH")):
        codes = [getattr(schema.BuiltinOperator, op, schema.BuiltinOperator.CUSTOM) for op in ops]
        graph = schema.SubGraphT(
            tensors=[schema.TensorT(shape=np.int32([1, 4096]), name=f"t{index}") for index in range(len(ops) + 1)],
            operators=[schema.OperatorT(opcodeIndex=at, inputs=[at], outputs=[at + 1]) for at in range(len(ops))],
            inputs=[0],
            outputs=[len(ops)],
        )
        operator_codes = [
            schema.OperatorCodeT(builtinCode=code, deprecatedBuiltinCode=min(code, 127), customCode=op)
            for op, code in zip(ops, codes, strict=True)
        ]
        model = schema.ModelT(version=3, operatorCodes=operator_codes, subgraphs=[graph], buffers=[schema.BufferT()])
        builder = flatbuffers.Builder()
        builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
        file = tmp_path / name
        file.parent.mkdir(exist_ok=True)
        file.write_bytes(builder.Output())
        return file

    return make


@pytest.fixture
def make_trial():
    def make(ms, disturbed=None, delegates=None):
        timing = Timing(50, ms, 0.9 * ms, ms, 1.2 * ms, 30.0, 2 * ms, 12.0, delegates or {"XNNPACK": 1.0})
        return Trial(f"a log of {ms}", timing, disturbed=disturbed)

    return make


@pytest.fixture
def make_results():
    """Results from each model's name and trials."""

    def make(trials_by_name, chip="CPU"):
        trials = {
            (ModelFile(number, Path(name), name, 1000, "0" * 64), Setting(1, chip)): series
            for number, (name, series) in enumerate(trials_by_name.items(), start=1)
        }
        return Results.of(Target("emulator", "Test", "none", "Android 15", "x86_64", "none"), Plan(), trials)

    return make


@pytest.fixture
def qualcomm_sdk(tmp_path):
    """Laid out as Qualcomm's SDK is, with LiteRT's two libraries put at its top. The files are ELF headers."""
    names = {
        (".", 183): "LiteRtDispatch_Qualcomm LiteRtCompilerPlugin_Qualcomm",
        ("lib/aarch64-android", 183): "QnnSystem QnnHtp QnnHtpPrepare QnnHtpV75Stub QnnGpu",
        ("lib/hexagon-v75/unsigned", 164): "QnnHtpV75Skel QnnSystem QnnSaver",
        ("lib/x86_64-linux-clang", 62): "QnnSystem QnnHtp",
    }
    for (place, machine), stems in names.items():
        (folder := tmp_path / "qairt sdk" / place).mkdir(parents=True)
        for stem in stems.split():
            (folder / f"lib{stem}.so").write_bytes(b"\x7fELF" + bytes(14) + bytes([machine, 0]))
    return tmp_path / "qairt sdk"


@pytest.fixture(scope="session")
def unpacked_adb(tmp_path_factory):
    if not os.environ.get("TILT_TEST_ADB"):
        pytest.skip("TILT_TEST_ADB is not set to the folder that .ci/fetch-adb fills")
    probe = [*UNSHARE, "mount", "-t", "tmpfs", "none", tmp_path_factory.mktemp("probe")]
    tools = shutil.which("unshare") and ctypes.util.find_library("seccomp")
    if not tools or subprocess.run(probe, capture_output=True).returncode:
        pytest.skip("adbd cannot be isolated here: that takes Linux, root and libseccomp")
    return Path(os.environ["TILT_TEST_ADB"]).resolve()


@pytest.fixture
def on_device(unpacked_adb, tmp_path):
    """Runs the command against a real adbd in a sandbox of its own. isolated_device.py lists what a job can ask."""

    def run(*arguments, **job):
        job |= {"adb": str(unpacked_adb), "work": str(tmp_path), "arguments": list(map(str, arguments))}
        command = [*UNSHARE, sys.executable, "-P", HERE / "isolated_device.py", json.dumps(job)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=180)
        assert done.returncode == 0, done.stderr
        outcome = json.loads(done.stdout)
        assert "Traceback" not in outcome["stderr"]
        return outcome

    return run
