"""Names the work that has to be requeued when a node changes hands."""

from collections.abc import Iterator
from dataclasses import replace

from blueprint.backends.schedulers import scheduler_of
from blueprint.base.findings import Finding, rules
from blueprint.base.kube.kubectl import Kubectl
from blueprint.base.kube.objects import Object, identity, labels_of
from blueprint.base.text.prose import listed
from blueprint.cluster.preflight.nodes import owners_after_update
from blueprint.cluster.queues import Queues
from blueprint.compiler.objects.nodes import home_labels
from blueprint.model.plan import Compiled, Plan, names
from blueprint.model.snapshot.queues import Misplaced
from blueprint.model.snapshot.snapshot import Snapshot


def read_work(kubectl: Kubectl, compiled: Compiled, snapshot: Snapshot) -> list[Object]:
    """Reads the teams' work, but only if a node changes hands."""
    # A copy, since a snapshot remembers what it has indexed, and this one is still being filled.
    if not _changing_hands(compiled.plan, replace(snapshot)):
        return []
    queued = [resource for resource in scheduler_of(compiled.plan).doctor.RESOURCES if resource in snapshot.resources]
    return kubectl.items(",".join(["pods", "replicasets.apps", *queued]), "--all-namespaces")


def _changing_hands(plan: Plan, snapshot: Snapshot) -> dict[str, dict[str, str]]:
    """Returns the new labels of each node that gets another owner, or none."""
    wanted: dict[str, dict[str, str]] = {}
    for pool in plan.pools.values():
        owners = owners_after_update(pool, snapshot)
        wanted |= {name: home_labels(plan, pool, owner) for name, owner in owners.items()}
    changing = {}
    for node in snapshot.of_kind("Node"):
        name, labels = identity(node).name, labels_of(node)
        is_ours = name in wanted or labels.get(names.OWNER_LABEL) == plan.cluster.name
        if is_ours and labels.get(names.HOME_LABEL) != wanted.get(name, {}).get(names.HOME_LABEL):
            changing[name] = wanted.get(name, {})
    return changing


def work_to_requeue(compiled: Compiled, snapshot: Snapshot) -> Iterator[Finding]:
    changing = _changing_hands(compiled.plan, snapshot)
    if not changing:
        return
    objects = [_relabelled(item, changing) if item["kind"] == "Node" else item for item in snapshot.objects]
    for owner, pieces in Queues(replace(snapshot, objects=objects)).misplaced.items():
        message = f"nodes of `{pieces[0].pool}` change hands, and no owner can evict {owner} until it is requeued"
        fix = f"After the update, {requeue_advice(pieces)}"
        yield compiled.finding(rules.NEEDS_REQUEUE, ("pools", pieces[0].pool), message, fix, severity="warning")


def _relabelled(node: Object, changing: dict[str, dict[str, str]]) -> Object:
    if identity(node).name not in changing:
        return node
    labels = {key: value for key, value in labels_of(node).items() if key != names.HOME_LABEL}
    return node | {"metadata": node["metadata"] | {"labels": labels | changing[identity(node).name]}}


def requeue_advice(pieces: list[Misplaced]) -> str:
    commands = listed((f"`{piece.requeue}`" for piece in pieces), len(pieces))
    outcome = "A bare pod is not made again" if pieces[0].owner.kind == "Pod" else "It stops, and waits in its queue"
    return f"let it end, or run {commands}. {outcome}."
