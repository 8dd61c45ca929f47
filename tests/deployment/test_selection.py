"""What a quick update selects, from a made-up state and an edited spec. This needs no cluster and no Pulumi."""

import json
import os
import sys

import pytest

from blueprint.compiler.objects.lifecycle import resource_name
from blueprint.compiler.objects.order import prerequisites
from blueprint.compiler.pipeline import compile_spec
from blueprint.deployment import selection as selection_module
from blueprint.deployment.declared import groundwork_hash, guard_of, inputs_of, is_plain_object, type_token
from blueprint.deployment.selection import NotQuickError, select
from blueprint.deployment.update import update
from blueprint.model.plan.manifest import team_of
from support.specs import write

BINDING = "pulumi-python:dynamic/blueprint:ClusterBinding"
SERVICE = "InferenceService/alpha/model"


def saved_resource(type_, name, inputs, after=()):
    dependencies = [resource["urn"] for resource in after]
    return {
        "urn": f"urn:pulumi:prod::shop::{type_}::{name}",
        "type": type_,
        "inputs": inputs,
        "dependencies": dependencies,
    }


def name_of(urn):
    return urn.split("::")[3]


class Stack:
    """A spec to edit, and the state that its last update left."""

    def __init__(self, folder):
        self.file = folder / "spec.yaml"
        self.settings = {"shop:spec": {"value": str(self.file)}}
        self.spec = {
            "version": 1,
            "cluster": {"name": "quick", "kubernetes": "1.34"},
            "pools": {
                "l40s": {"nodes": 4, "cpu": 64, "memory": "512Gi", "gpu": {"model": "L40S", "count": 4}},
                "general": {"nodes": ["cpu-1"], "cpu": 64, "memory": "512Gi"},
            },
            "teams": {name: {"groups": [name], "gpus": {"l40s": 1}} for name in ("alpha", "beta", "gamma")},
        }
        self.teams = self.spec["teams"]
        self.teams["alpha"]["services"] = {"model": {"runtime": "sklearn", "model": "s3://models/v1"}}
        self.resources = self._deploy()
        self.state = {"deployment": {"resources": self.resources}}

    def _deploy(self):
        compiled = compile_spec(write(self.file, json.dumps(self.spec)))
        bound = {"context": "prod", "cluster": "uid", "groundwork": groundwork_hash(compiled)}
        objects = []
        for item in filter(is_plain_object, compiled.objects):
            after = [
                earlier
                for earlier in objects
                if earlier["inputs"]["kind"] in prerequisites(item["kind"])
                and team_of(earlier["inputs"]) in ("", team_of(item))
            ]
            type_ = type_token(item["apiVersion"], item["kind"])
            objects.append(saved_resource(type_, resource_name(item), json.loads(json.dumps(inputs_of(item))), after))
        resources = [
            saved_resource("pulumi:pulumi:Stack", "shop-prod", {}),
            saved_resource(BINDING, "ClusterBinding/first", dict(bound)),
            saved_resource("pulumi:providers:kubernetes", "cluster", {}),
            saved_resource("pulumi-python:dynamic/blueprint:Node", "Node/cpu-1", {}),
            *objects,
        ]
        for team in ("", *self.teams):
            guarded = [resource for resource in objects if team_of(resource["inputs"]) == team]
            resources.append(saved_resource(BINDING, f"ClusterBinding/{guard_of(team)}", dict(bound), guarded))
        return resources

    def saved(self, name):
        return next(resource for resource in self.resources if name_of(resource["urn"]) == name)

    def objects_of(self, team):
        objects = [resource for resource in self.resources if "kind" in resource["inputs"]]
        return {name_of(resource["urn"]) for resource in objects if team_of(resource["inputs"]) == team}

    def select(self):
        write(self.file, json.dumps(self.spec))
        return select(self.state, self.settings)

    def targets(self):
        return {name_of(urn) for urn in self.select().targets}

    def reason(self):
        with pytest.raises(NotQuickError) as raised:
            self.select()
        return str(raised.value)


@pytest.fixture
def stack(tmp_path, monkeypatch):
    # The program is the Python files of the current folder.
    monkeypatch.chdir(tmp_path)
    return Stack(tmp_path)


def bindings(*teams):
    return {f"ClusterBinding/{guard_of(team)}" for team in ("", *teams)}


def test_without_an_edit_only_the_last_binding_is_a_target(stack):
    selection = stack.select()
    assert (selection.changed, selection.context, selection.cluster) == (0, "prod", "uid")
    assert stack.targets() == {"ClusterBinding/last"}
    assert stack.objects_of("") | {"Node/cpu-1"} <= set(selection.declared)
    assert stack.objects_of("alpha").isdisjoint(selection.declared)


def test_an_edit_targets_all_of_its_team_and_nothing_of_another(stack):
    stack.teams["alpha"]["services"]["model"]["model"] = "s3://models/v2"
    assert stack.targets() == stack.objects_of("alpha") | bindings("alpha")
    assert stack.objects_of("alpha") <= set(stack.select().declared)
    assert stack.objects_of("beta").isdisjoint(stack.select().declared)


def test_a_new_team_targets_its_objects_and_the_cohort_that_it_takes_from(stack):
    stack.teams["new"] = {"groups": ["new"], "gpus": {"l40s": 1}}
    its_objects = {name.replace("beta", "new") for name in stack.objects_of("beta")}
    assert stack.targets() == its_objects | {"Cohort/blueprint"} | bindings("new")
    assert "urn:pulumi:prod::shop::kubernetes:core/v1:Namespace::Namespace/new" in stack.select().targets


def test_a_removed_object_is_a_target_and_is_not_declared(stack):
    del stack.teams["alpha"]["services"]
    assert SERVICE in stack.targets()
    assert SERVICE not in stack.select().declared


def test_what_waits_for_a_changed_shared_object_is_a_target_and_is_declared(stack):
    stack.saved("ClusterRole/blueprint-team-member")["inputs"]["rules"].pop()
    waiting = "RoleBinding/beta/blueprint-team-member"
    assert stack.select().changed == 1
    assert {waiting} | bindings("beta") <= stack.targets()
    assert "Namespace/beta" not in stack.targets()
    assert stack.objects_of("beta") <= set(stack.select().declared)


def test_an_object_that_failed_to_become_ready_is_tried_again(stack):
    stack.saved("ClusterQueue/beta")["initErrors"] = ["timed out"]
    assert stack.targets() == stack.objects_of("beta") | bindings("beta")


def test_a_null_is_the_same_as_a_missing_key(stack):
    stack.saved(SERVICE)["inputs"]["status"] = None
    assert stack.select().changed == 0


def test_without_a_setting_the_spec_is_the_stacks_folder(stack, tmp_path):
    stack.file = tmp_path / "stacks/prod/platform.yaml"
    stack.settings = {}
    stack.teams["beta"]["groups"].append("more")
    assert stack.targets() == stack.objects_of("beta") | bindings("beta")


def test_a_first_update_is_whole_without_a_reason(stack):
    stack.state = {"deployment": None}
    assert stack.reason() == ""


def test_a_spec_that_cannot_be_read_is_left_for_the_program_to_report(stack):
    stack.spec["pools"] = 3
    assert stack.reason() == ""


@pytest.mark.parametrize("binding", ["ClusterBinding/first", "ClusterBinding/last"])
def test_both_bindings_must_hold_the_groundwork(stack, binding):
    stack.saved(binding)["inputs"]["groundwork"] = "of another update"
    assert stack.reason() == "add-ons, nodes or the program may have changed"
    stack.saved(binding)["inputs"]["groundwork"] = ""
    assert stack.reason() == ""


@pytest.mark.parametrize("edit", ["add-on", "node", "__main__.py", "infra/buckets.py"])
def test_other_groundwork_updates_the_whole_stack(stack, tmp_path, edit):
    if edit == "add-on":
        stack.spec["addons"] = {"keda": "install"}
    elif edit == "node":
        stack.spec["pools"]["general"]["nodes"].append("cpu-2")
    else:
        write(tmp_path / edit, "import blueprint")
    assert stack.reason() == "add-ons, nodes or the program may have changed"


def test_pending_operations_update_the_whole_stack(stack):
    stack.state["deployment"]["pending_operations"] = [{"type": "creating"}]
    assert stack.select().changed == 0
    stack.state["deployment"]["pending_operations"] = [{"type": "updating"}]
    assert stack.reason() == "the last update did not finish"


@pytest.mark.parametrize("mark", ["delete", "pendingReplacement"])
def test_a_half_replaced_resource_updates_the_whole_stack(stack, mark):
    stack.saved(SERVICE)[mark] = True
    assert stack.reason() == "the last update did not finish"


def test_a_resource_of_the_users_own_updates_the_whole_stack(stack):
    stack.resources.append(saved_resource("aws:s3/bucket:Bucket", "models", {}))
    assert stack.reason() == "models is the program's own"


def test_handing_a_service_back_updates_the_whole_stack_once(stack):
    stack.teams["alpha"]["services"]["model"]["managed"] = False
    assert stack.reason() == "a service is handed back"
    for name in stack.objects_of("alpha"):
        stack.saved(name)["retainOnDelete"] = True
    assert SERVICE not in stack.select().declared


@pytest.mark.parametrize(("key", "value"), [("value", 1), ("apiVersion", "scheduling.k8s.io/v1beta1")])
def test_a_replacement_updates_the_whole_stack(stack, key, value):
    stack.saved("PriorityClass/blueprint-training")["inputs"][key] = value
    assert stack.reason() == "PriorityClass/blueprint-training is replaced"


def test_many_targets_update_the_whole_stack(stack, monkeypatch):
    monkeypatch.setattr(selection_module, "_MOST_TARGETS", 5)
    stack.teams["beta"]["groups"].append("more")
    assert stack.reason() == "the change touches many objects"


@pytest.mark.parametrize(
    ("context", "cluster", "nodes", "reason"),
    [
        ("prod", "uid", ["Node/cpu-1"], None),
        ("test", "uid", ["Node/cpu-1"], "the stack's context or cluster is not that of the last update"),
        ("prod", "other", ["Node/cpu-1"], "the stack's context or cluster is not that of the last update"),
        ("prod", "uid", ["Node/cpu-1", "Node/cpu-2"], "the pools' selectors match other nodes now"),
    ],
)
def test_the_program_compares_the_selection_with_the_cluster(stack, context, cluster, nodes, reason):
    assert stack.select().why_outdated(context, cluster, nodes, "") == reason


def test_an_update_that_the_state_never_heard_of_calls_for_a_whole_one(stack):
    assert stack.select().why_outdated("prod", "uid", ["Node/cpu-1"], "killed") == "the last update did not finish"


FAKE_PULUMI = """
import pathlib, sys

if sys.argv[1] != "up":
    print(pathlib.Path(sys.argv[1] + ".json").read_text())
    sys.exit()
with open("updates", "a") as log:
    print("quick" if any(flag.startswith("--target=") for flag in sys.argv) else "whole", file=log)

from blueprint.deployment import handover

received = handover.received()
cluster = pathlib.Path("cluster").read_text()
if received and (reason := received.read_selection().why_outdated("prod", cluster, ["Node/cpu-1"], "")):
    received.write_objection(reason)
    sys.exit(1)
"""


@pytest.mark.parametrize(("cluster", "updates"), [("uid", ["quick"]), ("other", ["quick", "whole"])])
def test_up_starts_again_with_the_whole_stack_if_the_program_objects(stack, tmp_path, monkeypatch, cluster, updates):
    write(tmp_path / "bin/pulumi", f"#!{sys.executable}{FAKE_PULUMI}").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
    write(tmp_path / "stack.json", json.dumps(stack.state))
    write(tmp_path / "config.json", json.dumps(stack.settings))
    write(tmp_path / "cluster", cluster)
    assert update(stack=None, yes=True, everything=False, more=())
    assert (tmp_path / "updates").read_text().split() == updates
