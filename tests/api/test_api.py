import pytest

import blueprint
from support.specs import MINIMAL


def test_the_public_names():
    assert sorted(blueprint.__all__) == [
        "CannotRunError",
        "Finding",
        "Platform",
        "SpecError",
        "check",
        "deploy",
        "load",
    ]


def test_find_and_get_never_return_nothing_or_the_wrong_one():
    platform = blueprint.load(str(MINIMAL))
    assert [each["metadata"]["namespace"] for each in platform.find("LocalQueue")] == platform.teams
    assert platform.get("LocalQueue", "default", namespace="research")["spec"] == {"clusterQueue": "research"}
    with pytest.raises(LookupError, match="kind=InferenceService, team=research"):
        platform.find("InferenceService", team="research")
    with pytest.raises(LookupError, match="2 namespaces"):
        platform.get("LocalQueue", "default")


def test_changing_a_loaded_object_changes_no_later_load():
    blueprint.load(MINIMAL).get("ClusterRole", "blueprint-team-member")["rules"][0]["verbs"].clear()
    assert blueprint.load(MINIMAL).get("ClusterRole", "blueprint-team-member")["rules"][0]["verbs"]


def test_a_missing_spec_could_not_be_checked(tmp_path):
    with pytest.raises(blueprint.CannotRunError):
        blueprint.check(tmp_path / "gone")
