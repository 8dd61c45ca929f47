"""Holds the rules on a spec that apply only under Volcano."""

from collections.abc import Iterator

from blueprint.backends.schedulers.volcano import queue_name
from blueprint.base.findings import Finding
from blueprint.base.text.prose import amount_text, listed
from blueprint.model.plan import Compiled, Plan, Reporter, RuleSet

RULES = RuleSet("Volcano")


@RULES.info("To lend idle GPUs to the teams without a guarantee, write `lend: N`. `lend: 0` silences this.")
def volcano_keeps_guarantees(compiled: Compiled, report: Reporter) -> Iterator[Finding]:
    """Volcano evicts a gang only if all of it is beyond its team's guarantee. So by default a team with a guarantee
    neither borrows nor lends.
    """
    keeping = [
        team.name
        for team in compiled.plan.teams.values()
        if any(
            share.guaranteed and share.lend is None
            for quota in team.gpu_quotas
            for share in team.spec.gpus[quota.pool.name].values()
            if not quota.pool.homes
        )
    ]
    if keeping:
        yield report(
            ("cluster", "scheduler"),
            f"under Volcano, idle guaranteed GPUs are not lent ({listed(keeping)}), and a team with a guarantee "
            "borrows only up to a `max` that it states",
        )


@RULES.warning(
    "Remove it, or use Kueue. Under Volcano, idle GPUs go first to the team that holds least of its guarantee."
)
def volcano_ignores(compiled: Compiled, report: Reporter) -> Iterator[Finding]:
    """Volcano's capacity plugin reads no weights, and Blueprint keeps its queues flat: in a tree, one job in a parent
    queue stops all scheduling.
    """
    for team in compiled.plan.teams.values():
        for key, is_set in (("weight", team.spec.weight != 1), ("department", team.spec.department)):
            if is_set:
                yield report(("teams", team.name, key), f"`{key}` of team `{team.name}` has no effect under Volcano")
    for department in compiled.plan.departments.values():
        if not department.reserve:
            continue
        message = f"under Volcano, the GPUs of `{department.name}` beyond its teams' guarantees go to any team alike"
        yield report(("departments", department.name, "gpus"), message, "Guarantee them to its teams, or use Kueue.")


@RULES.info("Remove `podSize: any`, so that no pod takes more than its GPUs' share of the node.")
def volcano_shares_only_gpus(compiled: Compiled, report: Reporter) -> Iterator[Finding]:
    """With CPU and memory in their shares, Volcano's borrowers would evict each other in turns."""
    for pool in compiled.plan.pools.values():
        if pool.gpu_kinds and pool.pod_size == "any":
            message = f"under Volcano, the guaranteed GPUs of `{pool.name}` do not reserve their node's CPU and memory"
            yield report(("pools", pool.name, "podSize"), message)


@RULES.warning("Set `min` to what the guarantees need, or use Kueue.")
def volcano_from_zero(compiled: Compiled, report: Reporter) -> Iterator[Finding]:
    """Volcano caps queues at the nodes that exist, so a gang that needs more may never call for them."""
    for pool in compiled.plan.pools.values():
        if pool.grows:
            message = f"Volcano shares out only the nodes of `{pool.name}` that are up"
            yield report(("pools", pool.name, "nodes"), message)


@RULES.warning("Give the pool a fixed size, use Kueue, or accept the cost.")
def volcano_buys_nodes(compiled: Compiled, report: Reporter) -> Iterator[Finding]:
    """Volcano marks a pod that waits for its queue as unschedulable, which is a node autoscaler's signal to grow."""
    for pool in compiled.plan.pools.values():
        if pool.grows:
            message = (
                f"pods beyond their team's share can grow `{pool.name}` to {pool.nodes} nodes that they may not use"
            )
            yield report(("pools", pool.name, "nodes"), message)


@RULES.error("Lower or remove the `max` of the teams that have a guarantee in the pool, or use Kueue.")
def volcano_borrowers_stay(compiled: Compiled, report: Reporter) -> Iterator[Finding]:
    """Volcano cannot evict a gang that is partly within its team's guarantee. A borrower with 4 guaranteed and one gang
    of 8 keeps all 8, also if their owner is waiting, a spare node has failed, or a loan has given them to another team.
    """
    plan = compiled.plan
    for load in plan.loads.values():
        pool = load.pool
        # Beside homes, teams borrow through queues that have no guarantee.
        for resource in () if pool.homes else pool.gpu_resources:
            working = pool.per_node[resource] * (pool.nodes - pool.spare_nodes)
            unclaimed = working - load.guaranteed[resource]
            guarantees = {name: quota.guaranteed[resource] for name, quota in load.quotas.items()}
            owners = {name: number for name, number in guarantees.items() if number}
            held = plan.held_for_good[pool.name].by_team
            borrowed = {name: max(held[name][resource] - number, 0) for name, number in owners.items()}
            # The owner that borrows least loses most, since all the other borrowers are against it.
            loser = min(owners, key=lambda name: borrowed[name], default="")
            lost = sum(borrowed.values()) - borrowed.get(loser, 0) - unclaimed
            # More guarantees than GPUs are `overcommitted`.
            if lost <= 0 or unclaimed < 0:
                continue
            borrowers = [name for name in owners if borrowed[name] and name != loser]
            yield report(
                ("teams", borrowers[0], "gpus", pool.name, "max"),
                f"gangs of {listed(f'`{name}`' for name in borrowers)} can keep so much of `{pool.name}` that "
                f"`{loser}` gets only {amount_text(resource, max(owners[loser] - lost, 0))} of its {owners[loser]}",
                _safe_maximums(owners, borrowed, unclaimed),
            )


def _safe_maximums(guarantees: dict[str, int], borrowed: dict[str, int], unclaimed: int) -> str:
    """Returns the fix that deals the GPUs which are nobody's out to the borrowers, in order."""
    lines = []
    for name, guaranteed in guarantees.items():
        allowed = max(min(borrowed[name], unclaimed), 0)
        unclaimed -= allowed
        if allowed < borrowed[name]:
            lines.append(f"`max: {guaranteed + allowed}` for `{name}`")
    return f"Write {listed(lines, len(lines))}. A team without a guarantee can borrow any idle GPUs that are lent."


@RULES.info("Allow for the wait in the limit, or use Kueue.")
def volcano_time_limits(compiled: Compiled, report: Reporter) -> Iterator[Finding]:
    """Volcano has no time limit of its own, so each kind's `activeDeadlineSeconds` stands in for one."""
    if limited := [team.name for team in compiled.plan.teams.values() if team.spec.time_limit]:
        message = (
            "under Volcano a RayCluster has no time limit, a Volcano Job's starts again when the job restarts, and "
            "that of the other kinds of job counts the time in the queue"
        )
        yield report(("teams", limited[0], "timeLimit"), message)


@RULES.info("Use Kueue if you need that figure.")
def volcano_counts_no_preemptions(compiled: Compiled, report: Reporter) -> Iterator[Finding]:
    """Volcano's gang actions have no metric."""
    history = compiled.plan.cluster.monitoring.history
    if history and history.enabled:
        yield report(("cluster", "monitoring", "history"), "under Volcano, `blueprint usage` shows no preemptions")


def unusable_names(plan: Plan, report: Reporter) -> Iterator[Finding]:
    for team in plan.teams.values():
        for pool, quota in team.quotas.items():
            queue = team.borrowing_queue(quota) or queue_name(team.queue, pool)
            if len(queue) > 63:
                message = f"queue `{queue}` has {len(queue)} characters, and a label holds 63"
                yield report(("teams", team.name), message, "Shorten the team's or the pool's name.")
