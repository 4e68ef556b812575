import json
from pathlib import Path

import numpy as np
import pytest

from tilt_keras.export.terms import IMAGENET, NONE_KNOWN, RESEARCH_PHOTOS, terms_of

ROOT = Path(__file__).parents[2]


def run_from(start, **fields):
    return {"start": start, "preset": "default", "data": "photos", "photos": 40, "samples": 640} | fields


@pytest.mark.parametrize("file", sorted(ROOT.glob("exports/*/MODEL_CARD.md")), ids=lambda file: file.parent.name)
def test_shipped_weights_are_for_research_and_so_is_whatever_comes_from_them(file):
    shipped = json.loads(np.load(file.with_name("weights.npz"))["description.json"].item())["trained_from"]
    assert terms_of(shipped).startswith("Research use only")
    assert terms_of(run_from(run_from(run_from(shipped)))) == terms_of(shipped)
    assert terms_of(run_from("random weights", teacher=run_from(shipped))) == terms_of(shipped)


@pytest.mark.parametrize("file", sorted(ROOT.glob("tests/training/stored/weights-*.json")), ids=lambda file: file.stem)
def test_a_fine_tune_of_an_earlier_release_s_weights_inherits_their_terms(file):
    assert terms_of(run_from(json.loads(file.read_text())["trained_from"])) == f"{RESEARCH_PHOTOS} {IMAGENET}"


@pytest.mark.parametrize(
    ("first_run", "terms"),
    [
        (run_from("random weights"), NONE_KNOWN),
        (run_from("timm/resnet50.a1_in1k"), IMAGENET),
        (run_from("mine.safetensors"), "Training began from mine.safetensors, whose terms apply."),
        (run_from("random weights", data="sun397"), "It learned from SUN397, which is for non-commercial research."),
        (run_from("random weights", terms="For the harbour only."), "For the harbour only."),
    ],
)
def test_other_models_have_only_the_terms_of_their_own_sources(first_run, terms):
    assert terms_of(first_run) == terms_of(run_from(first_run)) == terms
