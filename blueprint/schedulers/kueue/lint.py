from collections.abc import Iterator

from blueprint.findings import rules
from blueprint.plan import PoolPlan, TeamPlan, times
from blueprint.schedulers.kueue import LOCAL_QUEUE, PRIORITY_LABEL, QUEUE_LABEL
from blueprint.text.prose import said
from blueprint.workloads import PodSet, Prediction, Target, Trait, Workload, is_variable
from blueprint.workloads.pods import amount_of

POOL_NOUN = "pool and flavor"
OTHER_POOL_FIX = "Ask for what one pool has."


def guardrail_faults(workload: Workload, pods: PodSet, target: Target, team: TeamPlan) -> Iterator[Prediction]:
    for path, labels in ((("metadata",), workload.metadata.labels), (pods.path, pods.metadata.labels)):
        yield from target.priority_faults(team, (*path, "labels", PRIORITY_LABEL), labels.get(PRIORITY_LABEL))
        yield from target.queue_faults(
            team, ("metadata", "labels", QUEUE_LABEL), labels.get(QUEUE_LABEL), [LOCAL_QUEUE]
        )


def narrowed_pools(workload: Workload, pods: PodSet, team: TeamPlan) -> None:
    """A team's one queue has a flavor for each of its pools."""


def is_gang(workload: Workload) -> bool:
    is_elastic = "kueue.x-k8s.io/job-min-parallelism" in workload.metadata.annotations
    return workload.has(Trait.GANG | Trait.JOB) and not is_elastic


def admission_faults(workload: Workload, pods: PodSet, usable: list[PoolPlan], target: Target) -> list[Prediction]:
    return [*_default_faults(workload, pods, target), *_flavor_faults(pods, usable, target)]


def _flavor_faults(pods: PodSet, usable: list[PoolPlan], target: Target) -> Iterator[Prediction]:
    """Kueue picks a pool by its label, its taints and quota. It does not look at other labels, or at a node's size."""
    if not target.team or target.plan.topology_aware:
        return
    label, needed = target.plan.cluster.pool_label, times(target.counted_requests(pods), pods.count)
    eligible = [
        held
        for held in target.team.holdings.values()
        if pods.pod.selects(lambda key, pool=held.pool: [pool.label_value] if key == label else None)  # type: ignore[misc]
        and not pods.pod.untolerated(taint.model_dump() for taint in held.pool.taints)
        and all(amount <= held.admissible.get(each, 0) for each, amount in needed.items())
    ]
    eligible.sort(key=lambda held: any(amount > held.guaranteed.get(each, 0) for each, amount in needed.items()))
    if wrong := [held for held in eligible if held.pool not in usable]:
        is_first = wrong[0] is eligible[0] and not is_variable(pods.pod.node_selector.get(label))
        message = f"Kueue {'sends' if is_first else 'may send'} it to `{wrong[0].pool.name}`, where no node suits it"
        fix = f"Add to {pods.place_of('nodeSelector')}: `nodeSelector: {{{label}: {usable[0].label_value}}}`"
        yield target.predict(rules.NO_MATCHING_POOL, "pending" if is_first else "runs", pods.path, message, fix)


def _default_faults(workload: Workload, pods: PodSet, target: Target) -> Iterator[Prediction]:
    """In a job's template, Kueue fills in the LimitRange's request where Kubernetes would take the limit."""
    if not workload.has(Trait.GANG | Trait.JOB):
        return
    for resources in (each.resources for each in [*pods.pod.containers, *pods.pod.init_containers]):
        for resource, default in target.defaults.items():
            limit = resources.limits.get(resource)
            if limit and resource not in resources.requests and 0 < amount_of(resource, limit) < default:
                message = (
                    f"Kueue gives it the default request of {said(resource, default)}, "
                    f"which is above its limit of {limit}"
                )
                fix = f"Add `requests: {{{resource}: {limit}}}`."
                yield target.pending(rules.RESOURCE_AMOUNT, (*pods.path, "containers"), message, fix)
