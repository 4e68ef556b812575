"""A folder of our own on the phone, and the one process that runs from it."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Self
from uuid import uuid4

from absl import logging

from android_benchmark.adb import Adb, NoAnswer, Reply
from tilt_keras.core.errors import TiltError

CLEAN_UP_S = 15.0


class Workspace:
    """Leaving the `with` block, for whatever reason, ends the process and removes the folder."""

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
        self._adb.must(f"mkdir -p {self._folder}")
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
