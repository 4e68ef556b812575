"""Compiles exports/android/TiltEstimator.kt with a real Kotlin compiler, and runs it on a JVM."""

import base64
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
# A short-lived JVM spends more on its optimizing compiler than it gets back.
BRIEF_JVM = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC")
DEFAULT_RULES = Rules()


class App:
    """The other end of Driver.kt. An exception in Kotlin becomes a `RuntimeError`."""

    def __init__(self, process):
        self.process = process

    def estimate(self, network, pixels, rotation=0, rules=DEFAULT_RULES, shape=None, **flags):
        shape = ",".join(map(str, shape or (1, network.size, network.size, 3)))
        fields = {"shape": shape, "rotation": rotation} | bitmap_fields(pixels) | asdict(rules) | flags
        tilt, confidence, turn, should_turn, reason, *affine = self._call("estimate", fields, network)
        return SimpleNamespace(
            tilt_deg=float(tilt),
            confidence=float(confidence),
            turn_deg=float(turn),
            should_turn=should_turn == "true",
            reason=reason,
            matrix=np.array(affine, float).reshape(2, 3),
        )

    def levelling(self, width, height, turn, rotation=0, mirrored=False):
        frame = {"width": width, "height": height, "rotation": rotation, "mirrored": mirrored}
        width, height, *affine = self._call("levelling", frame | {"turn": turn})
        return (int(width), int(height)), np.array(affine, float).reshape(2, 3)

    def level(self, pixels, turn, rotation=0, **fields):
        """The levelled bitmap as RGBA."""
        width, argb = self._call("level", bitmap_fields(pixels) | {"turn": turn, "rotation": rotation} | fields)
        return np.roll(np.frombuffer(base64.b64decode(argb), np.uint8).reshape(-1, int(width), 4), -1, axis=-1)

    def _call(self, name, fields, network=None):
        kind, *reply = self._exchange("\t".join(f"{key}={value}" for key, value in ({"call": name} | fields).items()))
        while kind == "run":
            square = np.frombuffer(base64.b64decode(reply[0]), ">f4").reshape(1, network.size, network.size, 3)
            kind, *reply = self._exchange(base64.b64encode(network(square).astype(">f4").tobytes()).decode())
        assert kind in ("done", "threw"), f"{kind} {reply}"
        if kind == "threw":
            raise RuntimeError(reply[0])
        return reply

    def _exchange(self, line):
        print(line, file=self.process.stdin, flush=True)
        return self.process.stdout.readline().rstrip("\n").split("\t")


def bitmap_fields(pixels):
    height, width, channels = pixels.shape
    alpha = pixels[..., 3:] if channels == 4 else np.full((height, width, 1), 255, np.uint8)
    argb = np.concatenate([alpha, pixels[..., :3]], axis=-1)
    return {"width": width, "height": height, "argb": base64.b64encode(argb.tobytes()).decode()}


@pytest.fixture(scope="session")
def drop_in():
    return HERE.parents[1] / "exports" / "android" / "TiltEstimator.kt"


@pytest.fixture(scope="session")
def jvm_environment():
    """With the compiler on PATH, and also the JDK if that came with it."""
    folder = os.environ.get("TILT_TEST_KOTLIN")
    # conda-forge's own bin/kotlinc works only in an activated environment.
    own_programs = [str(Path(folder, part).resolve()) for part in ("libexec/kotlin/bin", "bin") if folder]
    path = os.pathsep.join([*own_programs, os.environ["PATH"]])
    if not shutil.which("kotlinc", path=path):
        assert not folder, f"TILT_TEST_KOTLIN is set, but {folder} has no kotlinc"
        pytest.skip("no Kotlin compiler: run .ci/fetch-kotlin FOLDER, and set TILT_TEST_KOTLIN to that folder")
    return os.environ | {"PATH": path, "JAVA_OPTS": " ".join(("-Xmx1g", *BRIEF_JVM))}


@pytest.fixture(scope="session")
def jar(drop_in, jvm_environment, tmp_path_factory):
    jar = tmp_path_factory.mktemp("kotlin") / "app.jar"
    compiler = shutil.which("kotlinc", path=jvm_environment["PATH"])
    call = [compiler, "-Werror", "-include-runtime", "-d", jar, drop_in, *sorted(HERE.rglob("*.kt"))]
    result = subprocess.run(call, env=jvm_environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return jar


@pytest.fixture(scope="session")
def app(jar, jvm_environment):
    java = shutil.which("java", path=jvm_environment["PATH"])
    call = [java, *BRIEF_JVM, "-Dfile.encoding=UTF-8", "-Dstdout.encoding=UTF-8", "-cp", jar, "DriverKt"]
    with subprocess.Popen(call, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8") as process:
        yield App(process)
