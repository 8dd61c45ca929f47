"""Guarantees some CPU and memory in a CPU pool to the teams that are guaranteed GPUs.

A gang's launcher or head runs in a CPU pool. Where the queue counts it there, a gang whose launcher borrows can be
evicted whole for another team's CPU job, although its GPUs are guaranteed.
"""

from collections.abc import Mapping

from blueprint.base.kube.quantity import MI
from blueprint.model.plan.pools import Amounts, PoolPlan
from blueprint.model.plan.quotas import add_up
from blueprint.model.plan.rounding import round_down
from blueprint.model.plan.teams import TeamPlan

_STEPS = {"cpu": 100, "memory": 64 * MI}
# The other half stays free for services, stated guarantees and the platform's own pods.
_PART_OF_POOL = 0.5


def launcher_shares(pools: Mapping[str, PoolPlan], teams: Mapping[str, TeamPlan]) -> dict[str, dict[str, Amounts]]:
    """Returns each team's amounts by pool. `teams` are planned without them."""
    all_cards = sum(pool.spec.gpu.count * pool.spec.nodes.most for pool in pools.values() if pool.spec.gpu)
    shares: dict[str, dict[str, Amounts]] = {name: {} for name in teams}
    for pool in pools.values():
        if pool.gpu_kinds or not all_cards:
            continue
        room = {resource: pool.per_node[resource] * (pool.nodes - pool.spare_nodes) for resource in _STEPS}
        users = [team for team in teams.values() if pool.name in team.quotas]
        wanted = {team.name: _share(team, room, all_cards) for team in users if team.cpu_quotas[0].pool is pool}
        promised = add_up([*wanted.values(), *(team.quotas[pool.name].guaranteed for team in users)])
        # All or none, so that one team's edit seldom changes another's queue.
        if all(promised.get(resource, 0) <= most for resource, most in room.items()):
            for name, amounts in wanted.items():
                shares[name][pool.name] = amounts
    return shares


def _share(team: TeamPlan, room: Amounts, all_cards: int) -> Amounts:
    """Returns the same part of half the CPU pool as the team has of the cluster's cards."""
    cards = sum(quota.pool.in_cards(quota.guaranteed) for quota in team.gpu_quotas)
    part = _PART_OF_POOL * cards / all_cards if team.has_batch_tier else 0
    return {resource: round_down(int(room[resource] * part), step) for resource, step in _STEPS.items()}
