"""Patches for existing nodes. These are parts of a Node, never the whole."""

from collections.abc import Iterator

from blueprint.kube.objects import Object, present
from blueprint.plan import names
from blueprint.plan.cluster import Plan
from blueprint.plan.manifest import manifest
from blueprint.plan.pools import PoolPlan


def objects(plan: Plan) -> Iterator[Object]:
    for pool in plan.pools.values():
        for name in pool.spec.nodes.names:
            yield node_patch(plan, pool, name)


def node_patch(plan: Plan, pool: PoolPlan, name: str) -> Object:
    labels = pool.labels | {names.OWNER_LABEL: plan.cluster.name}
    spec = present(taints=[taint.model_dump() for taint in pool.taints])
    return manifest("v1", "Node", name, labels=labels, **present(spec=spec))
