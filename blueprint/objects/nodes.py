"""Generates the patches for existing nodes, which are parts of a Node and never the whole."""

from collections.abc import Iterator

from blueprint.kube.objects import Object, present
from blueprint.plan import Plan, PoolPlan, names
from blueprint.plan.manifest import manifest


def objects(plan: Plan) -> Iterator[Object]:
    for pool in plan.pools.values():
        for name in pool.spec.nodes.names:
            yield node_patch(plan, pool, name)


def node_patch(plan: Plan, pool: PoolPlan, name: str) -> Object:
    labels = pool.labels | {names.OWNER_LABEL: plan.cluster.name}
    spec = present(taints=[taint.model_dump() for taint in pool.taints])
    return manifest("v1", "Node", name, labels=labels, **present(spec=spec))
