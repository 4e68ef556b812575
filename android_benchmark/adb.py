"""The adb client, with the failures that it hides turned into errors."""

import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

from android_benchmark.devices import choose_device, parse_devices
from tilt_keras.core.errors import TiltError

QUICK_S = 60.0


class NoAnswer(TiltError):
    """A command ran out of time. `output` is what it had printed."""

    def __init__(self, seconds: float, output: str) -> None:
        super().__init__(f"adb gave no answer in {seconds:g} s. Replug the phone, run `adb kill-server` and try again.")
        self.output = output


@dataclass(frozen=True)
class Reply:
    status: int
    output: str


class Adb:
    """One phone: the one with this serial, else ANDROID_SERIAL's, else the only one."""

    def __init__(self, serial: str | None = None) -> None:
        self._program = find_adb()
        listing = self._call(["devices", "-l"], QUICK_S)
        if listing.status:
            raise TiltError(f"adb failed: {listing.output.strip()} Run `adb kill-server` and try again.")
        self.serial = choose_device(parse_devices(listing.output), serial or os.environ.get("ANDROID_SERIAL")).serial

    def shell(self, script: str, timeout_s: float = QUICK_S) -> Reply:
        """Runs text in the phone's shell. Quoting what is in it is the caller's job."""
        # adb exits 0 when the phone vanishes mid-command, so only this marker shows that the command ended.
        marker = f"status-{uuid4().hex}"
        reply = self._call(["-s", self.serial, "shell", f"({script}) 2>&1; echo {marker}=$?"], timeout_s)
        if not (end := re.search(rf"{marker}=(\d+)", reply.output)):
            raise TiltError(
                f"Lost the connection to {self.serial}. Check the cable, see that `adb devices` lists the phone, "
                "and run again."
            )
        return Reply(int(end[1]), reply.output[: end.start()])

    def must(self, script: str) -> None:
        if (reply := self.shell(script)).status:
            raise TiltError(f"The phone refused `{script}`: {reply.output.strip()} Check its free space.")

    def push(self, file: Path, destination: str, timeout_s: float) -> None:
        reply = self._call(["-s", self.serial, "push", str(file.resolve()), destination], timeout_s)
        if reply.status:
            raise TiltError(
                f"Could not copy {file} to the phone: {reply.output.strip()} Check the cable and its free space."
            )

    def _call(self, arguments: list[str], timeout_s: float) -> Reply:
        try:
            done = subprocess.run(
                [self._program, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                timeout=timeout_s,
            )
        except subprocess.TimeoutExpired as error:
            raise NoAnswer(timeout_s, (error.output or b"").decode(errors="replace")) from None
        return Reply(done.returncode, done.stdout.decode(errors="replace"))


def find_adb() -> str:
    folders = os.get_exec_path()
    if sdk := os.environ.get("ANDROID_HOME"):
        folders.append(os.path.join(sdk, "platform-tools"))
    if program := shutil.which("adb", path=os.pathsep.join(folders)):
        return program
    raise TiltError(
        "adb was not found. Install Android's platform tools (https://developer.android.com/tools/releases/"
        "platform-tools) and put them on PATH or set ANDROID_HOME, or pass --host to time this computer."
    )
