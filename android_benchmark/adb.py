"""The adb client: choosing the phone, running commands on it, and leaving nothing there."""

import os
import posixpath
import re
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from uuid import uuid4

from absl import logging

from tilt_keras.core.errors import TiltError

QUICK_S, CLEAN_UP_S = 60.0, 15.0

STATES = "device|offline|unauthorized|authorizing|connecting|no permissions|bootloader|recovery|rescue|sideload|unknown"
# A serial can hold spaces, as in "(no serial number)" and some wireless names.
DEVICE_LINE = re.compile(rf"(\S.*?)\s+({STATES})(?:\s.*)?")
ADVICE = {
    "unauthorized": 'Unlock it and accept the "Allow USB debugging" prompt. If there is none, replug the cable.',
    "offline": "Replug the cable, or run `adb reconnect offline`.",
    "no permissions": "This user may not open its USB port. Install your system's udev rules for Android, join the "
    "plugdev group, and replug the cable.",
}


class NoAnswer(TiltError):
    """A command ran out of time. `output` is what it had printed."""

    def __init__(self, seconds: float, output: str) -> None:
        super().__init__(f"adb gave no answer in {seconds:g} s. Replug the phone, run `adb kill-server` and try again.")
        self.output = output


@dataclass(frozen=True)
class Reply:
    status: int
    output: str


@dataclass(frozen=True)
class Device:
    serial: str
    state: str
    model: str | None = None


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


class Workspace:
    """A folder on the phone and the one process that runs from it. Leaving the `with` block in any way removes both."""

    def __init__(self, adb: Adb, timeout_s: float) -> None:
        self._adb, self._timeout_s = adb, timeout_s
        self._folder = f"/data/local/tmp/android-benchmark-{uuid4().hex[:8]}"
        self._pid_file = f"{self._folder}/pid"
        self._kill = f"[ ! -f {self._pid_file} ] || kill -9 $(cat {self._pid_file}); rm -f {self._pid_file}"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        try:
            removed = self._adb.shell(f"{self._kill}; rm -rf {self._folder}", CLEAN_UP_S).status == 0
        except TiltError:
            removed = False
        if not removed:
            logging.warning("Files may be left on the phone. To remove them: adb shell rm -r %s", self._folder)

    def add(self, file: Path, name: str) -> str:
        """Copies a file over, and returns its path on the phone."""
        path = f"{self._folder}/{name}"
        self._adb.must(shlex.join(["mkdir", "-p", posixpath.dirname(path)]))
        self._adb.push(file, path, max(self._timeout_s, 60))
        self._adb.must(shlex.join(["chmod", "755", path]))
        return path

    def run(self, command: Sequence[str]) -> Reply:
        """Raises NoAnswer, once the process is dead, if it runs out of time."""
        noting_pid = shlex.join(["sh", "-c", f'echo $$ >{self._pid_file}; exec "$@"', "sh", *command])
        try:
            return self._adb.shell(f"{noting_pid}; ended=$?; rm -f {self._pid_file}; exit $ended", self._timeout_s)
        except NoAnswer:
            # Left running, it would slow every later run.
            try:
                self._adb.shell(self._kill, CLEAN_UP_S)
            except NoAnswer as error:
                raise TiltError(str(error)) from None
            raise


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


def parse_devices(listing: str) -> list[Device]:
    """From `adb devices -l`."""
    devices = []
    for line in listing.partition("List of devices attached")[2].splitlines():
        if not line.startswith("*") and (match := DEVICE_LINE.fullmatch(line)):
            model = re.search(r" model:(\S+)", line)
            devices.append(Device(match[1], match[2], model[1] if model else None))
    return devices


def choose_device(devices: Sequence[Device], serial: str | None) -> Device:
    """The phone to use. Otherwise the error says what keeps it from being used."""
    if not devices:
        raise TiltError(
            "No phone is connected. Plug one in with a data cable and turn on USB debugging in its Developer options, "
            "or pass --host to time this computer."
        )
    listed = ", ".join(f"{device.serial} ({device.model or device.state})" for device in devices)
    matching = [device for device in devices if not serial or device.serial == serial]
    if not matching:
        raise TiltError(f"No phone has the serial {serial}. Set --serial or ANDROID_SERIAL to one of: {listed}.")
    if len(matching) > 1:
        raise TiltError(f"Several devices are connected. Choose one with --serial or ANDROID_SERIAL: {listed}.")
    device = matching[0]
    if device.state != "device":
        advice = ADVICE.get(device.state, "Wait until Android has started, and try again.")
        raise TiltError(f'adb lists {device.serial} as "{device.state}". {advice}')
    return device
