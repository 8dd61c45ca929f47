"""Explains why none of a ClusterQueue's flavors takes a workload."""

from dataclasses import replace

from blueprint.backends.schedulers.kueue.models import (
    ClusterQueue,
    Cohort,
    FlavorQuotas,
    flavor_named,
    with_tolerations,
)
from blueprint.base.findings import rules
from blueprint.base.kube.gpus import is_gpu
from blueprint.base.kube.objects import Identity
from blueprint.base.kube.quantity import format_amount
from blueprint.base.text.prose import listed
from blueprint.model.plan import Amounts
from blueprint.model.plan.names import HOME_LABEL
from blueprint.model.snapshot.causes import NO_NODE_HELPS, Cause, amount, cause, held_by, tally
from blueprint.model.snapshot.snapshot import Snapshot
from blueprint.model.workloads import PodSpec
from blueprint.model.workloads.pods import taint_text, toleration_lines


def flavors_cause(
    snapshot: Snapshot, owner: Identity, queue: ClusterQueue, flavors: list[FlavorQuotas], pod: PodSpec, needed: Amounts
) -> Cause | None:
    """Says why no flavor takes a workload, or returns None if one would."""
    by_flavor = {flavor.name: _flavor_cause(snapshot, owner, queue, flavor, pod, needed) for flavor in flavors}
    causes = {name: flavor_cause for name, flavor_cause in by_flavor.items() if flavor_cause}
    if len(causes) < len(by_flavor):
        return None
    # Kueue tries each flavor, so this leads with the one that is nearest to taking the workload.
    names = sorted(causes, key=lambda name: (not causes[name].can_wait, causes[name].rule != rules.WAITING_TAINT.id))
    if len(names) == 1:
        return causes[names[0]]
    message = ". In ".join(f"the flavor `{name}`, {causes[name].message}" for name in names)
    return replace(causes[names[0]], message=f"in {message}")


def _flavor_cause(
    snapshot: Snapshot, owner: Identity, queue: ClusterQueue, flavor: FlavorQuotas, pod: PodSpec, needed: Amounts
) -> Cause | None:
    of_quota = _quota_cause(snapshot, owner, queue, flavor, needed)
    spec = flavor_named(snapshot, flavor.name)
    taints = with_tolerations(pod, [spec]).untolerated(spec.node_taints)
    # A toleration is no cure for a quota that is too small.
    if not taints or (of_quota and not of_quota.can_wait):
        return of_quota
    sentence = f"it does not tolerate {listed(map(taint_text, taints))} of the flavor `{flavor.name}`"
    return cause(rules.WAITING_TAINT, owner, sentence, f"Add to the pod's spec: `{toleration_lines(taints)}`")


def _quota_cause(
    snapshot: Snapshot, owner: Identity, queue: ClusterQueue, flavor: FlavorQuotas, needed: Amounts
) -> Cause | None:
    nodes = list(filter(flavor_named(snapshot, flavor.name).has_node, snapshot.nodes))
    is_a_part = HOME_LABEL in flavor_named(snapshot, flavor.name).node_labels
    causes = []
    gpus_first = sorted(flavor.resources, key=lambda quota: not is_gpu(quota.name))
    for quota in gpus_first:
        resource = quota.name
        guaranteed = quota.nominal
        ceiling = queue.ceiling(quota)
        used = queue.reserved(flavor.name, resource)
        wanted = used + needed.get(resource, 0)
        if wanted <= guaranteed or resource not in needed:
            continue
        lead = f"it needs {amount(resource, needed[resource])}"
        figures = f"{lead}, and ClusterQueue `{queue.name}` holds {format_amount(resource, used)}"
        if ceiling is not None and needed[resource] > ceiling:
            message = (
                f"it can never start: {lead} at once, and ClusterQueue `{queue.name}` may hold "
                f"{format_amount(resource, ceiling)}"
            )
            fix = f"Ask for at most {format_amount(resource, ceiling)}, or ask an administrator to raise the quota."
            return cause(rules.WAITING_QUEUE, owner, message, f"{fix} {NO_NODE_HELPS}")
        on_nodes = sum(node.capacity.get(resource, 0) for node in nodes)
        if is_a_part and is_gpu(resource) and needed[resource] > on_nodes:
            message = f"it can never start: {lead} at once, and those nodes have {on_nodes}"
            fix = "Ask for less: a gang must fit on one team's nodes or on the common ones."
            return cause(rules.WAITING_QUEUE, owner, message, fix)
        if ceiling is not None and wanted > ceiling:
            message = f"{figures} of the {format_amount(resource, ceiling)} that it may"
            fix = f"Wait for the queue's other work to end, ask for less, or ask for a higher ceiling. {NO_NODE_HELPS}"
            causes.append(cause(rules.WAITING_QUEUE, owner, message, fix, can_wait=True))
        elif is_gpu(resource):
            holders = tally(held_by(nodes, resource))
            sentence = (
                f"{figures} with {guaranteed} guaranteed; too few are idle to borrow, and they are held by {holders}"
            )
            fix = "Ask for less, or ask an administrator for a higher guarantee."
            can_wait = needed[resource] <= _most_in_cohorts(snapshot, flavor.name, resource)
            causes.append(cause(rules.WAITING_BORROWING, owner, sentence, fix, can_wait or None))
    # A ceiling that is reached comes before a lack of GPUs to borrow.
    return min(causes, key=lambda candidate: candidate.rule == rules.WAITING_BORROWING.id, default=None)


def _most_in_cohorts(snapshot: Snapshot, flavor_name: str, resource: str) -> int:
    """Returns the quota that queues and cohorts would lend if they were idle."""
    holders: list[ClusterQueue | Cohort] = [*snapshot.find_all(ClusterQueue), *snapshot.find_all(Cohort)]
    total = 0
    for holder in holders:
        if quota := holder.spec.quota(flavor_name, resource):
            total += quota.nominal if quota.most_lent is None else quota.most_lent
    return total
