"""Divides the pods that hold a pool's GPUs into the pieces that stop together, and says which of those borrow."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Protocol

from blueprint.base.kube.objects import Identity
from blueprint.model.snapshot.nodes import LiveNode, LivePod
from blueprint.model.snapshot.queues import LiveShare, Misplaced, QueueEntry, nodes_of_guarantee
from blueprint.model.snapshot.snapshot import Snapshot


class QueueReader(Protocol):
    """This is the part of a scheduler's `status` module that tells who holds what."""

    def shares(self, snapshot: Snapshot) -> Iterable[LiveShare]: ...

    def pools(self, snapshot: Snapshot) -> dict[str, list[LiveNode]]: ...

    def entries(self, snapshot: Snapshot) -> Iterable[QueueEntry]: ...

    def misplaced(self, snapshot: Snapshot) -> Iterable[Misplaced]: ...

    def is_evictable(self, gpus: int, borrowed: int, excess: int) -> bool: ...


@dataclass(eq=False)
class Tenant:
    """A tenant is a running job, or one replica of a service."""

    owner: Identity
    team: str
    pods: list[LivePod]
    gpus: int
    is_replica: bool
    is_queued: bool
    priority: int
    since: int
    is_away: bool
    borrowed: int = 0
    is_evictable: bool = False

    def __str__(self) -> str:
        return f"the pod {self.pods[0].name} of {self.owner}" if self.is_replica else str(self.owner)


def tenants_of(
    reader: QueueReader,
    nodes: list[LiveNode],
    resource: str,
    shares: list[LiveShare],
    entries: list[QueueEntry],
    misplaced: set[Identity],
) -> list[Tenant]:
    """Returns the tenants of one pool, with each team's borrowed GPUs counted against those that are evicted first."""
    tenants = list(_tenants(nodes, resource, shares, entries))
    excess = {share.team: share.borrowed - share.away for share in shares}
    # The lowest priority goes first, and of equals the newest.
    for tenant in sorted(tenants, key=lambda tenant: (tenant.priority, -tenant.since)):
        if tenant.owner in misplaced:
            continue
        if tenant.is_away:
            tenant.borrowed = tenant.gpus
            tenant.is_evictable = True
        elif tenant.is_queued and (left := excess.get(tenant.team, 0)):
            tenant.borrowed = min(tenant.gpus, left)
            tenant.is_evictable = reader.is_evictable(tenant.gpus, tenant.borrowed, left)
            if tenant.is_evictable:
                excess[tenant.team] -= tenant.borrowed
    return tenants


def _tenants(
    nodes: list[LiveNode], resource: str, shares: list[LiveShare], entries: list[QueueEntry]
) -> Iterator[Tenant]:
    teams = {namespace: share.team for share in shares for namespace in share.namespaces}
    admitted = defaultdict(list)
    for entry in entries:
        if entry.is_admitted:
            admitted[entry.owner].append(entry)
    by_owner = defaultdict(list)
    for node in nodes:
        for pod in node.pods:
            if not pod.is_being_deleted:
                by_owner[pod.owner].append(pod)
    for owner, pods in by_owner.items():
        own = admitted[owner]
        are_replicas = len(pods) > 1 and (len(own) >= len(pods) or all(map(_is_of_replica_set, pods)))
        for together in [[pod] for pod in pods] if are_replicas else [pods]:
            if gpus := sum(pod.requests.get(resource, 0) for pod in together):
                team = own[0].team if own else teams.get(owner.namespace, owner.namespace)
                yield Tenant(
                    owner,
                    team=team,
                    pods=together,
                    gpus=gpus,
                    is_replica=are_replicas,
                    is_queued=bool(own),
                    priority=max((entry.priority for entry in own), default=0),
                    since=min(pod.started_at or 0 for pod in together),
                    is_away=_is_away(together, own, team, nodes),
                )


def _is_away(pods: list[LivePod], entries: list[QueueEntry], team: str, nodes: list[LiveNode]) -> bool:
    if not any(entry.away for entry in entries):
        return False
    # Of a service's replicas, some may be at home.
    at_home = {node.name for node in nodes_of_guarantee(team, nodes)}
    return all(entry.away for entry in entries) or pods[0].spec.node_name not in at_home


def _is_of_replica_set(pod: LivePod) -> bool:
    return any(owner["kind"] == "ReplicaSet" for owner in pod.item["metadata"].get("ownerReferences") or ())
