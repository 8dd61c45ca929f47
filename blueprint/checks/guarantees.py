"""These rules judge whether a guarantee is of use, and say what it comes to while nodes are broken."""

from collections.abc import Iterator
from dataclasses import replace

from blueprint.base.findings import Finding
from blueprint.base.text.prose import amount_text, count, listed
from blueprint.model.capacity.assurance import Assurance, assurance
from blueprint.model.plan import Compiled, Plan, PoolPlan, Reporter, RuleSet
from blueprint.model.plan.pools import GpuKind

RULES = RuleSet("Guarantees")


@RULES.error("Change the pool as the finding says, or guarantee the team nothing and let it borrow.")
def guarantee_starts_nothing(compiled: Compiled, report: Reporter) -> Iterator[Finding]:
    """A team that is not sure to start even the smallest pod has a guarantee only on paper."""
    plan = compiled.plan
    for team in plan.teams.values():
        for quota in team.gpu_quotas:
            assured = assurance(plan, team, quota.pool)
            if quota.pool.pod_size == "any" or quota.pool.spec.out_of_service or assured.loophole:
                continue
            if quota.pool.homes and plan.loads[quota.pool.name].is_overcommitted:
                continue
            for gpu_kind in quota.gpu_kinds:
                guaranteed = quota.guaranteed[gpu_kind.resource]
                # Other rules prove that a team's services start.
                if not guaranteed or quota.serving_peak[gpu_kind.resource]:
                    continue
                if obstacle := _obstacle(assured, gpu_kind, guaranteed):
                    cause, fix = obstacle
                    gpus = amount_text(gpu_kind.resource, guaranteed)
                    message = (
                        f"`{team.name}` is guaranteed {gpus} of `{quota.pool.name}`, and is sure of no pod: {cause}"
                    )
                    yield report(("teams", team.name, "gpus", quota.pool.name), message, fix)


def _obstacle(assured: Assurance, gpu_kind: GpuKind, guaranteed: int) -> tuple[str, str] | None:
    """Returns why the team may not start the pool's smallest pod, and the fix."""
    pool = assured.pool
    gpus = pool.smallest_pod(gpu_kind)
    if guaranteed < gpus:
        return (
            f"the pool takes only pods of {gpus}",
            f"Write `guaranteed: {gpus}`, or `guaranteed: 0` to let the team only borrow. Or remove `podSize`.",
        )
    if assured.places(gpu_kind, pool.default_requests(gpu_kind, gpus), 1):
        return None
    if pool.grows and assured.by_node and assured.plan.scheduler.by_node_annotation:
        decline = "use a pool without a fabric label" if pool.fabric_label else "remove its `admitByNode`"
        return (
            f"admission by node does not make the pool grow past {count(pool.fewest_nodes, 'node')}",
            f"Write `min: {pool.nodes}` under the pool's `nodes`, or {decline}.",
        )
    if pool.grows and assured.by_node:
        # Such a scheduler leaves the pod Pending, which does make the pool grow. Its own rules warn about gangs.
        return None
    if pool.spare_nodes and not assured.by_node:
        by_node = "" if pool.grows else ", or write `admitByNode: true` on every pool"
        return (
            "the pool admits by totals, so borrowers do not give way when a spare node fails",
            f"Write `spareNodes: 0`{by_node}.",
        )
    others = amount_text(gpu_kind.resource, assured.others_keep(gpu_kind.resource, gpus))
    return (
        f"other teams can keep {others} on its {count(assured.nodes, 'node')}",
        "Lower the other teams' guarantees or their `max`, or add nodes.",
    )


@RULES.warning(
    "Remove the node from `outOfService` once it is repaired. To share the loss otherwise, lower guarantees."
)
def guarantees_reduced(compiled: Compiled, report: Reporter) -> Iterator[Finding]:
    """If the nodes that work have fewer GPUs than are guaranteed, the services' minimum replicas keep theirs, and the
    rest is shared in proportion to what each team is guaranteed beyond those.
    """
    plan = compiled.plan
    cuts = plan.cuts
    for pool in plan.pools.values():
        if pool.spec.out_of_service and not pool.nodes:
            message = f"while {_broken([pool])}, `{pool.name}` has no node, and all work for it waits"
            yield report(("pools", pool.name, "outOfService"), message, "Repair a node, or add one.")
        for resource in pool.gpu_resources:
            shares = []
            for team, lost in cuts.items():
                if cut := -lost[pool.name, resource]:
                    left = plan.teams[team].quotas[pool.name].guaranteed[resource]
                    shares.append(f"`{team}` {left} of its {left + cut}")
            if shares:
                message = (
                    f"while {_broken([pool])}, `{pool.name}` has {amount_text(resource, pool.total[resource])}, so it "
                    f"guarantees {listed(shares, len(shares))}"
                )
                yield report(("pools", pool.name, "outOfService"), message)


def until_repaired(finding: Finding, plan: Plan) -> Finding:
    """Makes a warning of what only broken nodes cause. They are a fact, so recording them must deploy."""
    message = f"while {_broken(list(plan.pools.values()))}: {finding.message}"
    # The rule's own fix goes by the reduced figures, and would outlast the repair.
    return replace(finding, severity="warning", message=message, fix="This ends with the repair, or with a new node.")


def _broken(pools: list[PoolPlan]) -> str:
    nodes = [name for pool in pools for name in pool.spec.out_of_service]
    return f"{listed(nodes)} {'is' if len(nodes) == 1 else 'are'} out of service"
