"""Describes each piece of work that runs, waits or has been stopped."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Literal

from blueprint.base.findings import rules
from blueprint.base.kube.gpus import is_gpu
from blueprint.base.kube.objects import Identity, Object, field_at
from blueprint.base.text.times import instant_of
from blueprint.cluster.preflight.homes import requeue_advice
from blueprint.cluster.queues import Queues
from blueprint.cluster.waiting import waiting_workloads
from blueprint.model.plan import Amounts, add_up, names
from blueprint.model.snapshot import edits
from blueprint.model.snapshot.causes import Waiting
from blueprint.model.snapshot.nodes import LivePod
from blueprint.model.snapshot.snapshot import Snapshot

State = Literal["running", "waiting", "stopped"]
_STOPPED_BY = (rules.WAITING_TIME_LIMIT.id, rules.WAITING_SUSPENDED.id, rules.STOPPED_IDLE.id)
_TIME_LIMIT_PATHS = (("spec", "activeDeadlineSeconds"), ("spec", "runPolicy", "activeDeadlineSeconds"))


@dataclass(frozen=True)
class Work:
    """This is a job or a service. One that runs in several pools is a piece of work in each."""

    owner: Identity
    team: str
    state: State
    pool: str
    gpus: Amounts
    since: int | None
    priority: int = 0
    deadline: int | None = None
    borrowed: int = 0
    is_evictable: bool = False
    is_misplaced: bool = False
    hosts: tuple[str, ...] = ()
    """The other teams on whose own nodes it runs."""
    place: int | None = None
    """Its place among the waiting work of its team in its pool, from 1."""
    reason: str = ""
    fix: str = ""


def all_work(queues: Queues) -> list[Work]:
    """Returns the running work, then the waiting and then the stopped, each by team and pool."""
    teams = _teams_by_namespace(queues)
    running = list(_with_borrowing(queues, list(_running(queues, teams))))
    running.sort(key=lambda work: (work.team, work.pool, work.since or 0))

    places = _places(queues)
    last_place = len(places) + 1
    not_running = [_not_running(queues, teams, places, waiting) for waiting in waiting_workloads(queues.snapshot)]
    not_running.sort(key=lambda work: (work.state == "stopped", work.team, work.pool, work.place or last_place))
    return running + not_running


def _teams_by_namespace(queues: Queues) -> dict[str, str]:
    teams = {}
    for shares in queues.shares.values():
        for share in shares.values():
            teams.update(dict.fromkeys(share.namespaces, share.team))
    for entry in queues.entries:
        teams[entry.owner.namespace] = entry.team
    return teams


def _running(queues: Queues, teams: dict[str, str]) -> Iterator[Work]:
    snapshot = queues.snapshot
    # A queue's name for a node's pool wins over the node's own label.
    pool_of_node = {node.name: node.pool for node in snapshot.nodes}
    pool_of_node |= {node.name: pool for pool, nodes in queues.pools.items() for node in nodes}
    for owner, pods in snapshot.pods_by_owner.items():
        placed = [pod for pod in pods if pod.spec.node_name]
        shown = [pod for pod in placed if pod.gpus]
        # Work without GPUs is shown only if it is in a queue.
        if not shown and queues.by_owner[owner]:
            shown = placed
        by_pool: defaultdict[str, list[LivePod]] = defaultdict(list)
        for pod in shown:
            by_pool[pool_of_node.get(pod.spec.node_name, "")].append(pod)
        team = teams.get(owner.namespace, owner.namespace)
        for pool, pods_in_pool in by_pool.items():
            yield _running_in_pool(queues, owner, team, pool, pods_in_pool)


def _running_in_pool(queues: Queues, owner: Identity, team: str, pool: str, pods: list[LivePod]) -> Work:
    snapshot = queues.snapshot
    admitted = [entry for entry in queues.by_owner[owner] if entry.is_admitted]
    starts = [entry.since for entry in admitted] if admitted else [_started(pod.item) for pod in pods]
    deadlines = [entry.deadline for entry in admitted]
    for pod in pods:
        deadlines += _deadlines(snapshot, pod)
    node_names = {pod.spec.node_name for pod in pods}
    owners = {node.owner for node in queues.pools.get(pool, ()) if node.owner and node.name in node_names}
    reason, fix = _warning(queues, owner, pods[0])
    return Work(
        owner,
        team,
        "running",
        pool,
        gpus=add_up(pod.gpus for pod in pods),
        since=_earliest(starts),
        priority=max((entry.priority for entry in admitted), default=0),
        deadline=_earliest(deadlines),
        is_misplaced=owner in queues.misplaced,
        hosts=tuple(sorted(owners - {team, names.COMMON})),
        reason=reason,
        fix=fix,
    )


def _warning(queues: Queues, owner: Identity, pod: LivePod) -> tuple[str, str]:
    """Returns what is amiss with running work and the fix, or two empty texts."""
    if warned_at := edits.mark(queues.snapshot.run_of(pod.item) or {}, edits.WARNED):
        reason = f"it was warned at {warned_at} that its idle GPUs are wanted"
        return reason, "Use them or stop it, or `blueprint reclaim` will stop it."
    if pieces := queues.misplaced.get(owner):
        reason = "it started before nodes changed hands, so no owner can evict it"
        return reason, f"To restore the guarantees, {requeue_advice(pieces)}"
    return "", ""


def _earliest(instants: Iterable[int | None]) -> int | None:
    return min((instant for instant in instants if instant), default=None)


def _started(item: Object) -> int | None:
    return instant_of(field_at(item, ("status", "startTime")) or item["metadata"].get("creationTimestamp"))


def _deadlines(snapshot: Snapshot, pod: LivePod) -> Iterator[int]:
    """Yields the end of each time limit on the pod, on its Job within a JobSet, and on the whole run."""
    job = snapshot.by_identity.get(snapshot.owner_of(pod.item, below="JobSet"))
    for item in (pod.item, job, snapshot.run_of(pod.item)):
        if not item:
            continue
        for path in _TIME_LIMIT_PATHS:
            seconds = field_at(item, path)
            if type(seconds) is int and (start := _started(item)):
                yield start + seconds


def _with_borrowing(queues: Queues, running: list[Work]) -> Iterator[Work]:
    """Counts a team's borrowed GPUs against the work that would be evicted first."""
    borrowed_by_team = {
        (share.team, pool, resource): share.borrowed - share.away
        for (pool, resource), shares in queues.shares.items()
        for share in shares.values()
    }
    uncounted = dict(borrowed_by_team)
    # The lowest priority goes first, and of equals the newest.
    for work in sorted(running, key=lambda work: (work.priority, -(work.since or 0))):
        scheduler = queues.scheduler_of.get(work.owner)
        away = sum(entry.away for entry in queues.by_owner[work.owner] if work.pool in entry.pools)
        borrowed = min(away, sum(work.gpus.values()))
        is_evictable = bool(borrowed)
        for resource, gpus in work.gpus.items():
            key = (work.team, work.pool, resource)
            if not scheduler or key not in uncounted:
                continue
            its_part = min(max(gpus - away, 0), uncounted[key])
            uncounted[key] -= its_part
            borrowed += its_part
            if gpus > away and scheduler.is_evictable(gpus, its_part, borrowed_by_team[key]):
                is_evictable = True
        yield replace(work, borrowed=borrowed, is_evictable=is_evictable and not work.is_misplaced)


def _places(queues: Queues) -> dict[Identity, int]:
    """Numbers the waiting work in each line, which is a team's work for its likeliest pool."""
    places: dict[Identity, int] = {}
    lengths: Counter[tuple[str, str | None]] = Counter()
    for entry in queues.entries:
        if not entry.is_admitted and entry.owner not in places:
            line = (entry.team, entry.pools[0] if entry.pools else None)
            lengths[line] += 1
            places[entry.owner] = lengths[line]
    return places


def _not_running(queues: Queues, teams: dict[str, str], places: dict[Identity, int], waiting: Waiting) -> Work:
    owner = waiting.owner
    finding = waiting.cause.finding()
    # If only a part of the work has been admitted, this is an entry of the rest.
    entry = min(queues.by_owner[owner], key=lambda entry: entry.is_admitted, default=None)
    if entry:
        since = entry.since
    else:
        since = instant_of(field_at(queues.snapshot.by_identity.get(owner), ("metadata", "creationTimestamp")))
    return Work(
        owner,
        team=teams.get(owner.namespace, owner.namespace),
        state="stopped" if finding.rule in _STOPPED_BY else "waiting",
        pool=entry.pools[0] if entry and entry.pools else "",
        gpus={resource: number for resource, number in waiting.needed.items() if is_gpu(resource)},
        since=since,
        place=places.get(owner),
        reason=finding.message,
        fix=finding.fix,
    )
