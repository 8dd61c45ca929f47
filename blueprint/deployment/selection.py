"""Compares a spec with Pulumi's state, to find the few resources that an edit touches."""

from collections.abc import Iterable
from typing import NamedTuple

from blueprint.base.findings import CannotRunError, SpecError
from blueprint.base.kube.comparison import changed_fields
from blueprint.base.kube.objects import Object, field_at
from blueprint.compiler.objects.lifecycle import immutable_fields, is_handed_back, resource_name
from blueprint.compiler.pipeline import compile_spec
from blueprint.deployment.declared import groundwork_hash, guard_of, inputs_of, is_plain_object, type_token
from blueprint.model.plan import Compiled, Plan
from blueprint.model.plan.manifest import team_of
from blueprint.model.plan.names import OWNER_LABEL

_MOST_TARGETS = 1000
_OUR_TYPES = ("pulumi:pulumi:Stack", "pulumi:providers:", "kubernetes:helm.sh/", "pulumi-python:dynamic/blueprint:")
_FIRST = "ClusterBinding/first"
_LAST = "ClusterBinding/last"

_ByName = dict[str, Object]
"""This holds objects, or resources of the state, by the name of their resource."""


class Selection(NamedTuple):
    """A selection is the part of a stack that a quick update goes through."""

    declared: list[str]
    """The names of the shared resources, and of all that the touched teams' bindings wait for."""
    context: str
    cluster: str
    targets: list[str]
    """The URNs of the resources that Pulumi may change."""
    changed: int
    objects: int
    last_update: str
    """The id of the last update that the state has seen finish."""

    def why_outdated(self, context: str, cluster: str, nodes: Iterable[str], last_started: str) -> str | None:
        """Says why the selection will not do, given what only the program can see, or returns None if it will."""
        if (context, cluster) != (self.context, self.cluster):
            return "the stack's context or cluster is not that of the last update"
        if last_started not in ("", self.last_update):
            return "the last update did not finish"
        if set(nodes) != {name for name in self.declared if name.startswith("Node/")}:
            return "the pools' selectors match other nodes now"
        return None


class NotQuickError(Exception):
    """The message says why the update has to go through every resource. It is empty if that needs no mention."""


def select(state: Object, settings: Object) -> Selection:
    """Returns what to update, given the output of `pulumi stack export` and of `pulumi config --json`."""
    deployment = state.get("deployment") or {}
    saved = {_name_in(resource["urn"]): resource for resource in deployment.get("resources") or ()}
    if _LAST not in saved:
        raise NotQuickError
    if _is_unfinished(deployment):
        raise NotQuickError("the last update did not finish")
    stack_urn, project = saved[_LAST]["urn"].split("::")[:2]
    stack = stack_urn.removeprefix("urn:pulumi:")
    spec = settings.get(f"{project}:spec", {}).get("value") or f"stacks/{stack}"
    try:
        compiled = compile_spec(spec)
    except (SpecError, CannotRunError):
        # The program reports it, with everything else that is wrong.
        raise NotQuickError from None
    _require_same_groundwork(compiled, saved)
    return _compare(compiled, saved, f"{stack_urn}::{project}")


def _name_in(urn: str) -> str:
    _stack, _project, _type, name = urn.split("::", 3)
    return name


def _is_unfinished(deployment: Object) -> bool:
    # Pulumi keeps an interrupted creation on this list for good. The program sees from the cluster if it is recent.
    if any(operation["type"] != "creating" for operation in deployment.get("pending_operations") or ()):
        return True
    return any(resource.get("delete") or resource.get("pendingReplacement") for resource in deployment["resources"])


def _require_same_groundwork(compiled: Compiled, saved: _ByName) -> None:
    # The first is saved as an update starts, and the last only once all of it has succeeded.
    hashes = {field_at(saved.get(binding), ("inputs", "groundwork")) for binding in (_FIRST, _LAST)}
    if not all(hashes):
        raise NotQuickError
    if hashes != {groundwork_hash(compiled)}:
        raise NotQuickError("add-ons, nodes or the program may have changed")


def _compare(compiled: Compiled, saved: _ByName, urn_prefix: str) -> Selection:
    wanted = {resource_name(item): item for item in compiled.objects if is_plain_object(item)}
    deployed = _deployed_objects(saved)
    changed = _removed(compiled.plan, wanted, deployed)
    changed |= {name for name, item in wanted.items() if _differs(item, deployed.get(name))}

    # An object that is both wanted and deployed has the spec's team, and the state's URN.
    teams = {name: team_of(resource["inputs"]) for name, resource in deployed.items()}
    teams |= {name: team_of(item) for name, item in wanted.items()}
    urns = {
        name: f"{urn_prefix}::{type_token(item['apiVersion'], item['kind'])}::{name}" for name, item in wanted.items()
    }
    urns |= {name: resource["urn"] for name, resource in deployed.items()}

    # A team's other objects are targets too, so that Pulumi records what they now wait for.
    changed_teams = {teams[name] for name in changed} - {""}
    touched = {urn for name, urn in urns.items() if name in changed or teams[name] in changed_teams}
    # Pulumi takes a dependent of a target for deleted, unless the program declares it.
    targets = _with_dependents(touched, saved)
    if len(targets) > _MOST_TARGETS:
        raise NotQuickError("the change touches many objects")

    guard_by_team = {team: guard_of(team) for team in set(teams.values())}
    guards = {guard_by_team[teams[name]] for name, urn in urns.items() if urn in targets}
    # The last binding is always a target: with none, Pulumi would delete whatever is not declared.
    guards.add(guard_of(""))
    binding_prefix = saved[_LAST]["urn"].removesuffix("last")
    # Pulumi refuses a target that neither the state nor the program has.
    wanted_guards = {guard_by_team[teams[name]] for name in wanted}
    existing = (guard for guard in guards if guard in wanted_guards or f"ClusterBinding/{guard}" in saved)
    targets |= {binding_prefix + guard for guard in existing}

    declared = list(saved.keys() - deployed.keys())
    declared += [name for name in wanted if guard_by_team[teams[name]] in guards]
    bound = saved[_FIRST]["inputs"]
    last_update = saved[_LAST]["inputs"].get("update", "")
    return Selection(
        declared, bound["context"], bound["cluster"], sorted(targets), len(changed), len(wanted), last_update
    )


def _deployed_objects(saved: _ByName) -> _ByName:
    """Returns the resources that are Blueprint's plain objects. All the others must be Blueprint's too."""
    objects = {}
    for name, resource in saved.items():
        if field_at(resource, ("inputs", "metadata", "labels", OWNER_LABEL)):
            objects[name] = resource
        elif not resource["type"].startswith(_OUR_TYPES):
            raise NotQuickError(f"{name} is the program's own")
    return objects


def _removed(plan: Plan, wanted: _ByName, deployed: _ByName) -> set[str]:
    """Returns the names of the objects to delete. Those of a service that was handed back stay."""
    removed = set()
    for name in deployed.keys() - wanted.keys():
        if not is_handed_back(deployed[name]["inputs"], plan):
            removed.add(name)
        elif not deployed[name].get("retainOnDelete"):
            raise NotQuickError("a service is handed back")
    return removed


def _differs(item: Object, saved: Object | None) -> bool:
    if not saved:
        return True
    if not saved.get("initErrors") and not any(changed_fields(inputs_of(item), saved["inputs"])):
        return False
    for path in [("apiVersion",), *immutable_fields(item["kind"])]:
        if field_at(item, path) != field_at(saved["inputs"], path):
            raise NotQuickError(f"{resource_name(item)} is replaced")
    return True


def _with_dependents(urns: set[str], saved: _ByName) -> set[str]:
    reached = set(urns)
    # One pass is enough, because in Pulumi's state a resource comes after all that it depends on.
    for resource in saved.values():
        if not reached.isdisjoint(resource.get("dependencies") or ()):
            reached.add(resource["urn"])
    return reached
