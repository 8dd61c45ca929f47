"""Generates the patches for existing nodes, which are parts of a Node and never the whole."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from blueprint.base.kube.objects import Object, identity, labels_of, present
from blueprint.base.text.prose import listed
from blueprint.model.plan import Compiled, Plan, PoolPlan, names
from blueprint.model.plan.home_nodes import Candidate, owners_of
from blueprint.model.plan.manifest import manifest
from blueprint.spec.pools import Taint


def objects(plan: Plan) -> Iterator[Object]:
    return _named_patches(plan, earlier_owners={})


def with_homes_kept(compiled: Compiled, earlier: Iterable[Object]) -> Compiled:
    """Returns the compiled spec with each home on the nodes that it has among some earlier objects."""
    if not any(pool.homes for pool in compiled.plan.pools.values()):
        return compiled
    nodes = (item for item in earlier if item["kind"] == "Node")
    owners = {identity(node).name: labels_of(node).get(names.HOME_LABEL, names.COMMON) for node in nodes}
    patches = {identity(patch): patch for patch in _named_patches(compiled.plan, owners)}
    return replace(compiled, objects=[patches.get(identity(item), item) for item in compiled.objects])


def _named_patches(plan: Plan, earlier_owners: Mapping[str, str]) -> Iterator[Object]:
    """Yields a patch for each node that the spec names. A home keeps the nodes that `earlier_owners` gives it."""
    for pool in plan.pools.values():
        owners = owners_of(pool, (Candidate(name, earlier_owners.get(name, names.COMMON)) for name in pool.node_names))
        for name in pool.spec.nodes.names or pool.spec.out_of_service:
            yield node_patch(plan, pool, name, owners.get(name))


def node_patch(plan: Plan, pool: PoolPlan, name: str, owner: str | None) -> Object:
    """Returns the patch for a node that the spec names or selects. It has an `owner` if the pool has homes."""
    labels = pool.labels | (home_labels(plan, pool, owner) if owner else {})
    taints = pool.taints
    if name in pool.spec.out_of_service:
        taints = [*taints, Taint(key=names.OUT_OF_SERVICE_TAINT, value="true")]
        # The queues find the pool by these labels, so this also keeps off a pod that tolerates every taint.
        queue_labels = (*pool.selector, plan.scheduler.node_group_label)
        labels = {key: value for key, value in labels.items() if key not in queue_labels}
    spec = present(taints=[taint.model_dump() for taint in taints])
    return manifest("v1", "Node", name, labels=labels | {names.OWNER_LABEL: plan.cluster.name}, **present(spec=spec))


def home_patch(plan: Plan, pool: PoolPlan, name: str, owner: str) -> Object:
    """Returns the patch for a node that has the pool's own labels and taints from someone else."""
    return manifest("v1", "Node", name, labels=home_labels(plan, pool, owner) | {names.OWNER_LABEL: plan.cluster.name})


def home_labels(plan: Plan, pool: PoolPlan, owner: str) -> dict[str, str]:
    """Returns the labels by which the queues tell one owner's nodes from the rest of the pool."""
    labels = {names.HOME_LABEL: owner}
    if key := plan.scheduler.node_group_label:
        labels[key] = names.node_group(pool.name, owner)
    return labels


def notes_on_homes(plan: Plan) -> Iterator[str]:
    """Says which labels have to be set by hand where objects are applied without Pulumi."""
    for pool in plan.pools.values():
        if pool.homes and not pool.spec.nodes.names:
            parts = []
            for owner, nodes in pool.parts.items():
                labels = " ".join(f"{key}={value}" for key, value in home_labels(plan, pool, owner).items())
                parts.append(f"{nodes} with `{labels}`")
            yield (
                f"No work starts in `{pool.name}` until its nodes are labelled: {listed(parts, len(parts))}. "
                "`pulumi up` does that. Otherwise label them yourself, or list their names under `nodes`."
            )
