"""How a class of one model or set is found in another."""

from collections.abc import Iterable, Sequence


def indices_in(known: Sequence[str], names: Iterable[str]) -> list[int | None]:
    """Each name's place among the known ones. Failing an exact match, letter case and outer spaces are ignored."""
    exact = {name: index for index, name in enumerate(known)}
    folded = {name.strip().casefold(): index for name, index in exact.items()}
    return [exact.get(name, folded.get(name.strip().casefold())) for name in names]
