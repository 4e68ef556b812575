import random

import pytest

from android_benchmark.device import (
    Cooling,
    Heat,
    Properties,
    affinity_mask,
    choose_cores,
    parse_frequencies,
    parse_heat,
    parse_properties,
)
from tilt_keras.core.errors import TiltError


@pytest.mark.parametrize(
    ("stem", "model", "soc", "android"),
    [
        ("getprop-sm6350-android11-no-soc", "BE2028", "lito", "11"),
        ("getprop-sm7325-android12", "22101320G", "QTI SM7325", "12"),
        ("getprop-sm8635-android15", "24069PC21I", "QTI SM8635", "15"),
    ],
)
def test_published_properties_are_read(published, stem, model, soc, android):
    assert parse_properties(published(stem)) == Properties(model, soc, android, ("arm64-v8a",), emulated=False)


def test_any_model_name_is_read_back_among_empty_and_broken_lines():
    chance = random.Random(0)
    for _ in range(300):
        name = "".join(chance.choices("a 1[]:'é", k=chance.randint(1, 12)))
        lines = [f"[ro.product.model]: [{name}]", "[ro.soc.model]: []", "[history]: [a\nb]", "[ro.kernel.qemu]: [1]"]
        lines += ["[ro.product.cpu.abi]: [x86_64]", "[ro.product.cpu.abilist]: [x86_64,x86]"]
        chance.shuffle(lines)
        assert parse_properties("\r\n".join(lines)) == Properties(
            name, "unknown SoC", "unknown", ("x86_64", "x86"), True
        )


def test_a_device_without_android_is_refused():
    with pytest.raises(TiltError, match="not running Android"):
        parse_properties("sh: getprop: not found\n")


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


@pytest.mark.parametrize(
    ("stem", "expected", "throttled"),
    [
        ("thermalservice-hal2-status0", Heat(0, False, skin_c=33.136, cpu_c=36.2), False),
        ("thermalservice-samsung-aidl", Heat(0, False, skin_c=28.2, cpu_c=34.6), False),
        ("thermalservice-throttled-status2", Heat(2, True, skin_c=44.637, cpu_c=48.2), True),
    ],
)
def test_published_dumps_give_current_temperatures_and_not_cached_ones(published, stem, expected, throttled):
    heat = parse_heat(published(stem), "")
    assert (heat, heat.throttled) == (expected, throttled)


@pytest.mark.parametrize(
    ("stem", "celsius", "percent"),
    [("battery-plain", 28.0, 44), ("battery-pad-fields", 24.5, 97), ("battery-oneplus-vendor-block", 32.5, 87)],
)
def test_without_a_thermal_service_the_battery_gives_the_temperature(published, stem, celsius, percent):
    heat = parse_heat("Can't find service: thermalservice\n", published(stem))
    assert (heat.status, heat.body_c, heat.battery_percent) == (None, celsius, percent)


def test_limited_clocks_count_as_throttling_before_the_status_rises():
    dump = "Thermal Status: 0\nCurrent cooling devices from HAL:\n\tCoolingDevice{mValue=3, mType=%d, mName=a}\n"
    cpu, charger = 2, 1
    assert parse_heat(dump % cpu, "").throttled
    assert not parse_heat(dump % charger, "").throttled


def test_a_damaged_dump_never_gives_a_stale_temperature(damaged):
    sensor = "\tTemperature{mValue=%s, mType=3, mName=skin, mStatus=0}\n"
    dump = f"Thermal Status: 0\nCached temperatures:\n{sensor % 77.7}Current temperatures from HAL:\n{sensor % 31.5}"
    readings = {parse_heat(variant, variant).skin_c for variant in damaged(dump)}
    assert {31.5, None} <= readings
    assert 77.7 not in readings


def cooling_through(readings, patience_s=10):
    pauses = []
    return Cooling(iter(readings).__next__, patience_s, pauses.append), pauses


def test_a_warm_phone_is_waited_for_until_it_is_near_its_first_temperature():
    cooling, pauses = cooling_through([Heat(skin_c=celsius) for celsius in (30, 31, 35, 33, 31.5)], patience_s=60)
    assert [cooling.wait().skin_c for _ in range(3)] == [30, 31, 31.5]
    assert (pauses, cooling.gave_up) == ([5, 5], False)


def test_a_phone_that_is_throttled_at_the_start_is_waited_for():
    cooling, pauses = cooling_through([Heat(status=2), Heat(status=0)])
    assert not cooling.wait().throttled
    assert pauses == [5]


def test_a_phone_that_never_cools_is_waited_for_only_once():
    cooling, pauses = cooling_through([Heat(0, skin_c=30), *[Heat(1, skin_c=40)] * 9], patience_s=7)
    assert [cooling.wait().throttled for _ in range(4)] == [False, True, True, True]
    assert (pauses, cooling.gave_up) == ([5, 2], True)
