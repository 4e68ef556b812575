import random

import pytest

from android_benchmark.properties import Properties, parse_properties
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
