"""Finds each GPU workload that waits, wherever it is stuck: before its pods exist, in a queue, or for a node."""

import re
from collections.abc import Iterator

from blueprint.cluster.causes import NO_NODE_HELPS, Waiting, unscheduled
from blueprint.cluster.snapshot import Snapshot, live_workload
from blueprint.findings import Finding, rules
from blueprint.kube.objects import Identity, condition_of
from blueprint.plan import times
from blueprint.schedulers import SCHEDULERS
from blueprint.text.prose import count
from blueprint.workloads import PodSpec, Trait

_QUOTA = re.compile(
    r"exceeded quota: (\S+), requested: ([^=]+)=([^, ]+).*?, used: [^=]+=([^, ]+).*?, limited: [^=]+=([^, ]+)"
)


def waiting_workloads(snapshot: Snapshot) -> list[Waiting]:
    """Returns one explanation for each workload. A cluster may run any of the schedulers, so all are asked."""
    doctors = [scheduler.doctor for scheduler in SCHEDULERS.values()]
    found: dict[Identity, Waiting] = {}
    for each in (each for doctor in doctors for each in doctor.queued(snapshot)):
        found.setdefault(each.owner, each)
    pending = [unscheduled(snapshot, owner) for owner in snapshot.gpu_pods if owner not in found]
    without_pods = (each for doctor in doctors for each in doctor.without_pods(snapshot))
    for each in (*filter(None, pending), *_uncreated(snapshot), *without_pods):
        found.setdefault(each.owner, each)
    return [found[owner] for owner in sorted(found, key=lambda each: (each.namespace, each.name))]


def _uncreated(snapshot: Snapshot) -> Iterator[Waiting]:
    events = sorted(snapshot.of_kind("Event"), key=lambda each: each.get("lastTimestamp") or "")
    # The core API and events.k8s.io name the same fields differently.
    refusals = {
        (each.get("involvedObject") or each.get("regarding", {})).get("uid"): each.get("message") or each.get("note")
        for each in events
        if each.get("reason") == "FailedCreate"
    }
    for item in snapshot.workloads(Trait.CREATES_PODS):
        message = condition_of(item, "ReplicaFailure").get("message") or refusals.get(item["metadata"].get("uid"))
        is_over = item["spec"].get("suspend") or condition_of(item, "Complete") or condition_of(item, "Failed")
        if not message or is_over or not (workload := live_workload(item)) or not workload.pod_sets:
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
        fix = "Correct `runtimeClassName`, or create the class."
        return rules.WAITING_RUNTIME_CLASS.about(
            owner, f"{lead}: the cluster has no RuntimeClass `{pod.runtime_class_name}`", fix
        )
    fix = "Change the pod as that says."
    return rules.WAITING_REFUSED.about(owner, f"{lead}: {message.partition('is forbidden: ')[2] or message}", fix)
