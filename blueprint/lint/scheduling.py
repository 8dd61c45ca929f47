"""Which pools an admitted pod can run in."""

from collections.abc import Iterator

from blueprint.findings import rules
from blueprint.kube.quantity import format_amount
from blueprint.lint.guardrails import queue_of
from blueprint.lint.room import counted_requests
from blueprint.plan import names
from blueprint.plan.ledger import times
from blueprint.plan.packing import copies_in
from blueprint.plan.pools import PoolPlan
from blueprint.text.prose import listed, said, suggest
from blueprint.workloads.pods import LabelValues, amount_of, is_variable, taint_text, toleration_lines
from blueprint.workloads.target import Prediction, Target
from blueprint.workloads.workload import PodSet, Trait, Workload

# Kubernetes, the clouds and node discovery set labels of these domains, and a spec does not list them.
_UNLISTED_DOMAINS = (
    "kubernetes.io",
    "k8s.io",
    "nvidia.com",
    "amd.com",
    "amazonaws.com",
    "google.com",
    "gke.io",
    "azure.com",
    "karpenter.sh",
    "k8s.aws",
)


def pool_labels(pool: PoolPlan) -> LabelValues:
    known = {key: [value] for key, value in (pool.spec.nodes.selector | pool.labels).items()}
    if pool.spec.zones:
        known["topology.kubernetes.io/zone"] = pool.spec.zones
    if not pool.slots:
        known.setdefault(names.PRODUCT_LABEL, [])
    elif pool.card and pool.card.products:
        endings = [
            "",
            *["-SHARED"] * bool(pool.shares_per_card),
            *(f"-MIG-{profile}" for profile in pool.slots if profile),
        ]
        known.setdefault(
            names.PRODUCT_LABEL, [product + ending for product in pool.card.products for ending in endings]
        )

    def values_of(key: str) -> list[str] | None:
        is_unlisted = f".{key.rpartition('/')[0]}".endswith(tuple(f".{each}" for each in _UNLISTED_DOMAINS))
        is_open = key in (pool.fabric_label, "metadata.name") or (is_unlisted and key not in pool.selector)
        return known.get(key, None if is_open else [])

    return values_of


def usable_pools(workload: Workload, pods: PodSet, target: Target) -> list[PoolPlan] | Prediction:
    pod, plan, requests = pods.pod, target.plan, pods.pod.requests(target.defaults)
    scheduler = workload.scheduler_of(pod)
    if scheduler not in ("default-scheduler", *["volcano"] * target.is_volcano) and not is_variable(scheduler):
        fix = "Use a batch/v1 Job." if workload.kind.job_settings else "Remove `schedulerName`."
        return target.predict(
            rules.SCHEDULER,
            "pending",
            (*pods.path, "schedulerName"),
            f"this cluster has no scheduler `{scheduler}`",
            fix,
        )
    pools, whose = _reachable(workload, pods, target)
    offers = {
        pool.name: {*pool.gpu_resources, pool.spec.fabric.resource if pool.spec.fabric else None}
        for pool in plan.pools.values()
    }
    extended = {each for each in requests if "/" in each and not is_variable(each)}
    if unknown := sorted(extended.difference(*offers.values())):
        known = sorted({each for offered in offers.values() for each in offered if each})
        return target.predict(
            rules.RESOURCE_NAME,
            "pending",
            pods.path_of_request(unknown[0]),
            f"no pool offers {unknown[0]}",
            suggest(unknown[0], known),
        )
    if not (offering := [pool for pool in pools if extended <= offers[pool.name]]):
        fix = "Name the queue of a pool that does." if target.is_volcano else "Ask for what one pool has."
        return target.predict(
            rules.RESOURCE_NAME,
            "pending",
            pods.path,
            f"no pool {whose} offers {listed(sorted(extended)) if extended else 'it a node'}",
            fix,
        )
    if not (selected := [pool for pool in offering if pod.selects(pool_labels(pool))]):
        wanted = " or ".join(listed(map(str, choice)) for choice in pod.node_choices)
        fix = (
            f"Select on {plan.cluster.pool_label}, with one of: "
            f"{listed(pool.label_value for pool in offering)}. If the nodes do carry that "
            "label, add it to the pool's `labels`."
        )
        return target.predict(
            rules.NO_MATCHING_POOL,
            "pending",
            (*pods.path, "nodeSelector" if pod.node_selector else "affinity"),
            f"no pool that could run it has {wanted}",
            fix,
        )
    barred = {pool.name: pod.untolerated(taint.model_dump() for taint in pool.taints) for pool in selected}
    if not (tolerated := [pool for pool in selected if not barred[pool.name] or pods.is_partial]):
        name, taints = min(barred.items(), key=lambda each: len(each[1]))
        if plan.has_cpu_pool and plan.pools[name].slots and not pod.gpus:
            return target.predict(
                rules.NO_MATCHING_POOL,
                "pending",
                pods.path,
                f"it requests no GPU, and selects only GPU nodes (`{name}`)",
                "Request a GPU, or select a CPU pool.",
            )
        message = f"it does not tolerate {listed(map(taint_text, taints))} of `{name}`"
        return target.predict(
            rules.TOLERATION,
            "pending",
            pods.path,
            message,
            f"Add to {pods.place_of('tolerations')}: `{toleration_lines(taints)}`",
        )
    counted = counted_requests(pods, target)
    if not (large_enough := [pool for pool in tolerated if copies_in(pool.room, counted)]):
        pool, resource = max(
            ((pool, each) for pool in tolerated for each in counted if counted[each] > pool.room[each]),
            key=lambda each: each[0].room[each[1]] / counted[each[1]],
        )
        message = (
            f"it never fits: a pod asks for {said(resource, counted[resource])}, sidecars included, and "
            f"a node of `{pool.name}` has {format_amount(resource, pool.room[resource])}"
        )
        return target.predict(
            rules.POD_TOO_LARGE, "pending", pods.path_of_request(resource), message, "Ask for at most that."
        )
    return large_enough


def _reachable(workload: Workload, pods: PodSet, target: Target) -> tuple[list[PoolPlan], str]:
    team = target.team
    if not team or (target.is_volcano and workload.scheduler_of(pods.pod) != "volcano"):
        return list(target.plan.pools.values()), "of the cluster"
    if not target.is_volcano or is_variable(named := queue_of(workload, pods)):
        return [held.pool for held in team.holdings.values()], f"of team `{team.name}`"
    queues = {names.volcano_queue(team.name, pool): held for pool, held in team.holdings.items()}
    if not (held := queues.get(named, team.default_holding)):
        return [], f"of team `{team.name}`"
    pools = [held.pool, *(each.pool for each in team.cpu_holdings if held.pool.slots)]
    return pools, f"of the queue `{names.volcano_queue(team.name, held.pool.name)}`"


def flavor_faults(pods: PodSet, usable: list[PoolPlan], target: Target) -> Iterator[Prediction]:
    """Kueue picks a pool by its label, its taints and quota. It does not look at other labels, or at a node's size."""
    if not target.team or target.is_volcano or target.plan.topology_aware:
        return
    label, needed = target.plan.cluster.pool_label, times(counted_requests(pods, target), pods.count)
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


def default_faults(workload: Workload, pods: PodSet, target: Target) -> Iterator[Prediction]:
    """In a job's template, Kueue fills in the LimitRange's request where Kubernetes would take the limit."""
    if target.is_volcano or not workload.has(Trait.GANG | Trait.JOB):
        return
    for resources in (each.resources for each in [*pods.pod.containers, *pods.pod.init_containers]):
        for resource, default in target.defaults.items():
            limit = resources.limits.get(resource)
            if limit and resource not in resources.requests and 0 < amount_of(resource, limit) < default:
                message = (
                    f"Kueue gives it the default request of {said(resource, default)}, "
                    f"which is above its limit of {limit}"
                )
                yield target.predict(
                    rules.RESOURCE_AMOUNT,
                    "pending",
                    (*pods.path, "containers"),
                    message,
                    f"Add `requests: {{{resource}: {limit}}}`.",
                )
