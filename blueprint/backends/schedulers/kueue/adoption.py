"""Reads teams' shares from Kueue's queues, and says what Kueue does to running work that is handed over."""

from collections.abc import Iterator
from functools import partial

from blueprint.backends.schedulers.kueue import LOCAL_QUEUE, PRIORITY_LABEL
from blueprint.backends.schedulers.kueue.departments import SHADOW_PREFIX
from blueprint.backends.schedulers.kueue.models import (
    ClusterQueue,
    Cohort,
    FlavorSpec,
    LocalQueue,
    ResourceFlavor,
    Topology,
    Workload,
    flavor_named,
)
from blueprint.backends.schedulers.kueue.objects import CONFIG, QUEUE_SETTINGS, ROOT_COHORT, configuration
from blueprint.base.findings import Finding, rules
from blueprint.base.kube import quantity
from blueprint.base.kube.gpus import is_accelerator
from blueprint.base.kube.objects import Identity, Object, field_at, identity, labels_of
from blueprint.base.text.prose import listed
from blueprint.model.plan import Plan, names
from blueprint.model.snapshot.nodes import LiveNode
from blueprint.model.snapshot.objects import as_written
from blueprint.model.snapshot.queues import LiveQueue, NodeMatch, QueueQuota
from blueprint.model.snapshot.snapshot import Snapshot
from blueprint.model.workloads import Trait, kinds_with
from blueprint.model.workloads.pods import taint_text

QUEUE_KIND = ClusterQueue.KIND
# Kueue's default for each setting of a ClusterQueue that Blueprint decides.
_DEFAULTS: dict[tuple[str, ...], str] = {
    ("queueingStrategy",): "BestEffortFIFO",
    ("stopPolicy",): "None",
    ("preemption", "reclaimWithinCohort"): "Never",
    ("preemption", "withinClusterQueue"): "Never",
    ("preemption", "borrowWithinCohort", "policy"): "Never",
    ("flavorFungibility", "whenCanBorrow"): "MayStopSearch",
    ("flavorFungibility", "whenCanPreempt"): "TryNextFlavor",
}
_CARRIED = {"cohort", "cohortName", "fairSharing", "namespaceSelector", "resourceGroups"}


def queues_of(snapshot: Snapshot, namespace: str, objects: dict[str, list[Object]]) -> set[str]:
    return {snapshot.parse(LocalQueue, item).spec.cluster_queue for item in objects.get("LocalQueue", [])}


def read_queue(snapshot: Snapshot, queue: Object) -> LiveQueue:
    cluster_queue = snapshot.parse(ClusterQueue, queue)
    notes = list(_changed_settings(cluster_queue))
    department = _department(snapshot, cluster_queue, notes)
    quotas = quotas_of(snapshot, cluster_queue)
    return LiveQueue(quotas, notes, _weight(cluster_queue), department, is_alone=not cluster_queue.cohort)


def quotas_of(snapshot: Snapshot, queue: ClusterQueue) -> list[QueueQuota]:
    quotas = []
    for flavor in queue.spec.flavors:
        reach = partial(_reach, flavor_named(snapshot, flavor.name))
        for quota in flavor.resources:
            if quota.name.startswith(SHADOW_PREFIX):
                continue
            kept = 0 if quota.most_lent is None else max(quota.nominal - quota.most_lent, 0)
            quotas.append(QueueQuota(quota.name, quota.nominal, queue.ceiling(quota), kept, reach, flavor.name))
    return quotas


def _reach(flavor: FlavorSpec, node: LiveNode) -> NodeMatch:
    """Says how well a flavor reaches a node, given that Kueue adds its labels and tolerations to each pod."""
    # A home is a part of its pool.
    if not node.has_labels({key: value for key, value in flavor.node_labels.items() if key != names.HOME_LABEL}):
        return NodeMatch.NEVER
    declared = {taint_text(taint) for taint in flavor.node_taints}
    reach = NodeMatch.OPEN
    for taint in node.lasting_taints:
        if taint["effect"] == "PreferNoSchedule" or _comes_tolerated(flavor, taint):
            continue
        covering = [toleration for toleration in flavor.tolerations if toleration.covers(taint)]
        if any(toleration.key for toleration in covering):
            reach = NodeMatch.BY_TOLERATION
        elif not covering and taint_text(taint) not in declared:
            return NodeMatch.IF_TOLERATED
    return reach


def _comes_tolerated(flavor: FlavorSpec, taint: Object) -> bool:
    # A pod that asks for a GPU brings the toleration for it, unless the flavor picks among that taint's values.
    picks_a_value = any(toleration.key == taint["key"] and toleration.value for toleration in flavor.tolerations)
    return is_accelerator(taint["key"]) and not picks_a_value


def _weight(holder: ClusterQueue | Cohort | None) -> float:
    if holder is None or holder.spec.fair_sharing.weight is None:
        return 1
    return float(quantity.parse(holder.spec.fair_sharing.weight) or 0)


def _changed_settings(queue: ClusterQueue) -> Iterator[str]:
    spec = as_written(queue.spec)
    changes = []
    for path, default in _DEFAULTS.items():
        theirs = field_at(spec, path) or default
        ours = field_at(QUEUE_SETTINGS, path) or default
        if theirs != ours:
            changes.append(f"{'.'.join(path)} from {theirs} to {ours}")
    if changes:
        yield f"Of ClusterQueue `{queue.name}`, the draft changes {listed(changes)}."
    known = _CARRIED | {path[0] for path in _DEFAULTS}
    if others := sorted(key for key in spec.keys() - known if spec[key]):
        yield f"Of ClusterQueue `{queue.name}`, the draft leaves out {listed(others)}."


def _ancestry(snapshot: Snapshot, queue: ClusterQueue) -> list[str]:
    """Returns the queue's cohort and those above it, the root last."""
    ancestry = []
    name = queue.cohort
    while name and name not in ancestry:
        ancestry.append(name)
        cohort = snapshot.find(Cohort, name)
        name = cohort.spec.parent_name if cohort else ""
    return ancestry


def _root_cohorts(snapshot: Snapshot) -> list[str]:
    return sorted({_ancestry(snapshot, queue)[-1] for queue in snapshot.find_all(ClusterQueue) if queue.cohort})


def _department(snapshot: Snapshot, queue: ClusterQueue, notes: list[str]) -> tuple[str, float] | None:
    """Returns the name and weight of the queue's department, and notes what the draft loses of its cohorts."""
    ancestry = _ancestry(snapshot, queue)
    for name in ancestry:
        cohort = snapshot.find(Cohort, name)
        if cohort and cohort.spec.resource_groups and name != ROOT_COHORT:
            notes.append(
                f"The draft leaves out the quotas of Cohort `{name}`. Any team may borrow what nobody is guaranteed."
            )
    roots = _root_cohorts(snapshot)
    if len(roots) > 1:
        notes.append(f"The cohorts {listed(roots)} do not lend to each other, and the draft's departments do.")
    # A single root stands for the whole cluster, so it is no department.
    candidates = ancestry if len(roots) > 1 else ancestry[:-1]
    if not candidates:
        return None
    nearest, *above = candidates
    if above:
        notes.append(
            f"The draft has one level of departments, and leaves out the cohorts {listed(above)} above `{nearest}`."
        )
    return nearest.removeprefix(f"{ROOT_COHORT}-"), _weight(snapshot.find(Cohort, nearest))


def pool_labels(snapshot: Snapshot) -> list[str]:
    return sorted(
        {key for flavor in snapshot.find_all(ResourceFlavor) for key in flavor.spec.node_labels} - {names.HOME_LABEL}
    )


def _flavors_of(snapshot: Snapshot, nodes: list[LiveNode]) -> list[FlavorSpec]:
    flavors = snapshot.find_all(ResourceFlavor)
    return [flavor.spec for flavor in flavors if _reach(flavor.spec, nodes[0]) >= NodeMatch.OPEN]


def segment_labels(snapshot: Snapshot, nodes: list[LiveNode]) -> list[str]:
    for flavor in _flavors_of(snapshot, nodes):
        if topology := snapshot.find(Topology, flavor.topology_name):
            labels = [level.node_label for level in reversed(topology.spec.levels)]
            return [label for label in labels if label != names.HOSTNAME_LABEL]
    return []


def admits_by_node(snapshot: Snapshot, nodes: list[LiveNode]) -> bool | None:
    flavors = _flavors_of(snapshot, nodes)
    return any(flavor.topology_name for flavor in flavors) if flavors else None


def priorities_left_out(snapshot: Snapshot) -> Iterator[str]:
    ours = set(map(names.priority_class, names.TIERS))
    classes = sorted({identity(item).name for item in snapshot.of_kind("WorkloadPriorityClass")} - ours)
    if not classes:
        return
    naming = [item for item in snapshot.workloads(Trait.QUEUED) if labels_of(item).get(PRIORITY_LABEL) in classes]
    users = [f"{identity(item)} for naming `{labels_of(item)[PRIORITY_LABEL]}`" for item in naming]
    objection = (
        f"Its guardrails object to {listed(users)}." if users else "Its guardrails object to work that names one."
    )
    yield (
        f"The WorkloadPriorityClasses {listed(f'`{name}`' for name in classes)} stay, and the draft's teams have only "
        f"Blueprint's tiers. {objection} To allow them, list them under `cluster.guardrails.priorityClasses`."
    )


def team_name(snapshot: Snapshot, namespace: str) -> str | None:
    # A LocalQueue cannot move to another ClusterQueue, and a team's ClusterQueue has the team's name.
    local_queue = snapshot.find(LocalQueue, LOCAL_QUEUE, namespace)
    return local_queue.spec.cluster_queue if local_queue else None


def interruptions(plan: Plan, snapshot: Snapshot, workload: Object) -> Iterator[Finding]:
    key = identity(workload)
    job_kinds = (kind for kind in kinds_with(Trait.QUEUED) if kind.traits & (Trait.JOB | Trait.GANG))
    is_running = field_at(workload, ("status", "active")) or key in snapshot.pods_by_owner
    if not is_running or not any(key.is_a(kind.qualified()) for kind in job_kinds):
        return
    settings = snapshot.settings(*CONFIG) or configuration(plan)
    queued_owners = map(snapshot.owner_of, snapshot.of_kind(Workload.KIND))
    if settings.get("manageJobsWithoutQueueName") and snapshot.owner_of(workload) not in queued_owners:
        message = "no queue admitted it, so Kueue would stop its pods and queue it, once its namespace is a team's"
        fix = (
            "Let it finish. Or set `cluster.guardrails` to `warn`, and first give Kueue the "
            "output of `blueprint values SPEC kueue`."
        )
        yield rules.WOULD_RESTART.about(key, message, fix, severity="error")


def service_advice(service: Identity) -> str:
    command = f"kubectl delete deployment {names.predictor(service.name)} -n {service.namespace}"
    return f"Kueue takes over no running Deployment, so after the update run `{command}`."
