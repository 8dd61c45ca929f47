"""Finds each GPU workload that waits, wherever it is stuck: before its pods exist, in a queue, or for a node."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from blueprint.cluster.snapshot import LivePod, Snapshot
from blueprint.doctor.causes import NO_NODE_HELPS, node_cause
from blueprint.doctor.queues import as_admitted, kueue_cause, volcano_cause, withheld_cause
from blueprint.findings import Finding, rules
from blueprint.kube.gpus import is_gpu
from blueprint.kube.objects import Identity, Object, condition_of
from blueprint.plan.ledger import add_up, times
from blueprint.plan.pools import Amounts
from blueprint.text.prose import count
from blueprint.workloads.kinds import workload_of
from blueprint.workloads.pods import PodSpec, amounts_of
from blueprint.workloads.workload import Trait

_GROUP_ANNOTATION = "scheduling.k8s.io/group-name"
_QUOTA = re.compile(
    r"exceeded quota: (\S+), requested: ([^=]+)=([^, ]+).*?, used: [^=]+=([^, ]+).*?, limited: [^=]+=([^, ]+)"
)


class Waiting(NamedTuple):
    owner: Identity
    needed: Amounts
    """By its waiting pods."""
    cause: Finding
    per_pod: Amounts | None = None


def waiting_workloads(snapshot: Snapshot) -> list[Waiting]:
    pods: defaultdict[Identity, list[LivePod]] = defaultdict(list)
    for pod in snapshot.pods:
        if pod.gpus and "deletionTimestamp" not in pod.item["metadata"]:
            pods[pod.owner].append(pod)
    found: dict[Identity, Waiting] = {}
    for each in (
        *_in_kueue(snapshot, pods),
        *_unscheduled(snapshot, pods),
        *_uncreated(snapshot),
        *_not_enqueued(snapshot),
    ):
        found.setdefault(each.owner, each)
    return [found[owner] for owner in sorted(found, key=lambda each: (each.namespace, each.name))]


def _as_reported(owner: Identity, by: str, condition: Object) -> Finding:
    return rules.WAITING_OTHER.about(
        owner, f"{by} says: {condition.get('message') or 'nothing yet'}", "See `kubectl describe` for more."
    )


def _in_kueue(snapshot: Snapshot, pods: dict[Identity, list[LivePod]]) -> Iterator[Waiting]:
    queued: defaultdict[Identity, list[Object]] = defaultdict(list)
    for workload in snapshot.of_kind("Workload"):
        if (
            not workload.get("status", {}).get("admission")
            and condition_of(workload, "Finished").get("status") != "True"
        ):
            queued[snapshot.owner_of(workload)].append(workload)
    for owner, workloads in queued.items():
        sets = [
            (PodSpec.model_validate(each["template"]["spec"]), each.get("count", 1))
            for workload in workloads
            for each in workload["spec"]["podSets"]
        ]
        if not (sets := [(pod, number) for pod, number in sets if pod.gpus]):
            continue
        (pod, _), needed = sets[0], add_up(times(pod.requests(), number) for pod, number in sets)
        running = sum(bool(each.spec.node_name) and each.gpus == pod.gpus for each in pods.get(owner, []))
        in_queue = kueue_cause(snapshot, owner, workloads[0], pod, needed)
        on_nodes = node_cause(
            snapshot,
            owner,
            as_admitted(snapshot, pod),
            running + sum(number for each, number in sets if each.gpus == pod.gpus),
        )
        # Having to borrow is no obstacle in itself.
        if (
            on_nodes
            and on_nodes.rule != rules.WAITING_FULL.id
            and (not in_queue or in_queue.rule == rules.WAITING_BORROWING.id)
        ):
            in_queue = None
        yield Waiting(
            owner,
            needed,
            in_queue or on_nodes or _as_reported(owner, "Kueue", condition_of(workloads[0], "QuotaReserved")),
            pod.gpus,
        )


def _unscheduled(snapshot: Snapshot, pods: dict[Identity, list[LivePod]]) -> Iterator[Waiting]:
    for owner, owned in pods.items():
        if not (pending := [pod for pod in owned if not pod.spec.node_name]):
            continue
        first, needed = pending[0], add_up(pod.requests for pod in pending)
        group = snapshot.get(
            "PodGroup", first.item["metadata"].get("annotations", {}).get(_GROUP_ANNOTATION, ""), owner.namespace
        )
        cause = (
            (group and volcano_cause(snapshot, owner, group, needed))
            or node_cause(snapshot, owner, first.spec, sum(pod.gpus == first.gpus for pod in owned))
            or (group and withheld_cause(snapshot, owner, group, needed))
        )
        yield Waiting(
            owner,
            needed,
            cause or _as_reported(owner, first.spec.scheduler_name, condition_of(first.item, "PodScheduled")),
            first.gpus,
        )


def _not_enqueued(snapshot: Snapshot) -> Iterator[Waiting]:
    """Volcano makes a Job's pods only once its group is let in."""
    for group in snapshot.of_kind("PodGroup"):
        owner, needed = snapshot.owner_of(group), amounts_of(group["spec"].get("minResources") or {})
        if group.get("status", {}).get("phase", "Pending") == "Pending" and any(map(is_gpu, needed)):
            cause = volcano_cause(snapshot, owner, group, needed) or _as_reported(
                owner, "Volcano", condition_of(group, "Unschedulable")
            )
            yield Waiting(owner, needed, cause)


def _uncreated(snapshot: Snapshot) -> Iterator[Waiting]:
    events = sorted(snapshot.of_kind("Event"), key=lambda each: each.get("lastTimestamp") or "")
    # The core API and events.k8s.io name the same fields differently.
    refusals = {
        (each.get("involvedObject") or each["regarding"]).get("uid"): each.get("message") or each.get("note")
        for each in events
        if each.get("reason") == "FailedCreate"
    }
    for item in snapshot.workloads(Trait.CREATES_PODS):
        message = condition_of(item, "ReplicaFailure").get("message") or refusals.get(item["metadata"].get("uid"))
        is_over = item["spec"].get("suspend") or condition_of(item, "Complete") or condition_of(item, "Failed")
        if not message or is_over or not (workload := workload_of(item)) or not workload.pod_sets:
            continue
        pods, status = workload.pod_sets[0], item.get("status", {})
        made = status.get("replicas", 0) + status.get("active", 0) + status.get("succeeded", 0)
        if pods.pod.gpus and (missing := pods.count - made) > 0:
            owner = snapshot.owner_of(item)
            yield Waiting(owner, times(pods.pod.requests(), missing), _refusal(owner, message, missing, pods.pod))


def _refusal(owner: Identity, message: str, missing: int, pod: PodSpec) -> Finding:
    lead = f"{count(missing, 'pod')} cannot be created"
    if quota := _QUOTA.search(message):
        name, resource, asked, used, most = quota.groups()
        sentence = (
            f"{lead}: each needs {asked} of {resource}, and ResourceQuota `{name}` allows {most}, with {used} in use"
        )
        return rules.WAITING_QUOTA.about(owner, sentence, f"Raise the quota, or run fewer. {NO_NODE_HELPS}")
    if "RuntimeClass" in message and "not found" in message:
        return rules.WAITING_RUNTIME_CLASS.about(
            owner,
            f"{lead}: the cluster has no RuntimeClass `{pod.runtime_class_name}`",
            "Correct `runtimeClassName`, or create the class.",
        )
    return rules.WAITING_REFUSED.about(
        owner, f"{lead}: {message.partition('is forbidden: ')[2] or message}", "Change the pod as that says."
    )
