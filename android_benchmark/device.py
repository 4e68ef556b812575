"""The state of a phone: what it is, which of its cores are big, and how warm it is."""

import re
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from tqdm import tqdm

from tilt_keras.core.errors import TiltError

CLUSTERS = ("all", "big", "little")
LIST_FREQUENCIES = "grep -H . /sys/devices/system/cpu/cpu[0-9]*/cpufreq/cpuinfo_max_freq"

# Android's sensor types. Types 6 to 8 hold volts, amperes and percentages.
CPU_SENSOR, SKIN_SENSOR = 0, 3
# Android's cooling device types.
CPU_COOLER, GPU_COOLER = 2, 3
READING = re.compile(r"\{mValue=(-?\d+(?:\.\d+)?), mType=(-?\d+),")

MARGIN_C, POLL_S = 2.0, 5.0


@dataclass(frozen=True)
class Properties:
    model: str
    soc: str
    android: str
    abis: tuple[str, ...]
    emulated: bool


def parse_properties(dump: str) -> Properties:
    """From `getprop`."""
    values = dict(re.findall(r"^\[([^\]\n]+)\]: \[(.+)\]\s*$", dump, re.MULTILINE))

    def joined(*keys: str) -> str:
        return " ".join(values[key] for key in keys if key in values)

    abis = joined("ro.product.cpu.abi", "ro.product.cpu.abilist").replace(",", " ").split()
    if not abis:
        raise TiltError("The device reports no ABI, so it is not running Android. Choose another with --serial.")
    return Properties(
        model=joined("ro.product.manufacturer", "ro.product.model") or "unknown model",
        # ro.soc.* came with Android 12. Before it there is only the platform's code name.
        soc=joined("ro.soc.manufacturer", "ro.soc.model") or joined("ro.board.platform") or "unknown SoC",
        android=joined("ro.build.version.release") or "unknown",
        abis=tuple(dict.fromkeys(abis)),
        emulated="1" in (values.get("ro.kernel.qemu"), values.get("ro.boot.qemu")),
    )


def parse_frequencies(listing: str) -> dict[int, int]:
    """Each core's top frequency in kHz."""
    found = re.findall(r"/cpu(\d+)/cpufreq/cpuinfo_max_freq:(\d+)", listing)
    return dict(sorted((int(core), int(khz)) for core, khz in found))


def choose_cores(frequencies: Mapping[int, int], cluster: str) -> list[int]:
    """The little cores are the slowest group, and the big ones are all the others, a prime core included."""
    if cluster == "all":
        return list(frequencies)
    if len(set(frequencies.values())) < 2:
        reason = "gives all its cores the same top frequency" if frequencies else "hides its cores' frequencies"
        raise TiltError(f"The phone {reason}, so its {cluster} cores cannot be found. Leave out --cores.")
    slowest = min(frequencies.values())
    return [core for core, khz in frequencies.items() if (khz == slowest) == (cluster == "little")]


def affinity_mask(cores: Iterable[int]) -> str:
    """As Android's taskset takes it: hexadecimal, without 0x."""
    return f"{sum(1 << core for core in cores):x}"


@dataclass(frozen=True)
class Heat:
    """None stands for what the phone does not report. Before Android 10 that is all but the battery."""

    status: int | None = None
    clocks_limited: bool = False
    skin_c: float | None = None
    cpu_c: float | None = None
    battery_c: float | None = None
    battery_percent: int | None = None

    @property
    def throttled(self) -> bool:
        return bool(self.status) or self.clocks_limited

    @property
    def body_c(self) -> float | None:
        """The slow temperature that governs throttling. The CPU's own swings by tens of degrees in a second."""
        return self.battery_c if self.skin_c is None else self.skin_c


def parse_heat(thermal_dump: str, battery_dump: str) -> Heat:
    """From `dumpsys thermalservice` and `dumpsys battery`."""
    # The "Cached temperatures" that come first are stale.
    sensors = READING.findall(_section(thermal_dump, "Current temperatures from HAL:"))
    coolers = READING.findall(_section(thermal_dump, "Current cooling devices from HAL:"))
    battery = _section(battery_dump, "Current Battery Service state:")
    level, scale, tenths_c = (_whole_number(battery, key) for key in ("level", "scale", "temperature"))
    return Heat(
        status=_whole_number(thermal_dump, "Thermal Status"),
        clocks_limited=any(float(step) > 0 and int(kind) in (CPU_COOLER, GPU_COOLER) for step, kind in coolers),
        skin_c=_hottest(sensors, SKIN_SENSOR),
        cpu_c=_hottest(sensors, CPU_SENSOR),
        battery_c=tenths_c / 10 if tenths_c else None,
        battery_percent=round(100 * level / scale) if level is not None and scale else None,
    )


def _section(dump: str, heading: str) -> str:
    """The indented lines under a heading."""
    return re.split(r"\n(?=\S)", dump.partition(heading)[2], maxsplit=1)[0]


def _whole_number(text: str, key: str) -> int | None:
    match = re.search(rf"^[ \t]*{key}: (-?\d+)\s*$", text, re.MULTILINE)
    return int(match[1]) if match else None


def _hottest(sensors: list[tuple[str, str]], wanted: int) -> float | None:
    # A sensor that is not wired up reads 0.
    return max((float(value) for value, kind in sensors if int(kind) == wanted and float(value)), default=None)


class Cooling:
    """Waits between runs until the phone is about as cool as it was at the start."""

    def __init__(
        self, read: Callable[[], Heat], patience_s: float, sleep: Callable[[float], None] = time.sleep
    ) -> None:
        self._read, self._patience_s, self._sleep = read, patience_s, sleep
        self._baseline_c: float | None = None
        self._stays_throttled = False
        self.gave_up = False

    def wait(self) -> Heat:
        """The reading at which the next run starts."""
        heat, waited_s = self._read(), 0.0
        while self._too_warm(heat) and waited_s < self._patience_s:
            if not waited_s:
                tqdm.write(f"Waiting up to {self._patience_s:g} s for the phone to cool.", file=sys.stderr)
            pause_s = min(POLL_S, self._patience_s - waited_s)
            self._sleep(pause_s)
            waited_s += pause_s
            heat = self._read()
        in_vain = self._too_warm(heat)
        self.gave_up |= in_vain
        # A phone that will not cool, say on a fast charger, sets a new normal. Otherwise every run would wait in full.
        if in_vain or self._baseline_c is None:
            self._baseline_c = heat.body_c
        self._stays_throttled = heat.throttled
        return heat

    def _too_warm(self, heat: Heat) -> bool:
        if heat.throttled and not self._stays_throttled:
            return True
        return heat.body_c is not None and self._baseline_c is not None and heat.body_c > self._baseline_c + MARGIN_C
