"""Binds a stack to one cluster, by the UID of its kube-system namespace.

Everything waits for the first resource, which stops an update. The last ones wait for everything, so they are the
first to go, and stop `pulumi destroy`, which runs no program.
Pulumi's state refers to `BindingProvider` and `GateProvider` by module and name, so those must stay.
"""

from collections.abc import Sequence
from typing import Any

import pulumi
from pulumi import dynamic

from blueprint.cluster.connection import Destination, cluster_id, connect_with
from blueprint.deployment import update_record
from blueprint.deployment.own_provider import OwnProvider
from blueprint.deployment.steps import After

_refreshed: set[str] = set()
"""The clusters whose bindings this process has been asked to refresh."""


def declare(
    position: str,
    destination: Destination,
    live: str,
    accepted: str | None,
    after: After,
    **noted: object,
) -> "Binding":
    """Declares a binding to the cluster `live`, which is empty in a preview of a cluster that does not exist yet.

    What is `noted` is for the next update. Pulumi saves a new value without showing it as a change.
    """
    properties = {**destination.properties, "cluster": live, "accepted": accepted or "", "restored": None, **noted}
    name = f"{destination.prefix}ClusterBinding/{position}"
    return Binding(BindingProvider(), name, properties, pulumi.ResourceOptions(depends_on=after))


def gate(prefix: str, after: Sequence[pulumi.Resource]) -> pulumi.CustomResource:
    """Returns a resource that is created once others are, including all the parts of a component."""
    return Binding(GateProvider(), f"{prefix}ClusterBinding/gate", {}, pulumi.ResourceOptions(depends_on=after))


class GateProvider(OwnProvider):
    def create(self, props: dict[str, Any]) -> dynamic.CreateResult:
        return dynamic.CreateResult("gate", props)


class Binding(dynamic.Resource, module="blueprint", name="ClusterBinding"):
    restored: pulumi.Output[str | None]
    """The id of the last update that began with a refresh and found objects edited by hand."""


def _refusal(context: str, bound: str, live: str) -> str:
    return (
        f"this stack belongs to the cluster {bound}, and context `{context}` leads to another, {live}. "
        "Point the context at the stack's own cluster. "
        f"If that one was rebuilt, run `pulumi config set clusterId {live}` and then `pulumi up --refresh`."
    )


class BindingProvider(OwnProvider):
    inputs = ("context", "cluster")

    def check(self, _olds: dict[str, Any], _news: dict[str, Any]) -> dynamic.CheckResult:
        bound = _olds.get("cluster")
        live = _news["cluster"]
        if not live or bound in (None, live) or _news["accepted"] == live:
            return dynamic.CheckResult(_news, [])
        return dynamic.CheckResult(_news, [dynamic.CheckFailure("cluster", _refusal(_news["context"], bound, live))])

    def create(self, props: dict[str, Any]) -> dynamic.CreateResult:
        return dynamic.CreateResult("binding", props)

    def read(self, id_: str, props: dict[str, Any]) -> dynamic.ReadResult:
        # Pulumi does not tell a program of `--refresh`, but it asks this same process for the differences afterwards.
        _refreshed.add(props["cluster"])
        return dynamic.ReadResult(id_, props)

    def diff(self, _id: str, _olds: dict[str, Any], _news: dict[str, Any]) -> dynamic.DiffResult:
        # `delete` sees only what an update has saved.
        is_first_since_upgrade = "edited" in _news and "edited" not in _olds
        if _restores(_news) or is_first_since_upgrade:
            return dynamic.DiffResult(changes=True)
        return super().diff(_id, _olds, _news)

    def update(self, _id: str, _olds: dict[str, Any], _news: dict[str, Any]) -> dynamic.UpdateResult:
        return dynamic.UpdateResult(_news | {"restored": _news["update"] if _restores(_news) else None})

    def delete(self, _id: str, _props: dict[str, Any]) -> None:
        kubectl = connect_with(_props)
        live = cluster_id(kubectl)
        if live != _props["cluster"]:
            raise pulumi.RunError(_refusal(_props["context"], _props["cluster"], live))
        # Only the first binding has this, and it goes last.
        if "edited" in _props:
            update_record.delete(kubectl)


def _restores(props: dict[str, Any]) -> bool:
    return bool(props.get("edited")) and props["cluster"] in _refreshed
