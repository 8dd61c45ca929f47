"""Holds the spec's objects against those in the cluster: whose they are, and which would be lost."""

import json
from collections.abc import Iterator
from typing import NamedTuple

from blueprint.findings import Finding, rules
from blueprint.kube.kubectl import Kubectl
from blueprint.kube.objects import Object, field_at, identity, labels_of
from blueprint.objects.lifecycle import how_to_remove, immutable_fields, is_patch, is_protected
from blueprint.plan import names
from blueprint.plan.compiled import Compiled
from blueprint.plan.manifest import team_of

Served = dict[tuple[str, str], str]
"""The name that kubectl lists each kind by, by API version and kind."""


class Foreign(NamedTuple):
    ours: Object
    live: Object
    resource: str

    @property
    def owner(self) -> str | None:
        return labels_of(self.live).get(names.OWNER_LABEL)


def served_kinds(kubectl: Kubectl, objects: list[Object]) -> Served:
    wanted, served = {(item["apiVersion"], item["kind"]) for item in objects}, {}
    for line in kubectl.api_resources("--no-headers"):
        resource, *_, api_version, _, kind = line.split()
        group, _, version = api_version.rpartition("/")
        served[api_version, kind] = resource + (f".{version}.{group}" if group else "")
    # That lists one version of each kind, and a group may serve more.
    unlisted = {api_version for api_version, _ in wanted - served.keys()}
    for api_version in unlisted & set(kubectl.run("api-versions").split()) if unlisted else ():
        group, _, version = api_version.rpartition("/")
        for each in json.loads(kubectl.run("get", f"--raw=/{'apis' if group else 'api'}/{api_version}"))["resources"]:
            if "/" not in each["name"]:
                served[api_version, each["kind"]] = each["name"] + (f".{version}.{group}" if group else "")
    return {key: resource for key, resource in served.items() if key in wanted}


def foreign_objects(compiled: Compiled, served: Served, kubectl: Kubectl) -> list[Foreign]:
    wanted = {
        identity(item): (item, resource)
        for item in compiled.objects
        if not is_patch(item) and (resource := served.get((item["apiVersion"], item["kind"])))
    }
    kinds = ",".join(sorted({resource for _, resource in wanted.values()}))
    others = kubectl.items(kinds, "--all-namespaces", f"--selector={names.OWNER_LABEL}!={compiled.plan.cluster.name}")
    return [Foreign(found[0], live, found[1]) for live in others if (found := wanted.get(identity(live)))]


def not_ours(compiled: Compiled, foreign: Foreign) -> Finding:
    key = identity(foreign.live)
    if foreign.owner:
        message, fix = f"belongs to the spec `{foreign.owner}`", "Use another name, or set `cluster.name` back."
    else:
        message, fix = "Blueprint did not create it", "Use another name, or hand it over with `blueprint adopt SPEC`."
    return compiled.finding(rules.NOT_OURS, foreign.ours, f"{key} already exists, and {message}", fix)


def immutable_differences(ours: Object, live: Object) -> list[str]:
    """A field that the spec leaves out is the cluster's to fill in."""
    return [
        ".".join(path)
        for path in immutable_fields(ours["kind"])
        if (wanted := field_at(ours, path)) is not None and wanted != field_at(live, path)
    ]


def data_at_risk(compiled: Compiled, kubectl: Kubectl) -> Iterator[Finding]:
    """Pulumi's own protection speaks only after the other changes are made."""
    owned = f"--selector={names.TEAM_LABEL},{names.OWNER_LABEL}={compiled.plan.cluster.name}"
    live = kubectl.items("namespaces,persistentvolumeclaims", "--all-namespaces", owned)
    staying = {identity(item): item for item in compiled.objects}
    leaving = {identity(item).name for item in live if item["kind"] == "Namespace" and identity(item) not in staying}
    for item in live:
        key = identity(item)
        if not is_protected(item) or key.namespace in leaving or "deletionTimestamp" in item["metadata"]:
            continue
        if key not in staying:
            message = f"{key} of team `{team_of(item)}` has left the spec, and would be deleted with its data"
            yield compiled.finding(rules.DATA_AT_RISK, ("teams", team_of(item)), message, how_to_remove(item))
        elif fields := immutable_differences(staying[key], item):
            message = f"{key} cannot change its {fields[0]}, and would be replaced with an empty one"
            yield compiled.finding(rules.DATA_AT_RISK, staying[key], message, how_to_remove(item))
