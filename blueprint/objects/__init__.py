"""Plan in, Kubernetes objects out, as plain data: one module for each upstream system."""

from collections.abc import Iterable

from blueprint.objects import (
    addons,
    alerts,
    autoscaling,
    dashboards,
    gateway,
    guardrails,
    injection,
    kserve,
    kserve_llm,
    kueue,
    monitors,
    network,
    node_pools,
    nodes,
    order,
    quotas,
    rbac,
    tenancy,
    volcano,
)
from blueprint.objects.manifest import Object
from blueprint.plan import names
from blueprint.plan.cluster import Plan


def build_objects(plan: Plan, extras: Iterable[Object] = ()) -> list[Object]:
    systems = [
        nodes,
        tenancy,
        rbac,
        network,
        quotas,
        guardrails,
        injection,
        kserve,
        kserve_llm,
        autoscaling,
        gateway,
    ]
    systems += [node_pools, addons]
    systems.append(kueue if plan.cluster.scheduler == "kueue" else volcano)
    if plan.cluster.monitoring.enabled:
        systems += [monitors, alerts, dashboards]
    objects = [item for system in systems for item in system.objects(plan)] + list(extras)
    for item in objects:
        item["metadata"]["labels"] = item["metadata"]["labels"] | {names.OWNER_LABEL: plan.cluster.name}
    return sorted(objects, key=order.sort_key)
