"""Compiles exports/android with a real Kotlin compiler against Android's real classes, and runs it on a JVM."""

import base64
import json
import os
import shutil
import subprocess
from dataclasses import asdict
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from tilt_keras.tilt.decision import Rules

HERE = Path(__file__).parent
PROJECT = HERE.parents[1] / "exports" / "android"
# A short-lived JVM spends more on its optimizing compiler than it gets back.
BRIEF_JVM = ("-Xmx1g", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC")
DEFAULT_RULES = Rules()


class App:
    """The other end of Driver.kt. An exception in Kotlin becomes a `RuntimeError`, and a leak fails the test.

    A model has `inputs` and `outputs`, which are shapes by name, and is called as a LiteRT signature is. Given a
    dictionary of models, the app has those as its assets.
    """

    def __init__(self, process):
        self.process = process

    def estimate(self, models, pixels, rotation=0, rules=DEFAULT_RULES, **fields):
        reply = self.call("estimate", models, rotation=rotation, **bitmap_fields(pixels), **asdict(rules), **fields)
        numbers = {name: float(reply[name]) for name in ("tilt_deg", "confidence", "turn_deg")}
        return SimpleNamespace(**numbers, reason=reply["reason"], matrix=_matrix(reply))

    def documented_calls(self, models, pixels, **fields):
        return self.call("documented", models, **bitmap_fields(pixels), **fields)

    def levelling(self, width, height, turn, rotation=0, mirrored=False):
        reply = self.call("levelling", width=width, height=height, turn=turn, rotation=rotation, mirrored=mirrored)
        return tuple(json.loads(reply["size"])), _matrix(reply)

    def level(self, pixels, turn, rotation=0, **fields):
        """The levelled bitmap as RGBA."""
        reply = self.call("level", **bitmap_fields(pixels) | fields, turn=turn, rotation=rotation)
        argb = np.frombuffer(base64.b64decode(reply["argb"]), np.uint8)
        return np.roll(argb.reshape(-1, int(reply["width"]), 4), -1, axis=-1)

    def smooth(self, frames):
        numbers = json.dumps(np.ravel(frames).tolist())[1:-1]
        return json.loads(self.call("smooth", frames=numbers)["tilts"])

    def call(self, call, models=None, no_memory_for="", **fields):
        if not isinstance(models, dict):
            models, fields = {"model.tflite": models}, {"way": "asset", "name": "model.tflite"} | fields
        kind, reply = self._exchange({"call": call, "assets": ",".join(models), "way": "default", "name": ""} | fields)
        while kind in ("open", "run"):
            if kind == "open":
                model = models.get(Path(reply["path"]).name)
                answer = _shape_fields(model) | {"no_memory_for": no_memory_for} if model else {"missing": True}
            else:
                inputs = {name: _floats(text).reshape(model.inputs[name]) for name, text in reply.items()}
                answer = {name: _text(np.asarray(value, ">f4")) for name, value in model(**inputs).items()}
            kind, reply = self._exchange(answer)
        assert reply["leaks"] == "[]"
        if kind == "threw":
            raise RuntimeError(reply["error"])
        return reply

    def _exchange(self, fields):
        print(*(f"{name}={value}" for name, value in fields.items()), sep="\t", file=self.process.stdin, flush=True)
        kind, *reply = self.process.stdout.readline().rstrip("\n").split("\t")
        return kind, dict(field.split("=", 1) for field in reply)


def bitmap_fields(pixels):
    height, width, channels = pixels.shape
    alpha = pixels[..., 3:] if channels == 4 else np.full((height, width, 1), 255, np.uint8)
    return {"width": width, "height": height, "argb": _text(np.concatenate([alpha, pixels[..., :3]], axis=-1))}


def _shape_fields(model):
    return {
        f"serving_default/{side}/{name}": ",".join(map(str, shape))
        for side, shapes in (("in", model.inputs), ("out", model.outputs))
        for name, shape in shapes.items()
    }


def _text(array):
    return base64.b64encode(array.tobytes()).decode()


def _floats(text):
    return np.float32(np.frombuffer(base64.b64decode(text), ">f4"))


def _matrix(reply):
    return np.reshape(json.loads(reply["matrix"]), (2, 3))


class Tools:
    """What .ci/fetch-kotlin gets."""

    def __init__(self, folder):
        self.kotlin = folder / "compiler/libexec/kotlin"
        self.stdlib, self.android = self.kotlin / "lib/kotlin-stdlib.jar", folder / "jars/android-all.jar"
        self.programs = sorted(set(folder.glob("jars/*.jar")) - {self.android})

    def run(self, *command):
        environment = os.environ | {"JAVA_OPTS": " ".join(BRIEF_JVM)}
        done = subprocess.run(list(map(str, command)), env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def compile(self, sources, classes, against):
        self.run(self.kotlin / "bin/kotlinc", "-Werror", "-cp", _class_path(against), "-d", classes, *sources)
        return classes

    def java(self, main, *arguments):
        return self.run("java", *BRIEF_JVM, "-cp", _class_path(self.programs), main, *arguments)


def _class_path(parts):
    return os.pathsep.join(map(str, parts))


@pytest.fixture(scope="session")
def tools():
    if not os.environ.get("TILT_TEST_KOTLIN"):
        pytest.skip("TILT_TEST_KOTLIN is not set to the folder that .ci/fetch-kotlin fills")
    return Tools(Path(os.environ["TILT_TEST_KOTLIN"]).resolve())


@pytest.fixture(scope="session")
def project():
    return PROJECT


@pytest.fixture(scope="session")
def library(tools, tmp_path_factory):
    """The folder of its classes, LiteRT's and the documented calls'."""
    sources = [PROJECT / "tiltkeras/src", HERE / "LiteRt.kt", HERE / "DocumentedCalls.kt"]
    return tools.compile(sources, tmp_path_factory.mktemp("library"), against=[tools.android])


@pytest.fixture(scope="session")
def sample(tools, library, tmp_path_factory):
    """As in Gradle, it does not see LiteRT."""
    module = shutil.copytree(library, tmp_path_factory.mktemp("module") / "m", ignore=shutil.ignore_patterns("com"))
    return tools.compile([PROJECT / "sample/src"], tmp_path_factory.mktemp("sample"), against=[tools.android, module])


@pytest.fixture(scope="session")
def app(tools, library, tmp_path_factory):
    sources = [HERE / "Driver.kt", HERE / "framework_on_a_jvm"]
    classes = [tools.compile(sources, tmp_path_factory.mktemp("driver"), against=[library]), library, tools.stdlib]
    encoding = ["-Dfile.encoding=UTF-8", "-Dstdout.encoding=UTF-8"]
    call = ["java", *BRIEF_JVM, *encoding, "-cp", _class_path(classes), "DriverKt"]
    with subprocess.Popen(call, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8") as process:
        yield App(process)
