"""Finds the work whose GPUs Prometheus shows to have been idle throughout its team's `idleLimit`."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from blueprint.cluster import edits
from blueprint.cluster.nodes import LivePod
from blueprint.cluster.snapshot import Snapshot
from blueprint.findings import CannotRunError
from blueprint.kube.objects import Identity, Object, field_at, identity, labels_of
from blueprint.live.prometheus import Prometheus
from blueprint.plan import Plan, TeamPlan, signals
from blueprint.plan.series import IDLE_PERCENT
from blueprint.text.times import instant_of

_Figures = dict[tuple[str, str], float]


class IdleWork(NamedTuple):
    owner: Identity
    item: Object | None
    """The job or service itself, unless it is of a kind that was not read."""
    team: TeamPlan
    pods: list[LivePod]
    warned_at: int | None
    """When its owner was warned, if it has been idle ever since."""

    @property
    def gpus(self) -> int:
        return sum(sum(pod.gpus.values()) for pod in self.pods)


@dataclass
class Activity:
    """Asks Prometheus twice for each length of time, however many pods there are."""

    prometheus: Prometheus
    labels: tuple[str, str]
    _by_window: dict[int, tuple[_Figures, _Figures]] = field(default_factory=dict)

    def _figures(self, expression: str) -> _Figures:
        found = self.prometheus.query(expression)
        return {
            (each["metric"].get(self.labels[0], ""), each["metric"][self.labels[1]]): float(each["value"][1])
            for each in found
        }

    def over(self, seconds: int) -> tuple[_Figures, _Figures]:
        """Returns each pod's peak use, and how many of its GPUs have a sample at every step of the window."""
        if seconds not in self._by_window:
            by_pod, matchers = ", ".join(self.labels), f'{self.labels[1]}!=""'
            step = min(max(seconds // 8, 1), 60)
            each_gpu = " or ".join(
                f"group by ({by_pod}, UUID, gpu, GPU_I_ID) ({each}{{{matchers}}})" for each in signals.ACTIVITY_METRICS
            )
            whole = f"count by ({by_pod}) (count_over_time(({each_gpu})[{seconds}s:{step}s]) >= {seconds // step})"
            peaks = signals.gpu_activity(matchers, by_pod, f"{seconds}s")
            self._by_window[seconds] = self._figures(peaks), self._figures(whole)
        return self._by_window[seconds]

    def is_measured(self, pods: list[LivePod], seconds: int) -> bool:
        return all(self.over(seconds)[1].get(identity(pod.item)[1:3], 0) >= sum(pod.gpus.values()) for pod in pods)

    def is_busy(self, pods: list[LivePod], seconds: int) -> bool:
        return any(self.over(seconds)[0].get(identity(pod.item)[1:3], 0) >= IDLE_PERCENT for pod in pods)


class Survey(NamedTuple):
    idle: list[IdleWork]
    unmeasured: list[Identity]


def survey(plan: Plan, snapshot: Snapshot, prometheus: Prometheus) -> Survey:
    activity, found = Activity(prometheus, signals.gpu_pod_labels(plan.cluster.monitoring)), Survey([], [])
    if not prometheus.query(f'count({{__name__=~"{"|".join(signals.ACTIVITY_METRICS)}"}})'):
        raise CannotRunError(
            f"Prometheus at {prometheus.address} has no GPU metrics. Have it scrape the DCGM exporter."
        )
    for owner, team, pods in _holders(plan, snapshot):
        limit, with_gpus = team.spec.idle_limit or 0, [pod for pod in pods if pod.gpus]
        # A StatefulSet's new pod has the name of the old one, and so its samples.
        started = max(instant_of(field_at(pod.item, ("status", "startTime"))) or plan.at for pod in with_gpus)
        if plan.at - started < limit or activity.is_busy(with_gpus, limit):
            continue
        if not activity.is_measured(with_gpus, limit):
            found.unmeasured.append(owner)
            continue
        item = snapshot.by_identity.get(owner)
        warned = instant_of(edits.mark(item or {}, edits.WARNED))
        holds = (
            warned and started <= warned <= plan.at and not activity.is_busy(with_gpus, max(plan.at - warned, limit))
        )
        found.idle.append(IdleWork(owner, item, team, pods, warned if holds else None))
    return found


def _holders(plan: Plan, snapshot: Snapshot) -> Iterator[tuple[Identity, TeamPlan, list[LivePod]]]:
    """Leaves out the spec's services, and work on shared cards, which have no figure for each pod."""
    teams = {namespace: team for namespace, team in plan.by_namespace.items() if team.spec.idle_limit}
    services = {(team.namespace, each.name) for team, service in plan.services for each in service.servers.values()}
    shared = {pool.label_value for pool in plan.pools.values() if pool.shares_per_card}
    on_shared = {node.name for node in snapshot.nodes if labels_of(node.item).get(plan.cluster.pool_label) in shared}
    by_run: defaultdict[Identity, list[LivePod]] = defaultdict(list)
    for pod in (pod for pods in snapshot.pods_by_owner.values() for pod in pods if pod.spec.node_name):
        by_run[snapshot.owner_of(pod.item, below="CronJob")].append(pod)
    for owner, pods in sorted(by_run.items()):
        is_spared = owner.kind.endswith("InferenceService") and owner[1:3] in services
        is_shared = any(pod.gpus and pod.spec.node_name in on_shared for pod in pods)
        if owner.namespace in teams and any(pod.gpus for pod in pods) and not is_spared and not is_shared:
            yield owner, teams[owner.namespace], pods
