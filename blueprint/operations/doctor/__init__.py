"""Explains a cluster as it is. It changes nothing, and needs no spec."""

from collections.abc import Iterator

from blueprint.base.findings import Finding, rules
from blueprint.base.text.prose import listed
from blueprint.checks.advice import with_advice_judged
from blueprint.cluster.preflight import daemons, inspections, leftovers
from blueprint.cluster.preflight.objects import missing_secrets
from blueprint.cluster.waiting import waiting_workloads
from blueprint.cluster.waiting.kubelets import unhealthy_cards
from blueprint.model.plan import Compiled
from blueprint.model.snapshot.snapshot import Snapshot
from blueprint.operations.doctor import drift, guarantees, hygiene
from blueprint.operations.doctor.holders import exhaustion

_ALWAYS_SAVED = ("Pod", "ReplicaSet", "ResourceQuota", "HorizontalPodAutoscaler", "PodDisruptionBudget", "Event")


def diagnose(snapshot: Snapshot, compiled: Compiled | None) -> list[Finding]:
    """Returns why work waits, the cluster's other problems, and where it differs from the spec if there is one."""
    waiting = waiting_workloads(snapshot)
    findings = [workload.cause.finding() for workload in waiting]
    findings += exhaustion(snapshot, waiting)
    findings += unhealthy_cards(snapshot)
    findings += guarantees.misplaced_work(snapshot)
    findings += hygiene.findings(snapshot, compiled.plan if compiled else None)
    # What a member cannot see would look as if it were missing.
    if compiled and snapshot.only_namespaces is None:
        findings += guarantees.findings(snapshot, compiled)
        findings += daemons.reserve_too_small(compiled, snapshot)
        findings += drift.findings(snapshot, compiled)
        findings += _access_findings(snapshot, compiled)
    findings += _blind_spots(snapshot)
    return with_advice_judged(compiled, findings) if compiled else findings


def _access_findings(snapshot: Snapshot, compiled: Compiled) -> Iterator[Finding]:
    if snapshot.is_saved:
        # The files may well lack the Gateway, and should hold no Secret.
        yield from leftovers.access_left_over(compiled, snapshot)
        return
    yield from inspections.findings_of(inspections.OF_ACCESS, compiled, snapshot)
    # The blind spots say so if Secrets may not be read.
    if "secrets" not in snapshot.unread:
        yield from missing_secrets(compiled, snapshot)


def _blind_spots(snapshot: Snapshot) -> Iterator[Finding]:
    if snapshot.only_namespaces is not None:
        unexamined = [
            "other namespaces",
            "the scheduler's configuration",
            "differences from a spec",
            *sorted(snapshot.unread),
        ]
        message = (
            f"this identity can see only into {listed(snapshot.only_namespaces)}, so these were not examined: "
            f"{listed(unexamined)}"
        )
        yield rules.NOT_EXAMINED.about("cluster", message, "An administrator can examine the rest.")
    elif snapshot.unread:
        message = f"this identity may not list {listed(sorted(snapshot.unread))}, so they were not examined"
        yield rules.NOT_EXAMINED.about("cluster", message, "Use one that may.", severity="warning")
    if not snapshot.is_saved:
        return
    if absent := [kind for kind in _ALWAYS_SAVED if not snapshot.of_kind(kind)]:
        message = f"the files hold no {listed(absent)}, so it was assumed that there are none"
        fix = "Save those too, if the cluster has any."
        yield rules.NOT_EXAMINED.about("cluster", message, fix, severity="warning" if "Pod" in absent else "info")
