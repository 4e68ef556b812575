import random

import pytest

from android_benchmark.adb import Device, choose_device, parse_devices
from tilt_keras.core.errors import TiltError

LISTED = {
    "devices-l-one-phone": [Device("0000a000", "device", "M2101K9AG")],
    "devices-l-unauthorized": [Device("A0AA00AAA0A", "unauthorized")],
    "devices-l-wireless-emulators": [
        Device("adb-00000AAAA00000-AAa0aA._adb-tls-connect._tcp.", "device", "Pixel_6a"),
        Device("emulator-5554", "device", "sdk_gphone64_arm64"),
        Device("emulator-5556", "device", "sdk_gphone64_arm64"),
    ],
    "devices-short-no-permissions": [Device("(no serial number)", "no permissions")],
    "devices-short-offline": [Device("0a1b2c3d", "offline")],
}


@pytest.mark.parametrize("stem", LISTED)
def test_published_lists_are_read(published, stem):
    assert parse_devices(published(stem)) == LISTED[stem]


@pytest.mark.parametrize(
    ("stem", "serial", "advice"),
    [
        ("devices-l-unauthorized", None, "Allow USB debugging"),
        ("devices-short-offline", None, "adb reconnect"),
        ("devices-short-no-permissions", None, "udev rules"),
        ("devices-l-wireless-emulators", None, "--serial.*Pixel_6a"),
        ("devices-l-one-phone", "another", "one of: 0000a000"),
    ],
)
def test_a_device_that_cannot_be_used_gives_advice(stem, serial, advice):
    with pytest.raises(TiltError, match=advice):
        choose_device(LISTED[stem], serial)


def test_a_serial_chooses_among_several():
    assert choose_device(LISTED["devices-l-wireless-emulators"], "emulator-5556").serial == "emulator-5556"


def test_any_list_is_read_back():
    chance = random.Random(0)
    for _ in range(300):
        serials = [" ".join("".join(chance.choices("aZ09:.-_()", k=5)) for _ in range(words)) for words in (1, 2, 1)]
        devices = [Device(serial, chance.choice(["device", "offline", "recovery"]), "a_device") for serial in serials]
        gap, end = chance.choice(["\t", " ", "      "]), chance.choice(["\n", "\r\n"])
        lines = [f"{device.serial}{gap}{device.state} usb:1-1 model:a_device device:offline" for device in devices]
        assert parse_devices(end.join(["List of devices attached", *lines, ""])) == devices
