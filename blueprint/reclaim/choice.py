"""Chooses the least idle work whose end lets each piece of waiting work start."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from blueprint.cluster.nodes import LiveNode
from blueprint.cluster.queues import QueueEntry, open_to
from blueprint.doctor.waiting import waiting_workloads
from blueprint.kube.objects import Identity
from blueprint.live.queues import Queues
from blueprint.plan import PODS, Amounts, add_up, copies_in, times
from blueprint.plan.packing import left_of
from blueprint.reclaim.idleness import IdleWork
from blueprint.workloads.pods import node_labels


class Choice(NamedTuple):
    waiter: Identity
    victims: list[IdleWork]


class _Cluster(NamedTuple):
    """This is the cluster as it would be after some work has stopped and some has started."""

    queues: Queues
    free: dict[str, Amounts]
    gained: Counter[tuple[str, str, str]]
    """The change in the GPUs that each team holds, by pool and resource."""

    def without(self, victims: list[IdleWork]) -> "_Cluster":
        free, gained = dict(self.free), Counter(self.gained)
        for victim, pod in ((each, pod) for each in victims for pod in each.pods if pod.spec.node_name in free):
            free[pod.spec.node_name] = add_up([free[pod.spec.node_name], pod.requests, {PODS: 1}])
            for pool in self.queues.pools_of[pod.spec.node_name]:
                gained.subtract({(victim.team.name, pool, resource): number for resource, number in pod.gpus.items()})
        return _Cluster(self.queues, free, gained)

    def with_started(self, entry: QueueEntry) -> "_Cluster | None":
        """Returns None if the work would still wait, for its queue or for nodes."""
        needed = {} if entry.is_admitted else add_up(times(pod.gpus, number) for pod, number in entry.needs)
        for pool in entry.pools:
            if all(self._admits(entry.team, pool, *each) for each in needed.items()) and (
                free := self._placed(entry, pool)
            ):
                gained = Counter(self.gained)
                gained.update({(entry.team, pool, resource): number for resource, number in needed.items()})
                return _Cluster(self.queues, free, gained)
        return None

    def _admits(self, team: str, pool: str, resource: str, number: int) -> bool:
        shares = {
            name: each._replace(used=each.used + self.gained[name, pool, resource])
            for name, each in self.queues.shares.get((pool, resource), {}).items()
        }
        if not (own := shares.get(team)) or (own.ceiling is not None and own.used + number > own.ceiling):
            return False
        return number <= open_to(team, self.queues.total(pool, resource), shares.values())

    def _placed(self, entry: QueueEntry, pool: str) -> dict[str, Amounts] | None:
        free = dict(self.free)
        for pod, number in (each for each in entry.needs if each[0].gpus):
            for node in filter(_is_open, self.queues.pools.get(pool, ())):
                if number and pod.selects(node_labels(node.item)) and not pod.untolerated(node.taints):
                    copies = min(number, copies_in(free[node.name], pod.requests()))
                    free[node.name], number = left_of(free[node.name], pod.requests(), copies), number - copies
            if number:
                return None
        return free


def _is_open(node: LiveNode) -> bool:
    return not node.item["spec"].get("unschedulable")


def choose(queues: Queues, idle: list[IdleWork]) -> Iterator[Choice]:
    """Serves the waiting work by priority and age. Work that has been warned already is stopped before other work."""
    hopeful = {each.owner for each in waiting_workloads(queues.snapshot) if each.cause.can_wait is not False}
    cluster = _Cluster(queues, {node.name: node.free() for node in queues.snapshot.nodes}, Counter())
    left = sorted(idle, key=lambda each: (each.gpus, each.warned_at is None))
    for entry in sorted(queues.entries, key=lambda each: (-each.priority, each.since or 0)):
        if entry.owner not in hopeful or not any(pod.gpus for pod, _ in entry.needs):
            continue
        victims = _fewest(cluster, entry, [each for each in left if each.owner != entry.owner])
        if victims is not None and (after := cluster.without(victims).with_started(entry)):
            cluster, left = after, [each for each in left if each not in victims]
            yield from [Choice(entry.owner, victims)] * bool(victims)


def _fewest(cluster: _Cluster, entry: QueueEntry, idle: list[IdleWork]) -> list[IdleWork] | None:
    """Returns the smallest single victim, or else several of which none can be spared, or None if all are too few."""

    def is_enough(victims: list[IdleWork]) -> bool:
        return cluster.without(victims).with_started(entry) is not None

    if not is_enough(idle):
        return None
    if (alone := next(filter(is_enough, [[], *([each] for each in idle)]), None)) is not None:
        return alone
    victims = list(idle)
    for spared in idle:
        if is_enough(others := [each for each in victims if each is not spared]):
            victims = others
    return victims
