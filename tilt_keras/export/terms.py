"""What limits the use of a model, as far as its `trained_from` tells. That holds every run that led to the model."""

from collections.abc import Iterator, Mapping
from typing import Any

RESEARCH_PHOTOS = (
    "Research use only: these are tilt-keras's shipped tilt weights or come from them, and those learned mostly from "
    "photos that are for non-commercial research or state no terms."
)
UNLICENSED_IMAGES = (
    "Research use only: these are tilt-keras's shipped detector weights or come from them, and those learned from "
    "UODD, which states no licence."
)
IMAGENET = "Training began from weights learned on ImageNet, which is for non-commercial research."
NONE_KNOWN = "Only the terms of the pictures that it was trained on apply."

RESEARCH_SETS = {"sun397": "SUN397", "ade20k": "ADE20K"}
# A run may state its `terms`. These shipped ones did not, and their fine-tunes are known by having them in the chain.
UNSTATED = (
    ({"photos": 104800, "samples": 603520, "minutes": 91.0}, RESEARCH_PHOTOS),
    ({"images": 2045, "samples": 38400, "minutes": 45.5}, UNLICENSED_IMAGES),
)


def terms_of(trained_from: Mapping[str, Any]) -> str:
    return " ".join(dict.fromkeys(_sentences(trained_from))) or NONE_KNOWN


def _sentences(run: Mapping[str, Any]) -> Iterator[str]:
    if "terms" in run:
        yield run["terms"]
    yield from (terms for known, terms in UNSTATED if known.items() <= run.items())
    for earlier in run.values():  # the weights that it started from, or a teacher's
        if isinstance(earlier, Mapping):
            yield from _sentences(earlier)
    if isinstance(start := run.get("start"), str) and start != "random weights":
        yield IMAGENET if start.startswith("timm/") else f"Training began from {start}, whose terms apply."
    if name := RESEARCH_SETS.get(str(run.get("data"))):
        yield f"It learned from {name}, which is for non-commercial research."
