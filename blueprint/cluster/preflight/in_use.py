"""Stops an update that would wait for ever to delete a queue or a volume claim that work still uses."""

from collections.abc import Iterator

from blueprint.backends.schedulers import scheduler_of
from blueprint.base.findings import Finding, rules
from blueprint.base.kube.kubectl import Kubectl
from blueprint.base.kube.objects import Object, field_at, identity, labels_of
from blueprint.base.text.prose import listed
from blueprint.model.plan import Compiled, names
from blueprint.model.plan.manifest import team_of
from blueprint.model.snapshot.queues import team_and_namespaces
from blueprint.model.snapshot.snapshot import Snapshot

_CLAIM = "PersistentVolumeClaim"


def read_users(kubectl: Kubectl, compiled: Compiled, snapshot: Snapshot) -> list[Object]:
    """Reads the deployed queues, and the work in the namespaces of whatever the update deletes."""
    scheduler = scheduler_of(compiled.plan)
    queue_resource, work_resource = scheduler.preflight.QUEUES_AND_WORK
    if queue_resource not in snapshot.resources:
        return []
    objects = kubectl.items(queue_resource, f"--selector={names.OWNER_LABEL}={compiled.plan.cluster.name}")
    leaving = _leaving(compiled, Snapshot([*snapshot.objects, *objects]))
    for namespace in sorted({namespace for item in leaving for namespace in _namespaces_of(item, compiled)}):
        objects += kubectl.items(f"pods,replicasets.apps,{work_resource}", f"--namespace={namespace}")
    return objects


def _leaving(compiled: Compiled, snapshot: Snapshot) -> list[Object]:
    staying = set(map(identity, compiled.objects))
    deployed = snapshot.of_kind(scheduler_of(compiled.plan).adoption.QUEUE_KIND, _CLAIM)
    ours = [item for item in deployed if labels_of(item).get(names.OWNER_LABEL) == compiled.plan.cluster.name]
    return [item for item in ours if identity(item) not in staying]


def _namespaces_of(item: Object, compiled: Compiled) -> list[str]:
    """Returns the namespaces whose work may use a queue or a claim. One that goes too takes its work along."""
    namespaces = [identity(item).namespace] if item["kind"] == _CLAIM else team_and_namespaces(item).namespaces
    return [namespace for namespace in namespaces if namespace in compiled.plan.by_namespace]


def still_in_use(compiled: Compiled, snapshot: Snapshot) -> Iterator[Finding]:
    plan = compiled.plan
    for item in _leaving(compiled, snapshot):
        key = identity(item)
        namespaces = _namespaces_of(item, compiled)
        if item["kind"] == _CLAIM:
            users = _mounting(item, snapshot)
        else:
            users = scheduler_of(plan).preflight.work_in(key.name, snapshot)
        if not namespaces or not users:
            continue
        team = plan.by_namespace[namespaces[0]]
        fix = "Wait until that work has ended, or have its team stop it."
        if item["kind"] != _CLAIM and team_of(item) != team.name:
            old = scheduler_of(plan).preflight.name_in_queue(item)
            fix = f"Write `queue: {old}` on the team, so that it keeps its queue and its jobs. Or wait until those end."
        message = f"the update would delete {key}, which waits for as long as this work uses it: {listed(users, 20)}"
        yield compiled.finding(rules.IN_USE, ("teams", team.name), message, fix)


def _mounting(claim: Object, snapshot: Snapshot) -> list[str]:
    key = identity(claim)
    owners = {
        str(pod.owner)
        for pod in snapshot.pods
        if pod.namespace == key.namespace and names.SERVICE_LABEL not in pod.labels
        for volume in pod.spec.volumes
        if field_at(volume, ("persistentVolumeClaim", "claimName")) == key.name
    }
    return sorted(owners)
