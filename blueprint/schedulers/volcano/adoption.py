"""Reads teams' shares from Volcano's queues. Volcano leaves running work alone when it is handed over."""

from collections.abc import Iterator

from blueprint.cluster.snapshot import QueueQuota, Snapshot
from blueprint.findings import Finding
from blueprint.kube.objects import Identity, Object, field_at
from blueprint.plan import Plan
from blueprint.schedulers.volcano import QUEUE_ANNOTATION
from blueprint.schedulers.volcano.doctor import QUEUE
from blueprint.workloads.pods import amounts_of

QUEUE_KIND = QUEUE


def queues_of(snapshot: Snapshot, namespace: str, objects: dict[str, list[Object]]) -> set[str]:
    annotated = field_at(snapshot.get("Namespace", namespace), ("metadata", "annotations", QUEUE_ANNOTATION))
    in_use = (each["spec"].get("queue") for each in objects.get("PodGroup", []))
    return {each for each in (namespace, annotated, *in_use) if isinstance(each, str) and each != "default"}


def quotas_of(snapshot: Snapshot, queue: Object) -> Iterator[QueueQuota]:
    spec = queue["spec"]
    ceilings = amounts_of(spec.get("capability") or {})
    deserved = amounts_of(spec.get("guarantee", {}).get("resource", {}) | (spec.get("deserved") or {}))
    return (QueueQuota({}, each, deserved.get(each, 0), ceilings.get(each)) for each in sorted(ceilings | deserved))


def team_name(snapshot: Snapshot, namespace: str) -> None:
    return None


def interruptions(plan: Plan, snapshot: Snapshot, workload: Object) -> list[Finding]:
    return []


def service_advice(service: Identity) -> str:
    return ""
