"""A `blueprint.Spec` gives the same objects as the dictionary that it was made from."""

import pytest
import yaml

import blueprint
from support.specs import MINIMAL

BASE = yaml.safe_load(MINIMAL.read_text())
OWN_EGRESS = BASE["teams"] | {"research": BASE["teams"]["research"] | {"egress": None}}


@pytest.mark.parametrize(
    "change",
    [
        {"extends": str(MINIMAL), "teams": {"research": None}},
        {"teamDefaults": {"egress": []}, "teams": OWN_EGRESS},
        {"teamDefaults": {"gpus": {"l40s": {"guaranteed": 2, "lend": 0}}}},
    ],
    ids=["a null removes a team", "a null lifts a default", "a short form replaces a default"],
)
def test_what_the_dictionary_says_is_kept(change):
    data = BASE | change
    assert blueprint.load(blueprint.Spec.model_validate(data)).objects == blueprint.load(data).objects


def test_an_edit_in_place_to_a_key_that_was_not_written_is_kept():
    spec = blueprint.Spec.model_validate(BASE)
    spec.teams["research"].viewers.append("finance")
    teams = BASE["teams"] | {"research": BASE["teams"]["research"] | {"viewers": ["finance"]}}
    assert blueprint.load(spec).objects == blueprint.load(BASE | {"teams": teams}).objects
