"""Why Kueue or Volcano holds a workload back."""

from blueprint.cluster.snapshot import Snapshot, kueue_bounds
from blueprint.doctor.causes import NO_NODE_HELPS, held_by, tally
from blueprint.findings import Finding, rules
from blueprint.kube.gpus import is_gpu
from blueprint.kube.objects import Identity, Object, condition_of, field_at, labels_of
from blueprint.kube.quantity import format_amount
from blueprint.plan import names
from blueprint.plan.pools import Amounts
from blueprint.text.prose import listed, said
from blueprint.workloads.pods import PodSpec, Toleration, amount_of, amounts_of, taint_text, toleration_lines


def kueue_cause(snapshot: Snapshot, owner: Identity, workload: Object, pod: PodSpec, needed: Amounts) -> Finding | None:
    """`needed` is for the pods that wait."""
    if workload["spec"].get("active") is False:
        return rules.WAITING_QUEUE.about(
            owner, "its Workload is deactivated, so Kueue passes it over", "Set `spec.active: true` on it."
        )
    name, namespace = workload["spec"].get("queueName", ""), workload["metadata"]["namespace"]
    if not (local := snapshot.get("LocalQueue", name, namespace)):
        queues = [
            each["metadata"]["name"]
            for each in snapshot.of_kind("LocalQueue")
            if each["metadata"]["namespace"] == namespace
        ]
        return rules.WAITING_QUEUE.about(
            owner,
            f"namespace `{namespace}` has no LocalQueue `{name}`",
            f"Set the label {names.KUEUE_QUEUE_LABEL} to one of: {listed(queues)}.",
        )
    name = local["spec"]["clusterQueue"]
    if (
        not (queue := snapshot.get("ClusterQueue", name))
        or (active := condition_of(queue, "Active")).get("status") == "False"
    ):
        state = f"is inactive: {active.get('message')}" if queue else "does not exist"
        return rules.WAITING_QUEUE.about(owner, f"ClusterQueue `{name}` {state}", "Mend the queue.")
    gpu = next(iter(pod.gpus))
    flavors = [
        each
        for group in queue["spec"].get("resourceGroups", [])
        if gpu in group["coveredResources"]
        for each in group["flavors"]
    ]
    if not flavors:
        return rules.WAITING_QUEUE.about(
            owner, f"ClusterQueue `{name}` has no quota for {gpu}", f"Give it some. {NO_NODE_HELPS}"
        )
    if not (suitable := [flavor for flavor in flavors if _suits(snapshot, flavor, pod)]):
        sentence = (
            f"it selects none of the flavors of ClusterQueue `{name}`: {listed(each['name'] for each in flavors)}"
        )
        return rules.WAITING_SELECTOR.about(owner, sentence, "Correct the selector or the affinity.")
    # The obstacle in a flavor without such GPUs explains nothing.
    labels = [labels_of(node.item) for node in snapshot.nodes if gpu in node.gpus]
    with_gpus = (
        each for each in suitable if any(_flavor_labels(snapshot, each).items() <= node.items() for node in labels)
    )
    return _flavor_cause(snapshot, owner, queue, next(with_gpus, suitable[0]), pod, needed)


def as_admitted(snapshot: Snapshot, pod: PodSpec) -> PodSpec:
    """With the tolerations that the flavors which it selects would add."""
    flavors = [{"name": each["metadata"]["name"]} for each in snapshot.of_kind("ResourceFlavor")]
    added = [
        each
        for flavor in flavors
        if _suits(snapshot, flavor, pod)
        for each in _flavor_spec(snapshot, flavor).get("tolerations", [])
    ]
    return pod.model_copy(update={"tolerations": [*pod.tolerations, *map(Toleration.model_validate, added)]})


def _flavor_spec(snapshot: Snapshot, flavor: Object) -> Object:
    return (snapshot.get("ResourceFlavor", flavor["name"]) or {}).get("spec") or {}


def _flavor_labels(snapshot: Snapshot, flavor: Object) -> dict[str, str]:
    return _flavor_spec(snapshot, flavor).get("nodeLabels") or {}


def _suits(snapshot: Snapshot, flavor: Object, pod: PodSpec) -> bool:
    labels = _flavor_labels(snapshot, flavor)
    return pod.selects(lambda key: [labels[key]] if key in labels else None)


def _flavor_cause(
    snapshot: Snapshot, owner: Identity, queue: Object, flavor: Object, pod: PodSpec, needed: Amounts
) -> Finding | None:
    spec, name = _flavor_spec(snapshot, flavor), queue["metadata"]["name"]
    added = [Toleration.model_validate(each) for each in spec.get("tolerations", [])]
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
        resource, (own, most) = quota["name"], kueue_bounds(queue, quota)
        if (wanted := used.get(resource, 0) + needed.get(resource, 0)) <= own or resource not in needed:
            continue
        figures = (
            f"it needs {said(resource, needed[resource])}, and ClusterQueue `{name}` holds "
            f"{format_amount(resource, used.get(resource, 0))}"
        )
        if most is not None and wanted > most:
            return rules.WAITING_QUEUE.about(
                owner,
                f"{figures} of the {format_amount(resource, most)} that it may",
                f"Wait, ask for less, or raise its ceiling. {NO_NODE_HELPS}",
            )
        if is_gpu(resource):
            holders = tally(held_by(snapshot.nodes, resource))
            sentence = f"{figures} with {own} guaranteed; too few are idle to borrow, and they are held by {holders}"
            borrowing = rules.WAITING_BORROWING.about(owner, sentence, "Wait, ask for less, or raise its guarantee.")
    return borrowing


def volcano_cause(snapshot: Snapshot, owner: Identity, group: Object, needed: Amounts) -> Finding | None:
    name = group["spec"].get("queue", "default")
    if not (queue := snapshot.get("Queue", name)) or (state := queue.get("status", {}).get("state", "Open")) != "Open":
        return rules.WAITING_QUEUE.about(
            owner, f"Queue `{name}` {f'is {state}' if queue else 'does not exist'}", "Name another, or mend it."
        )
    used = amounts_of(queue.get("status", {}).get("allocated") or {})
    for resource, most in amounts_of(queue["spec"].get("capability") or {}).items():
        if resource in needed and used.get(resource, 0) + needed[resource] > most:
            sentence = (
                f"it needs {said(resource, needed[resource])}, and Queue `{name}` holds "
                f"{format_amount(resource, used.get(resource, 0))} of the {format_amount(resource, most)} that it may"
            )
            return rules.WAITING_QUEUE.about(
                owner, sentence, f"Wait, ask for less, or raise its ceiling. {NO_NODE_HELPS}"
            )
    return None


def _kept_idle(queue: Object, resource: str) -> int:
    paths = (("spec", "guarantee", "resource", resource), ("status", "allocated", resource))
    kept, used = (amount_of(resource, field_at(queue, path) or 0) for path in paths)
    return kept - used


def withheld_cause(snapshot: Snapshot, owner: Identity, group: Object, needed: Amounts) -> Finding | None:
    """Volcano keeps a queue's `guarantee` from the others even while it is idle."""
    for resource in filter(is_gpu, needed):
        others = (each for each in snapshot.of_kind("Queue") if each["metadata"]["name"] != group["spec"].get("queue"))
        idle = {queue["metadata"]["name"]: _kept_idle(queue, resource) for queue in others}
        if keepers := [f"{name} {amount}" for name, amount in idle.items() if amount > 0]:
            sentence = (
                f"it needs {said(resource, needed[resource])}, and the idle ones are kept "
                f"for other queues: {listed(keepers)}"
            )
            return rules.WAITING_BORROWING.about(owner, sentence, "Ask for less, or have their owners `lend`.")
    return None
