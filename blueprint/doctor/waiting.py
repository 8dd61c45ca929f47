"""Finds each workload that waits, wherever it is stuck: before its pods exist, in a queue, for a node, or on one."""

from itertools import chain

from blueprint.cluster.causes import Waiting
from blueprint.cluster.node_causes import unscheduled
from blueprint.cluster.snapshot import Snapshot
from blueprint.doctor.kubelets import not_started, rejected
from blueprint.doctor.uncreated import refused, unexplained
from blueprint.kube.objects import Identity
from blueprint.schedulers import SCHEDULERS


def waiting_workloads(snapshot: Snapshot) -> list[Waiting]:
    """Returns one explanation for each workload. A cluster may run any of the schedulers, so all are asked."""
    doctors = [scheduler.doctor for scheduler in SCHEDULERS.values()]
    found: dict[Identity, Waiting] = {}
    # The first explanation of a workload stands, so the surest come first.
    for each in chain(
        *(doctor.queued(snapshot) for doctor in doctors),
        filter(None, (unscheduled(snapshot, owner) for owner in snapshot.pods_by_owner if owner not in found)),
        refused(snapshot),
        rejected(snapshot),
        not_started(snapshot),
        *(doctor.without_pods(snapshot) for doctor in doctors),
        unexplained(snapshot),
    ):
        found.setdefault(each.owner, each)
    return [found[owner] for owner in sorted(found, key=lambda each: (each.namespace, each.name))]
