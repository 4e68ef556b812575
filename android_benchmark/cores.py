"""Tells a phone's big cores from its little ones by their top frequencies."""

import re
from collections.abc import Iterable, Mapping

from tilt_keras.core.errors import TiltError

CLUSTERS = ("all", "big", "little")
LIST_FREQUENCIES = "grep -H . /sys/devices/system/cpu/cpu[0-9]*/cpufreq/cpuinfo_max_freq"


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
