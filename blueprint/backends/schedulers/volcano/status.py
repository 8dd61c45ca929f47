"""Reads who holds what from Volcano's queues, and the order of its PodGroups."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import chain

from blueprint.backends.schedulers.volcano.models import ROOT_QUEUE, PodGroup, Queue, group_name, is_in_pool
from blueprint.backends.schedulers.volcano.terms import GroupTerms, Quotas
from blueprint.base.kube.gpus import is_gpu
from blueprint.base.kube.objects import Object, identity
from blueprint.base.text.times import instant_of
from blueprint.model.snapshot.edits import Edit
from blueprint.model.snapshot.nodes import LiveNode, LivePod
from blueprint.model.snapshot.queues import (
    LiveShare,
    Misplaced,
    QueueEntry,
    merged,
    nodes_of_guarantee,
    team_and_namespaces,
)
from blueprint.model.snapshot.snapshot import Snapshot
from blueprint.model.workloads import Trait, kinds_with
from blueprint.model.workloads.fields import entries_at
from blueprint.spec.reader import KeyPath


def shares(snapshot: Snapshot) -> list[LiveShare]:
    return merged(_shares_by_queue(snapshot))


def _shares_by_queue(snapshot: Snapshot) -> Iterator[LiveShare]:
    for queue in snapshot.find_all(Queue):
        if queue.name == ROOT_QUEUE:
            continue
        team, namespaces = team_and_namespaces(queue.item)
        for resource in filter(is_gpu, queue.deserved | queue.ceilings | queue.kept | queue.used):
            kept = queue.kept.get(resource, 0)
            yield LiveShare(
                team=team,
                pool=queue.pool,
                resource=resource,
                guaranteed=max(queue.deserved.get(resource, 0), kept),
                ceiling=queue.ceilings.get(resource),
                kept=kept,
                used=queue.used.get(resource, 0),
                namespaces=namespaces,
            )


def pools(snapshot: Snapshot) -> dict[str, list[LiveNode]]:
    pool_names = sorted({queue.pool for queue in snapshot.find_all(Queue)})
    return {pool: [node for node in snapshot.nodes if is_in_pool(node, pool)] for pool in pool_names}


def entries(snapshot: Snapshot) -> Iterator[QueueEntry]:
    for gang in sorted(_gangs(snapshot), key=_order):
        yield from _entries_of(gang)


def misplaced(snapshot: Snapshot) -> Iterator[Misplaced]:
    with_homes = {pool: nodes for pool, nodes in pools(snapshot).items() if any(node.owner for node in nodes)}
    held: Counter[str] = Counter()
    for gang in sorted(_gangs(snapshot) if with_homes else [], key=lambda gang: _created_at(gang) or 0):
        queue = gang.queue
        team = team_and_namespaces(queue.item).team
        nodes = with_homes.get(queue.pool, [])
        own = nodes_of_guarantee(team, nodes)
        at_home = sum(sum(node.gpus.values()) for node in own if node.owner == team)
        guaranteed = at_home or sum(gpus for resource, gpus in queue.deserved.items() if is_gpu(resource))
        # All the work of a queue without a guarantee can be evicted, wherever it runs.
        if not nodes or not guaranteed or queue.only_borrows:
            continue
        elsewhere = {node.name for node in nodes} - {node.name for node in own}
        gpus = sum(sum(pod.gpus.values()) for pod in gang.placed)
        if any(pod.spec.node_name in elsewhere for pod in gang.placed) or held[queue.name] + gpus > guaranteed:
            pods = " ".join(pod.name for pod in gang.placed)
            yield Misplaced(gang.pods[0].owner, queue.pool, f"kubectl delete pod -n {gang.group.namespace} {pods}")
        else:
            held[queue.name] += gpus


def _gangs(snapshot: Snapshot) -> list[GroupTerms]:
    members: defaultdict[tuple[str, str], list[LivePod]] = defaultdict(list)
    for pod in chain.from_iterable(snapshot.pods_by_owner.values()):
        members[pod.namespace, group_name(pod)].append(pod)
    quotas = Quotas(snapshot)
    gangs = []
    for group in snapshot.find_all(PodGroup):
        queue = snapshot.find(Queue, group.spec.queue)
        pods = members[group.namespace, group.name]
        if queue and pods:
            gangs.append(GroupTerms(snapshot, quotas, group, queue, pods))
    return gangs


def _priority(gang: GroupTerms) -> int:
    return max(pod.priority for pod in gang.pods)


def _created_at(gang: GroupTerms) -> int | None:
    return instant_of(gang.group.metadata.creation_timestamp)


def _order(gang: GroupTerms) -> tuple[int, bool, int, str]:
    # Volcano's plugins compare priorities, and then put a gang that can already run last.
    can_run = len(gang.placed) >= gang.group.spec.min_member
    return -_priority(gang), can_run, _created_at(gang) or 0, f"{gang.group.namespace}/{gang.group.name}"


def _entries_of(gang: GroupTerms) -> Iterator[QueueEntry]:
    """Yields an entry for the gang's pods that have nodes, and another for those that wait."""
    entry = QueueEntry(
        owner=gang.pods[0].owner,
        team=team_and_namespaces(gang.queue.item).team,
        pools=[gang.queue.pool],
        priority=_priority(gang),
        is_admitted=False,
        since=_created_at(gang),
        needs=[],
        terms=gang,
    )
    if gang.placed:
        starts = filter(None, (pod.started_at for pod in gang.placed))
        away = sum(sum(pod.gpus.values()) for pod in gang.placed) if gang.queue.only_borrows else 0
        yield entry._replace(is_admitted=True, since=min(starts, default=entry.since), away=away)
    if gang.unplaced:
        yield entry._replace(needs=[(pod.spec, 1) for pod in gang.unplaced[: gang.next_step]])


def is_evictable(gpus: int, borrowed: int, excess: int) -> bool:
    # Volcano may pick any gang, but never one that its queue's guarantee partly covers.
    return 0 < gpus <= excess


def pause(snapshot: Snapshot, job: Object) -> Edit | None:
    key = identity(job)
    kind = next((kind for kind in kinds_with(Trait.JOB | Trait.GANG) if key.is_a(kind.qualified())), None)
    if not kind:
        return None
    if kind.job_settings:
        # Resuming an aborted Job takes a Command, which members may not create. So it is scaled to nothing.
        counts: list[KeyPath] = []
        for task in entries_at(job, ("spec", "tasks")):
            counts += [(*task, "replicas"), (*task, "minAvailable")]
        counts.append(("spec", "minAvailable"))
        return Edit(job, dict.fromkeys(counts, 0))
    if "runPolicy" in job["spec"]:
        return Edit(job, {("spec", "runPolicy", "suspend"): True})
    return Edit(job, {("spec", "suspend"): True})
