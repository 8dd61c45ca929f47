"""Explains why Kueue holds a workload back, and where its configuration falls short."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from blueprint.cluster.causes import NO_NODE_HELPS, Waiting, as_reported, held_by, node_cause, tally, unscheduled
from blueprint.cluster.snapshot import NAMESPACED, TAINTS, Snapshot
from blueprint.findings import Finding, rules
from blueprint.kube.gpus import is_gpu
from blueprint.kube.objects import Identity, Object, condition_of, field_at, identity, labels_of
from blueprint.kube.quantity import format_amount
from blueprint.plan import Amounts, Plan, add_up, times
from blueprint.schedulers.kueue import QUEUE_LABEL
from blueprint.schedulers.kueue.objects import configuration
from blueprint.text.prose import listed, said
from blueprint.workloads import PodSpec
from blueprint.workloads.fields import parsed
from blueprint.workloads.pods import Toleration, amount_of, amounts_of, taint_text, toleration_lines

RESOURCES = [f"{each}.kueue.x-k8s.io" for each in ("clusterqueues", "localqueues", "resourceflavors", "workloads")]
_QUOTAS = [{"name!": str, "resources!": [{"name!": str, "nominalQuota!": str}]}]
SHAPES: dict[str, Object] = {
    "config": {
        "featureGates": {},
        "integrations": {"frameworks": [str]},
        "resources": {"excludeResourcePrefixes": [str]},
    },
    "Workload.kueue.x-k8s.io": {
        **NAMESPACED,
        "spec": {"queueName": str, "podSets!": [{"template!": {}, "count": int}]},
        "status": {"admission": {"podSetAssignments": [{}]}},
    },
    "LocalQueue": {**NAMESPACED, "spec": {"clusterQueue!": str}},
    "ResourceFlavor": {"spec": {"nodeLabels": {str: str}, "nodeTaints": TAINTS, "tolerations": [{}]}},
    "ClusterQueue": {
        "spec": {"resourceGroups": [{"coveredResources!": [str], "flavors!": _QUOTAS}]},
        "status": {"flavorsReservation": [{"name!": str, "resources!": [{"name!": str}]}]},
    },
}


def configuration_faults(plan: Plan, live: Object) -> Iterator[str]:
    wanted = configuration(plan)
    if not live.get("fairSharing"):
        yield "Kueue's fair sharing is off, so weights do nothing, and a team that borrows cannot preempt its own jobs"
    if not live.get("waitForPodsReady"):
        yield "Kueue has no `waitForPodsReady`, so a gang that only partly starts may hold its GPUs for ever"
    if missing := set(wanted["integrations"]["frameworks"]) - set(live.get("integrations", {}).get("frameworks", [])):
        yield f"Kueue does not queue {listed(sorted(missing))}"
    if gates := sorted(each for each in wanted.get("featureGates", {}) if not live.get("featureGates", {}).get(each)):
        yield f"Kueue's configuration lacks the feature gate {listed(gates)}, so it can overfill a node after a failure"
    excluded = tuple(live.get("resources", {}).get("excludeResourcePrefixes", []))
    fabrics = {pool.spec.fabric.resource for pool in plan.pools.values() if pool.spec.fabric}
    if counted := sorted(resource for resource in fabrics if resource and not resource.startswith(excluded)):
        yield f"Kueue counts {listed(counted)}, which no queue covers, so RDMA jobs are never admitted"


def limits(snapshot: Snapshot, namespace: str, resource: str) -> bool:
    return bool(snapshot.in_namespace(namespace, "LocalQueue"))


def without_pods(snapshot: Snapshot) -> list[Waiting]:
    """Every job that Kueue holds has a Workload, so `queued` explains it."""
    return []


def queued(snapshot: Snapshot) -> Iterator[Waiting]:
    by_owner: defaultdict[Identity, list[Object]] = defaultdict(list)
    by_totals: dict[Identity, None] = {}
    for each in snapshot.of_kind("Workload.kueue.x-k8s.io"):
        if condition_of(each, "Finished").get("status") == "True":
            continue
        if not (admission := field_at(each, ("status", "admission"))):
            by_owner[snapshot.owner_of(each)].append(each)
        elif not any("topologyAssignment" in part for part in admission.get("podSetAssignments", [])):
            by_totals[snapshot.owner_of(each)] = None
    yield from _admitted_without_room(snapshot, (each for each in by_totals if each not in by_owner))
    for owner, workloads in by_owner.items():
        sets = [
            (parsed(PodSpec, each["template"].get("spec"), (str(identity(workload)),)), each.get("count", 1))
            for workload in workloads
            for each in workload["spec"]["podSets"]
        ]
        if not (sets := [(pod, number) for pod, number in sets if pod.gpus]):
            continue
        (pod, _), needed = sets[0], add_up(times(pod.requests(), number) for pod, number in sets)
        alike = sum(bool(each.spec.node_name) and each.gpus == pod.gpus for each in snapshot.gpu_pods.get(owner, []))
        alike += sum(number for each, number in sets if each.gpus == pod.gpus)
        in_queue = _queue_cause(snapshot, owner, workloads[0], pod, needed)
        on_nodes = node_cause(snapshot, owner, _as_admitted(snapshot, pod), alike)
        # Having to borrow is no obstacle in itself.
        if in_queue and on_nodes and in_queue.rule == rules.WAITING_BORROWING.id:
            in_queue = in_queue if on_nodes.rule == rules.WAITING_FULL.id else None
        reported = as_reported(owner, "Kueue", condition_of(workloads[0], "QuotaReserved"))
        yield Waiting(owner, needed, in_queue or on_nodes or reported, pod.gpus)


def _admitted_without_room(snapshot: Snapshot, owners: Iterable[Identity]) -> Iterator[Waiting]:
    cures = {
        rules.WAITING_FRAGMENTATION.id: "pack small pods together",
        rules.WAITING_CORDON.id: "take GPUs back from borrowers when a node is lost",
    }
    for waiting in (unscheduled(snapshot, owner) for owner in owners if owner in snapshot.gpu_pods):
        if waiting and (cure := cures.get(waiting.cause.rule)):
            fix = f"{waiting.cause.fix} With `admitByNode: true` on the pool, Kueue would {cure}."
            yield waiting._replace(cause=replace(waiting.cause, fix=fix))


def quota_bounds(queue: Object, quota: Object) -> tuple[int, int | None]:
    """Returns a ClusterQueue's guarantee and ceiling for one resource. Only a queue in a cohort can borrow."""
    own, spec = amount_of(quota["name"], quota["nominalQuota"]), queue["spec"]
    limit = quota.get("borrowingLimit") if spec.get("cohortName") or spec.get("cohort") else 0
    return own, None if limit is None else own + amount_of(quota["name"], limit)


def _queue_cause(
    snapshot: Snapshot, owner: Identity, workload: Object, pod: PodSpec, needed: Amounts
) -> Finding | None:
    if workload["spec"].get("active") is False:
        message = "its Workload is deactivated, so Kueue passes it over"
        return rules.WAITING_QUEUE.about(owner, message, "Set `spec.active: true` on it.")
    name, namespace = workload["spec"].get("queueName", ""), workload["metadata"]["namespace"]
    if not (local := snapshot.get("LocalQueue", name, namespace)):
        queues = [each["metadata"]["name"] for each in snapshot.in_namespace(namespace, "LocalQueue")]
        message = f"namespace `{namespace}` has no LocalQueue `{name}`"
        return rules.WAITING_QUEUE.about(owner, message, f"Set the label {QUEUE_LABEL} to one of: {listed(queues)}.")
    name = local["spec"]["clusterQueue"]
    if (
        not (queue := snapshot.get("ClusterQueue", name))
        or (active := condition_of(queue, "Active")).get("status") == "False"
    ):
        state = f"is inactive: {active.get('message')}" if queue else "does not exist"
        return rules.WAITING_QUEUE.about(owner, f"ClusterQueue `{name}` {state}", "Fix the queue.")
    gpu = next(iter(pod.gpus))
    flavors = [
        each
        for group in queue["spec"].get("resourceGroups", [])
        if gpu in group["coveredResources"]
        for each in group["flavors"]
    ]
    if not flavors:
        message = f"ClusterQueue `{name}` has no quota for {gpu}"
        return rules.WAITING_QUEUE.about(owner, message, f"Give it some. {NO_NODE_HELPS}")
    if not (suitable := [flavor for flavor in flavors if _suits(snapshot, flavor, pod)]):
        sentence = (
            f"it selects none of the flavors of ClusterQueue `{name}`: {listed(each['name'] for each in flavors)}"
        )
        return rules.WAITING_SELECTOR.about(owner, sentence, "Correct the selector or the affinity.")
    # The obstacle in a flavor without such GPUs explains nothing.
    labels = [labels_of(node.item) for node in snapshot.nodes if gpu in node.gpus]
    with_gpus = (
        each for each in suitable if any(flavor_labels(snapshot, each).items() <= node.items() for node in labels)
    )
    return _flavor_cause(snapshot, owner, queue, next(with_gpus, suitable[0]), pod, needed)


def _as_admitted(snapshot: Snapshot, pod: PodSpec) -> PodSpec:
    """Returns the pod with the tolerations that the flavors which it selects would add."""
    flavors = [each["metadata"] for each in snapshot.of_kind("ResourceFlavor")]
    added = [each for flavor in flavors if _suits(snapshot, flavor, pod) for each in _tolerations(snapshot, flavor)]
    return pod.model_copy(update={"tolerations": [*pod.tolerations, *added]})


def _tolerations(snapshot: Snapshot, flavor: Object) -> list[Toleration]:
    path = (f"ResourceFlavor/{flavor['name']}", "spec", "tolerations")
    return [parsed(Toleration, each, path) for each in _flavor_spec(snapshot, flavor).get("tolerations", [])]


def _flavor_spec(snapshot: Snapshot, flavor: Object) -> Object:
    return (snapshot.get("ResourceFlavor", flavor["name"]) or {}).get("spec") or {}


def flavor_labels(snapshot: Snapshot, flavor: Object) -> dict[str, str]:
    return _flavor_spec(snapshot, flavor).get("nodeLabels") or {}


def _suits(snapshot: Snapshot, flavor: Object, pod: PodSpec) -> bool:
    labels = flavor_labels(snapshot, flavor)
    return pod.selects(lambda key: [labels[key]] if key in labels else None)


def _flavor_cause(
    snapshot: Snapshot, owner: Identity, queue: Object, flavor: Object, pod: PodSpec, needed: Amounts
) -> Finding | None:
    spec, name = _flavor_spec(snapshot, flavor), queue["metadata"]["name"]
    added = _tolerations(snapshot, flavor)
    if taints := [
        each for each in pod.untolerated(spec.get("nodeTaints", [])) if not any(one.covers(each) for one in added)
    ]:
        sentence = f"it does not tolerate {listed(map(taint_text, taints))} of the flavor `{flavor['name']}`"
        return rules.WAITING_TAINT.about(owner, sentence, f"Add to the pod's spec: `{toleration_lines(taints)}`")
    reserved = (
        each["resources"]
        for each in queue.get("status", {}).get("flavorsReservation", [])
        if each["name"] == flavor["name"]
    )
    used = amounts_of({each["name"]: each.get("total", 0) for each in next(reserved, [])})
    borrowing = None
    for quota in sorted(flavor["resources"], key=lambda each: not is_gpu(each["name"])):
        resource, (own, most) = quota["name"], quota_bounds(queue, quota)
        if (wanted := used.get(resource, 0) + needed.get(resource, 0)) <= own or resource not in needed:
            continue
        figures = (
            f"it needs {said(resource, needed[resource])}, and ClusterQueue `{name}` holds "
            f"{format_amount(resource, used.get(resource, 0))}"
        )
        if most is not None and wanted > most:
            message = f"{figures} of the {format_amount(resource, most)} that it may"
            fix = f"Wait, ask for less, or raise its ceiling. {NO_NODE_HELPS}"
            return rules.WAITING_QUEUE.about(owner, message, fix)
        if is_gpu(resource):
            holders = tally(held_by(snapshot.nodes, resource))
            sentence = f"{figures} with {own} guaranteed; too few are idle to borrow, and they are held by {holders}"
            borrowing = rules.WAITING_BORROWING.about(owner, sentence, "Wait, ask for less, or raise its guarantee.")
    return borrowing
