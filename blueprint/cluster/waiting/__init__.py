"""Finds each workload that waits, wherever it is stuck: before its pods exist, in a queue, for a node, or on one."""

from collections import Counter
from itertools import chain

from blueprint.backends.schedulers import SCHEDULERS
from blueprint.backends.schedulers.unscheduled import unscheduled
from blueprint.base.findings import rules
from blueprint.base.kube.objects import Identity
from blueprint.cluster.queues import Queues
from blueprint.cluster.waiting.kubelets import not_started, rejected
from blueprint.cluster.waiting.stopped import reclaimed, timed_out
from blueprint.cluster.waiting.uncreated import refused, unexplained
from blueprint.model.snapshot.causes import Cause, Waiting, amount, cause, tally
from blueprint.model.snapshot.queues import open_to
from blueprint.model.snapshot.snapshot import Snapshot


def waiting_workloads(snapshot: Snapshot) -> list[Waiting]:
    """Returns one explanation for each workload. A cluster may run any of the schedulers, so all are asked."""
    doctors = [scheduler.doctor for scheduler in SCHEDULERS.values()]
    explained: dict[Identity, Waiting] = {}
    # This is lazy, so that it passes over the owners that are explained by the time it runs.
    without_nodes = (unscheduled(snapshot, owner) for owner in snapshot.pods_by_owner if owner not in explained)
    # The first explanation of a workload stands, so the surest come first.
    for waiting in chain(
        reclaimed(snapshot),
        timed_out(snapshot),
        *(doctor.queued(snapshot) for doctor in doctors),
        filter(None, without_nodes),
        refused(snapshot),
        rejected(snapshot),
        not_started(snapshot),
        *(doctor.without_pods(snapshot) for doctor in doctors),
        unexplained(snapshot),
    ):
        explained.setdefault(waiting.owner, waiting)
    workloads = sorted(explained.values(), key=lambda waiting: (waiting.owner.namespace, waiting.owner.name))
    if snapshot.only_namespaces is None:
        return workloads
    # A member sees no other team's pods, so only the queues' totals can show that a pool is full.
    queues = Queues(snapshot)
    return [waiting._replace(cause=_cause_by_queue_totals(waiting, queues) or waiting.cause) for waiting in workloads]


def _cause_by_queue_totals(waiting: Waiting, queues: Queues) -> Cause | None:
    """Returns a cause to replace one that depends on other teams' pods, or None if the present one stands."""
    if waiting.cause.rule not in (rules.WAITING_OTHER.id, rules.WAITING_BORROWING.id):
        return None
    resource = next(iter(waiting.per_pod or ()), None)
    entry = next((entry for entry in queues.by_owner[waiting.owner] if entry.needs), None)
    if not resource or not entry or not entry.pools:
        return None
    needed = sum(pod.gpus.get(resource, 0) * number for pod, number in entry.needs)
    shortages = []
    for pool in entry.pools:
        shares = queues.shares.get((pool, resource), {})
        share = shares.get(entry.team)
        free = open_to(entry.team, queues.total(pool, resource), shares.values())
        if entry.is_admitted or not share or needed <= max(free, share.unused):
            message = (
                "its queue has room for it, so the obstacle is on the nodes, where other teams' pods cannot be seen"
            )
            fix = "If that lasts, ask an administrator to run `blueprint doctor`."
            return cause(rules.WAITING_OTHER, waiting.owner, message, fix, can_wait=None)
        holders = tally(Counter({team: other.used for team, other in shares.items() if other.used}))
        shortages.append(
            f"its team holds {share.used} in `{pool}` with {share.guaranteed} guaranteed, and {free} more are free or "
            f"lent (held by {holders})"
        )
    message = f"it needs {amount(resource, needed)}, and {'; '.join(shortages)}"
    fix = "Ask for less, or ask an administrator for a higher guarantee or a loan."
    can_wait = any(needed <= _open_when_idle(queues, entry.team, pool, resource) for pool in entry.pools)
    return cause(rules.WAITING_BORROWING, waiting.owner, message, fix, can_wait)


def _open_when_idle(queues: Queues, team: str, pool: str, resource: str) -> int:
    idle_shares = [share._replace(used=0) for share in queues.shares[pool, resource].values()]
    return open_to(team, queues.total(pool, resource), idle_shares)
