"""Nothing that was released has gone. The specs in specs/ are as users stored them, so they are never edited."""

import importlib
import pickle

import pytest

from release.surface import SURFACES, recorded


@pytest.mark.parametrize("surface", SURFACES)
def test_nothing_released_is_gone_or_changed(surface):
    released = recorded(surface)
    assert len(released) > 20
    assert sorted(released - set(SURFACES[surface]())) == []


@pytest.mark.parametrize(
    ("module", "name"),
    [("node_resource", "NodeProvider"), ("cluster_entry", "EntryProvider"), ("binding", "BindingProvider")],
)
def test_a_provider_is_pickled_under_the_name_that_released_states_hold(module, name):
    provider = getattr(importlib.import_module(f"blueprint.deployment.{module}"), name)
    assert pickle.dumps(provider, 0).startswith(f"cblueprint.deployment.{module}\n{name}\n".encode())
