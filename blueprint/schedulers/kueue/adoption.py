"""Reads teams' shares from Kueue's queues, and says what Kueue does to running work that is handed over."""

from collections.abc import Iterator

from blueprint.cluster.snapshot import QueueQuota, Snapshot
from blueprint.findings import Finding, rules
from blueprint.kube.objects import Identity, Object, field_at, identity
from blueprint.plan import Plan, names
from blueprint.schedulers.kueue import LOCAL_QUEUE
from blueprint.schedulers.kueue.doctor import flavor_labels, quota_bounds
from blueprint.schedulers.kueue.objects import CONFIG, configuration

QUEUE_KIND = "ClusterQueue"


def queues_of(snapshot: Snapshot, namespace: str, objects: dict[str, list[Object]]) -> set[str]:
    return {each["spec"]["clusterQueue"] for each in objects.get("LocalQueue", [])}


def quotas_of(snapshot: Snapshot, queue: Object) -> Iterator[QueueQuota]:
    for flavor in (each for group in queue["spec"].get("resourceGroups", []) for each in group["flavors"]):
        for quota in flavor["resources"]:
            yield QueueQuota(flavor_labels(snapshot, flavor), quota["name"], *quota_bounds(queue, quota))


def team_name(snapshot: Snapshot, namespace: str) -> str | None:
    """A LocalQueue cannot move to another ClusterQueue, and a team's ClusterQueue has the team's name."""
    local = snapshot.get("LocalQueue", LOCAL_QUEUE, namespace)
    return local["spec"]["clusterQueue"] if local else None


def interruptions(plan: Plan, snapshot: Snapshot, workload: Object) -> Iterator[Finding]:
    if not identity(workload).is_a("Job.batch") or not field_at(workload, ("status", "active")):
        return
    settings, owner = snapshot.settings(*CONFIG, {}) or configuration(plan), snapshot.owner_of(workload)
    if settings.get("manageJobsWithoutQueueName") and owner not in map(snapshot.owner_of, snapshot.of_kind("Workload")):
        message = "no queue admitted it, so Kueue would stop its pods and queue it, once its namespace is a team's"
        fix = (
            "Let it finish. Or set `cluster.guardrails` to `warn`, and first give Kueue the "
            "output of `blueprint values SPEC kueue`."
        )
        yield rules.WOULD_RESTART.about(identity(workload), message, fix, severity="error")


def service_advice(service: Identity) -> str:
    command = f"kubectl delete deployment {names.predictor(service.name)} -n {service.namespace}"
    return f"Kueue takes over no running Deployment, so after the update run `{command}`."
