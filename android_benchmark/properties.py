"""What a phone is, from `getprop`."""

import re
from dataclasses import dataclass

from tilt_keras.core.errors import TiltError


@dataclass(frozen=True)
class Properties:
    model: str
    soc: str
    android: str
    abis: tuple[str, ...]
    emulated: bool


def parse_properties(dump: str) -> Properties:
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
