"""Explains why Volcano holds a workload back, and where its configuration falls short."""

from collections.abc import Iterator

from blueprint.cluster.causes import NO_NODE_HELPS, Waiting, as_reported, unscheduled
from blueprint.cluster.snapshot import NAMESPACED, Snapshot
from blueprint.findings import Finding, rules
from blueprint.kube.gpus import is_gpu
from blueprint.kube.objects import Identity, Object, condition_of, field_at
from blueprint.kube.quantity import format_amount
from blueprint.plan import Amounts, Plan
from blueprint.schedulers.volcano.objects import scheduler_configuration
from blueprint.text.prose import listed, said
from blueprint.workloads.pods import amount_of, amounts_of

QUEUE, _POD_GROUP = "Queue.scheduling.volcano.sh", "PodGroup.scheduling.volcano.sh"
RESOURCES = ["queues.scheduling.volcano.sh", "podgroups.scheduling.volcano.sh"]
SHAPES: dict[str, Object] = {
    "config": {"actions!": str, "tiers!": [{"plugins!": [{"name!": str}]}]},
    QUEUE: {"spec": {"capability": {}, "deserved": {}, "guarantee": {"resource": {}}}, "status": {"allocated": {}}},
    _POD_GROUP: {**NAMESPACED, "spec": {"queue": str, "minResources": {}}},
}


def configuration_faults(plan: Plan, live: Object) -> Iterator[str]:
    def plugins(configuration: Object) -> dict[str, Object]:
        return {plugin["name"]: plugin for tier in configuration["tiers"] for plugin in tier["plugins"]}

    has, wanted = plugins(live), plugins(scheduler_configuration(plan))
    if "capacity" not in plugins({"tiers": live["tiers"][:1]}) or "proportion" in has:
        yield "Volcano lacks the capacity plugin in its first tier, or has proportion, so it ignores `deserved`"
    if not {"gangreclaim", "gangpreempt"} <= {action.strip() for action in live["actions"].split(",")}:
        yield "Volcano lacks gangreclaim or gangpreempt, so borrowed GPUs never come back and serving displaces nothing"
    if missing := wanted.keys() & {"nodegroup", "network-topology-aware"} - has.keys():
        yield f"Volcano lacks the plugins {listed(sorted(missing))}, so jobs can land in the wrong pool or segment"
    if any(name in has and not wanted[name].items() <= has[name].items() for name in ("gang", "capacity")):
        yield "Volcano's gang or capacity plugin has its default settings, so a service cannot scale up in a full queue"


def limits(snapshot: Snapshot, namespace: str, resource: str) -> bool:
    queues = (
        snapshot.get(QUEUE, each["spec"].get("queue", "")) for each in snapshot.in_namespace(namespace, _POD_GROUP)
    )
    return any(field_at(queue, ("spec", "capability", resource)) is not None for queue in queues)


def queued(snapshot: Snapshot) -> Iterator[Waiting]:
    for owner, pods in snapshot.gpu_pods.items():
        first = next((pod.item for pod in pods if not pod.spec.node_name), None)
        name = field_at(first, ("metadata", "annotations", "scheduling.k8s.io/group-name"))
        if (group := snapshot.get(_POD_GROUP, name or "", owner.namespace)) and (found := unscheduled(snapshot, owner)):
            cause = _queue_cause(snapshot, owner, group, found.needed)
            if not cause and found.cause.rule == rules.WAITING_OTHER.id:
                cause = _withheld_cause(snapshot, owner, group, found.needed)
            yield found._replace(cause=cause or found.cause)


def without_pods(snapshot: Snapshot) -> Iterator[Waiting]:
    """Volcano creates a Job's pods only once it has enqueued the Job's group."""
    for group in snapshot.of_kind(_POD_GROUP):
        owner, needed = snapshot.owner_of(group), amounts_of(group["spec"].get("minResources") or {})
        if group.get("status", {}).get("phase", "Pending") == "Pending" and any(map(is_gpu, needed)):
            reported = as_reported(owner, "Volcano", condition_of(group, "Unschedulable"))
            yield Waiting(owner, needed, _queue_cause(snapshot, owner, group, needed) or reported)


def _queue_cause(snapshot: Snapshot, owner: Identity, group: Object, needed: Amounts) -> Finding | None:
    name = group["spec"].get("queue", "default")
    if not (queue := snapshot.get(QUEUE, name)) or (state := queue.get("status", {}).get("state", "Open")) != "Open":
        message = f"Queue `{name}` {f'is {state}' if queue else 'does not exist'}"
        return rules.WAITING_QUEUE.about(owner, message, "Name another, or fix it.")
    used = amounts_of(queue.get("status", {}).get("allocated") or {})
    for resource, most in amounts_of(queue["spec"].get("capability") or {}).items():
        if resource in needed and used.get(resource, 0) + needed[resource] > most:
            sentence = (
                f"it needs {said(resource, needed[resource])}, and Queue `{name}` holds "
                f"{format_amount(resource, used.get(resource, 0))} of the {format_amount(resource, most)} that it may"
            )
            fix = f"Wait, ask for less, or raise its ceiling. {NO_NODE_HELPS}"
            return rules.WAITING_QUEUE.about(owner, sentence, fix)
    return None


def _kept_idle(queue: Object, resource: str) -> int:
    paths = (("spec", "guarantee", "resource", resource), ("status", "allocated", resource))
    kept, used = (amount_of(resource, field_at(queue, path) or 0) for path in paths)
    return kept - used


def _withheld_cause(snapshot: Snapshot, owner: Identity, group: Object, needed: Amounts) -> Finding | None:
    """Volcano keeps a queue's `guarantee` from the others even while it is idle."""
    for resource in filter(is_gpu, needed):
        others = (each for each in snapshot.of_kind(QUEUE) if each["metadata"]["name"] != group["spec"].get("queue"))
        idle = {queue["metadata"]["name"]: _kept_idle(queue, resource) for queue in others}
        if keepers := [f"{name} {amount}" for name, amount in idle.items() if amount > 0]:
            sentence = (
                f"it needs {said(resource, needed[resource])}, and the idle ones are kept "
                f"for other queues: {listed(keepers)}"
            )
            return rules.WAITING_BORROWING.about(owner, sentence, "Ask for less, or have their owners `lend`.")
    return None
