"""These rules judge what a spec promises: that a team's pods can always start, or a service outlives a node."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from blueprint.base.findings import Finding
from blueprint.base.text.prose import amount_text, count, listed
from blueprint.model.capacity.advice import WantedPods, add_nodes, advise, in_order, without_packing
from blueprint.model.capacity.assurance import Assurance, assurance, overreach
from blueprint.model.capacity.homes import more_nodes_for, offer_of_home
from blueprint.model.plan import (
    PODS,
    Amounts,
    Compiled,
    Plan,
    PoolLoad,
    PoolPlan,
    Reporter,
    RuleSet,
    TeamPlan,
    TeamQuota,
    copies_in,
    service_path,
)
from blueprint.model.plan.load import PlacedService, at_maximum, at_minimum
from blueprint.model.plan.packing import nodes_for
from blueprint.model.plan.placement import default_pool
from blueprint.model.plan.pools import GpuKind
from blueprint.model.plan.rounding import divide_up
from blueprint.spec.pools import PodSize
from blueprint.spec.reader import KeyPath
from blueprint.spec.teams import Promise

RULES = RuleSet("Promises")


@RULES.error("Raise the guarantee, add nodes, or promise less.")
def promise_broken(compiled: Compiled, report: Reporter) -> Iterator[Finding]:
    """The spec states a promise that its shares or its nodes cannot keep."""
    return (finding for finding in _doubts(compiled) if finding.rule == promise_broken.id)


@RULES.warning("Give the team `nodes` of its own, limit the other teams, or add nodes. `check --strict` fails on this.")
def promise_not_proven(compiled: Compiled, report: Reporter) -> Iterator[Finding]:
    """A guarantee is a number of GPUs, and not whole nodes: other pods may be scattered over the nodes."""
    return (finding for finding in _doubts(compiled) if finding.rule == promise_not_proven.id)


@dataclass(frozen=True)
class _PromiseReporter:
    """A promise's reporter makes the findings of both rules, at the line that states the promise."""

    compiled: Compiled
    path: KeyPath
    lead: str
    """The words that start each message."""

    def broken(self, message: str, fix: str) -> Finding:
        return self.compiled.finding(promise_broken, self.path, self.lead + message, fix)

    def unproven(self, message: str, fix: str) -> Finding:
        return self.compiled.finding(promise_not_proven, self.path, self.lead + message, fix)


class _PromisedPods(NamedTuple):
    gpu_kind: GpuKind
    gpus: int
    """The GPUs of one pod."""
    requests: Amounts
    """Everything that one pod requests."""
    number: int


def _doubts(compiled: Compiled) -> Iterator[Finding]:
    """Returns at most one finding for each promise: the first reason why it is broken or not proven."""
    plan = compiled.plan
    doubts = []
    for team in plan.teams.values():
        if team.spec.retired:
            continue
        for name, promise in team.spec.promises.items():
            report = _PromiseReporter(compiled, ("teams", team.name, "promises", name), f"`{name}`: ")
            doubts.append(_doubt_about_starting(plan, team, promise, report))
    for load in plan.loads.values():
        for placed in load.placed:
            if placed.service.spec.survives_node_loss and placed.placement.role != "canary":
                path = service_path(placed.team, placed.service, "survivesNodeLoss")
                lead = f"`{placed.service.name}` should survive the loss of a node, and "
                doubts.append(_doubt_about_node_loss(plan, load, placed, _PromiseReporter(compiled, path, lead)))
    return filter(None, doubts)


def _doubt_about_node_loss(
    plan: Plan, load: PoolLoad, placed: PlacedService, report: _PromiseReporter
) -> Finding | None:
    pool = load.pool
    replicas = placed.placement.fewest
    if replicas < 2:
        return report.broken(f"it can have {count(replicas, 'replica')}", "Give it at least 2.")
    if pool.fewest_nodes < 2 <= pool.nodes:
        return report.unproven(f"`{pool.name}` may shrink to one", "Write `min: 2` under its `nodes`.")
    if plan.scheduler.by_node_annotation and pool.admits_by_node and replicas <= placed.placement.per_node:
        message = f"{plan.scheduler.title} packs `{pool.name}`, so it may put all its replicas on one"
        fix = f"Run at least {placed.placement.per_node + 1}, which no node holds, or {without_packing(plan, pool)}."
        return report.broken(message, fix)
    verdict = load.packing_less_a_node.verdict
    if verdict != "fits":
        fix = add_nodes(pool, load.nodes_to_add_for_a_drain(at_minimum(load.placed)), plan.cluster.currency)
        if verdict == "cannot fit":
            return report.broken(f"the rest of `{pool.name}` cannot hold the services' minimum replicas", fix)
        return report.unproven(f"the rest of `{pool.name}` is not proven to hold the services' minimum replicas", fix)
    if pool.homes:
        owner = pool.part_of(placed.team.name)
        pods = at_minimum(load.placed_in(owner))
        if (lacking := nodes_for(pool.schedulable, pods) + 1 - pool.parts[owner]) > 0:
            message = "its replicas are guaranteed only on nodes of which none can be spared"
            return report.unproven(message, more_nodes_for(plan, pool, owner, pool.parts[owner] + lacking))
    if not placed.service.spec.managed:
        return report.unproven("Blueprint does not place its replicas", "Remove `managed: false`.")
    return None


def _doubt_about_starting(plan: Plan, team: TeamPlan, promise: Promise, report: _PromiseReporter) -> Finding | None:
    pool_name = promise.pool or default_pool(team.spec, plan.pools, gpus=True)
    if pool_name and pool_name not in plan.pools:
        # That is `unknown-name`.
        return None
    quota = team.quotas.get(pool_name or "")
    if not quota or not quota.gpu_kinds:
        where = f"in `{pool_name}`" if pool_name else "anywhere"
        return report.broken(f"`{team.name}` has no GPUs {where}", "Give it `gpus`.")
    pool = quota.pool
    (profile, gpus), *other_profiles = promise.gpus.items()
    gpu_kind = pool.gpu_kind(profile)
    if other_profiles or not gpu_kind:
        message = f"`{pool.name}` has no such kind of GPU"
        return report.broken(message, f"Name one profile of: {listed(filter(None, pool.gpu_kinds))}.")
    if gpus > gpu_kind.per_pod:
        message = f"a pod in `{pool.name}` gets at most {amount_text(gpu_kind.resource, gpu_kind.per_pod)}"
        return report.broken(message, "Ask for fewer.")
    requests = pool.default_requests(gpu_kind, gpus)
    requests |= {"cpu": promise.cpu or requests["cpu"], "memory": promise.memory or requests["memory"]}
    pods = _PromisedPods(gpu_kind, gpus, requests, promise.pods)
    return (
        _doubt_in_an_empty_pool(plan, team, pool, pods, report)
        or _doubt_about_the_guarantee(plan, team, quota, pods, report)
        or _doubt_in_the_worst_case(assurance(plan, team, pool), pods, report)
    )


def _doubt_in_an_empty_pool(
    plan: Plan, team: TeamPlan, pool: PoolPlan, pods: _PromisedPods, report: _PromiseReporter
) -> Finding | None:
    if fault := pool.size_fault(pods.requests):
        return report.broken(fault, "Promise such pods, or change the pool's `podSize`.")
    if not team.has_batch_tier:
        message = f"it is of training work, and the `tiers` of `{team.name}` have none"
        return report.broken(message, "Add `training` to them.")
    allowed = team.spec.quota.objects.get(PODS, pods.number)
    if allowed < pods.number:
        message = f"it needs {count(pods.number, 'pod')}, and `quota.objects.pods` allows {allowed}"
        return report.broken(message, f"Write `pods: {pods.number}` or more there.")
    fitting = copies_in(pool.schedulable, pods.requests) * pool.nodes
    if fitting < pods.number:
        steps = advise(pool, WantedPods(pods.requests, pods.number), plan.cluster.currency)
        return report.broken(f"`{pool.name}` holds {fitting} such pods, and not {pods.number}", in_order(steps))
    return None


def _doubt_about_the_guarantee(
    plan: Plan, team: TeamPlan, quota: TeamQuota, pods: _PromisedPods, report: _PromiseReporter
) -> Finding | None:
    pool = quota.pool
    gpu_resource = pods.gpu_kind.resource
    needed = pods.gpus * pods.number
    # Its own services outrank training, so they count at their maximum.
    peak = quota.serving_peak[gpu_resource]
    if needed + peak > quota.guaranteed[gpu_resource]:
        serving = f", its services take up to {peak}," if peak else ","
        message = (
            f"it needs {amount_text(gpu_resource, needed)}{serving} and `{team.name}` is guaranteed "
            f"{quota.guaranteed[gpu_resource]}"
        )
        if team.name in pool.homes:
            nodes = divide_up(needed + peak, pool.gpus_per_node)
            return report.broken(message, more_nodes_for(plan, pool, team.name, nodes))
        return report.broken(message, f"Guarantee {needed + peak} in `{pool.name}`.")
    if resource := overreach(pool, pods.requests):
        share = amount_text(resource, pool.with_node_share({gpu_resource: pods.gpus})[resource])
        message = f"its GPUs bring {share} a pod, and the rest would be borrowed"
        return report.unproven(message, "Ask for no more than that.")
    for resource in ("cpu", "memory"):
        if pods.requests[resource] * pods.number + quota.serving_peak[resource] > quota.guaranteed[resource]:
            message = (
                f"the services of `{team.name}` take more CPU or memory than their GPUs bring, and leave too little"
            )
            return report.unproven(message, "Lower their requests.")
    return None


def _doubt_in_the_worst_case(assured: Assurance, pods: _PromisedPods, report: _PromiseReporter) -> Finding | None:
    if assured.loophole:
        return report.unproven(*assured.loophole)
    places = assured.places(pods.gpu_kind, pods.requests, pods.number)
    if places >= pods.number:
        return None
    pool = assured.pool
    resource = pods.gpu_kind.resource
    taken = assured.others_keep(resource, pods.requests[resource] * pods.number)
    taken += assured.team.quotas[pool.name].serving_peak[resource]
    nodes = count(assured.nodes, "node")
    if assured.nodes < pool.nodes:
        nodes += " that it can count on"
    greedy = ", with any amount of CPU and memory," if assured.pod_size == "any" else ","
    return report.unproven(
        f"other pods may hold {amount_text(resource, min(taken, pool.total[resource]))} of `{pool.name}`{greedy} and "
        f"if those are scattered over the {nodes}, they leave room for {places} of the {count(pods.number, 'pod')}",
        _remedy(assured, pods),
    )


def _remedy(assured: Assurance, pods: _PromisedPods) -> str:
    """Returns the mildest change that is proven to keep the promise, which for whole-node pods is a home."""
    pool = assured.pool
    gpu_kind = pods.gpu_kind
    offer = offer_of_home(assured.plan, assured.team, pool)
    home = offer.line if offer and offer.assured.places(gpu_kind, pods.requests, pods.number) >= pods.number else None
    if home and pods.gpus == gpu_kind.per_node:
        return home
    if assured.owned_nodes is not None:
        # Each pod of a service may spoil a node of its own.
        own = [placed for placed in assured.plan.loads[pool.name].placed if placed.team is assured.team]
        serving_pods = sum(number for _, number in at_maximum(own))
        needed = nodes_for(pool.schedulable, [(pods.requests, pods.number)]) + serving_pods
        return (
            "The pods in the way are the team's own services. Lower their `replicas.max`, or move them to another "
            f"pool. Or: {more_nodes_for(assured.plan, pool, assured.team.name, needed)}"
        )
    sizes: list[PodSize] = [assured.pod_size, assured.improved().pod_size]
    gpus_per_pod = {placed.placement.gpus for placed in assured.plan.loads[pool.name].placed}
    gpus_per_pod.add(pods.requests[gpu_kind.resource])
    if pool.has_whole_gpus and gpus_per_pod == {gpu_kind.per_node}:
        sizes.append("wholeNode")
    for size in sizes:
        for by_node in (assured.by_node, assured.by_node or not pool.grows):
            changed = replace(assured, pod_size=size, by_node=by_node)
            if changed.places(gpu_kind, pods.requests, pods.number) >= pods.number:
                return f"Write {changed.changes} on `{pool.name}`."
    lending = "" if assured.plan.scheduler.reclaims_in(pool) else " and `lend`"
    return home or (
        f"Give `{assured.team.name}` a pool of its own, lower the other teams' `max`{lending}, or promise pods that "
        "fill the nodes of a pool with `podSize: wholeNode`."
    )
