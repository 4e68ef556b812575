"""Picks the phone from `adb devices -l`, or says what keeps it from being used."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from tilt_keras.core.errors import TiltError

STATES = "device|offline|unauthorized|authorizing|connecting|no permissions|bootloader|recovery|rescue|sideload|unknown"
# A serial can hold spaces, as in "(no serial number)" and some wireless names.
LINE = re.compile(rf"(\S.*?)\s+({STATES})(?:\s.*)?")
ADVICE = {
    "unauthorized": 'Unlock it and accept the "Allow USB debugging" prompt. If there is none, replug the cable.',
    "offline": "Replug the cable, or run `adb reconnect offline`.",
    "no permissions": "This user may not open its USB port. Install your system's udev rules for Android, join the "
    "plugdev group, and replug the cable.",
}


@dataclass(frozen=True)
class Device:
    serial: str
    state: str
    model: str | None = None


def parse_devices(listing: str) -> list[Device]:
    devices = []
    for line in listing.partition("List of devices attached")[2].splitlines():
        if not line.startswith("*") and (match := LINE.fullmatch(line)):
            model = re.search(r" model:(\S+)", line)
            devices.append(Device(match[1], match[2], model[1] if model else None))
    return devices


def choose_device(devices: Sequence[Device], serial: str | None) -> Device:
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
