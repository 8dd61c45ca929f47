"""Binds a stack to one cluster, by the UID of its kube-system namespace.

Everything waits for the first resource, which stops an update. The last waits for everything, so it is the first to
go, and stops `pulumi destroy`, which runs no program.
Pulumi's state refers to `BindingProvider` by module and name, so both must stay.
"""

from typing import Any

import pulumi
from pulumi import dynamic

from blueprint.deployment.connection import cluster_id, connect
from blueprint.deployment.own_provider import OwnProvider


def declare(
    position: str, context: str, live: str, accepted: str | None, after: list[pulumi.Resource]
) -> pulumi.Resource:
    properties = {"context": context, "cluster": live, "accepted": accepted or ""}
    return _Binding(
        BindingProvider(), f"ClusterBinding/{position}", properties, pulumi.ResourceOptions(depends_on=after)
    )


class _Binding(dynamic.Resource, module="blueprint", name="ClusterBinding"):
    pass


def _refusal(context: str, bound: str, live: str) -> str:
    return (
        f"this stack belongs to the cluster {bound}, and context `{context}` leads to another, {live}. "
        "Point the context at the stack's own cluster. "
        f"If that one was rebuilt, run `pulumi config set clusterId {live}` and then `pulumi up --refresh`."
    )


class BindingProvider(OwnProvider):
    inputs = ("context", "cluster")

    def check(self, _olds: dict[str, Any], _news: dict[str, Any]) -> dynamic.CheckResult:
        bound, live = _olds.get("cluster"), _news["cluster"]
        if bound in (None, live) or _news["accepted"] == live:
            return dynamic.CheckResult(_news, [])
        return dynamic.CheckResult(_news, [dynamic.CheckFailure("cluster", _refusal(_news["context"], bound, live))])

    def create(self, props: dict[str, Any]) -> dynamic.CreateResult:
        return dynamic.CreateResult("binding", props)

    def delete(self, _id: str, _props: dict[str, Any]) -> None:
        if (live := cluster_id(connect(_props["context"]))) != _props["cluster"]:
            raise pulumi.RunError(_refusal(_props["context"], _props["cluster"], live))
