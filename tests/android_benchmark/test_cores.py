import random

import pytest

from android_benchmark.cores import affinity_mask, choose_cores, parse_frequencies
from tilt_keras.core.errors import TiltError


def test_the_prime_core_counts_as_big():
    frequencies = dict(enumerate([1804800] * 4 + [2419200] * 3 + [2841600]))
    assert affinity_mask(choose_cores(frequencies, "big")) == "f0"
    assert affinity_mask(choose_cores(frequencies, "little")) == "f"


def test_any_listing_splits_into_slower_little_and_faster_big_cores():
    chance = random.Random(0)
    for _ in range(200):
        khz = dict(enumerate([1_000_000, 3_000_000, *chance.choices([1_000_000, 2_000_000], k=chance.randrange(11))]))
        lines = [f"/sys/devices/system/cpu/cpu{core}/cpufreq/cpuinfo_max_freq:{value}" for core, value in khz.items()]
        lines.append("grep: /sys/devices/system/cpu/cpu40/cpufreq/cpuinfo_max_freq: Permission denied")
        chance.shuffle(lines)
        found = parse_frequencies("\r\n".join(lines))
        big, little = choose_cores(found, "big"), choose_cores(found, "little")
        assert found == khz
        assert sorted(big + little) == list(khz)
        assert max(map(khz.get, little)) < min(map(khz.get, big))


@pytest.mark.parametrize("frequencies", [{}, {0: 2_000_000, 1: 2_000_000}])
def test_cores_that_cannot_be_told_apart_are_not_guessed(frequencies):
    with pytest.raises(TiltError, match="Leave out --cores"):
        choose_cores(frequencies, "big")
