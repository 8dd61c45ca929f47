import datetime

import pytest
import yaml

import blueprint
from support.specs import MINIMAL, ROOT


def test_the_public_names():
    assert sorted(blueprint.__all__) == [
        "CannotRunError",
        "Finding",
        "Platform",
        "Spec",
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


@pytest.mark.parametrize("name", ["minimal", "operations", "organisation"])
def test_a_dictionary_and_a_model_give_what_the_file_gives(name):
    path = ROOT / f"tests/specs/{name}.yaml"
    data = yaml.safe_load(path.read_text())
    expected = blueprint.load(path).objects
    assert blueprint.load(data).objects == blueprint.load(blueprint.Spec.model_validate(data)).objects == expected


def test_a_dictionary_can_extend_a_file_and_is_checked_like_one():
    (finding,) = blueprint.check({"extends": MINIMAL, "teams": {"research": {"gpus": {"l40s": "many"}}}})
    assert (finding.file, finding.message.partition(":")[0]) == ("<spec>", "teams.research.gpus.l40s.guaranteed")
    with pytest.raises(blueprint.SpecError, match="the type timedelta"):
        blueprint.load({"extends": MINIMAL, "teams": {"research": {"idleLimit": datetime.timedelta(hours=1)}}})
