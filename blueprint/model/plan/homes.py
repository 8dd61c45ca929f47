"""Plans the nodes that teams own, and divides a team's quota among the parts of such a pool.

The nodes that a team owns are its home, and the others are common. A guarantee in GPUs lies on the common nodes.
"""

from collections.abc import Mapping
from dataclasses import replace

from blueprint.model.plan.names import COMMON
from blueprint.model.plan.pools import Home, PoolPlan
from blueprint.model.plan.quotas import TeamQuota
from blueprint.spec.base import WHOLE
from blueprint.spec.teams import GpuShare, Team


def stated_homes(pool: PoolPlan, teams: Mapping[str, Team]) -> dict[str, Home]:
    """Returns the homes that the teams ask for. Shared GPUs have none, which a rule reports."""
    homes = {}
    for name in sorted(teams) if pool.has_whole_gpus else ():
        share = teams[name].gpus.get(pool.name, {}).get(WHOLE)
        if share and share.nodes:
            # A retired team's home stays, without nodes, so that the queues go on seeing the work that started there.
            nodes = 0 if teams[name].retired else share.nodes
            gpus = nodes * pool.gpus_per_node
            homes[name] = Home(nodes, kept=0 if share.lend is None else max(gpus - share.lend, 0))
    return homes


def with_nodes_as_gpus(team: Team, pools: Mapping[str, PoolPlan]) -> Team:
    """Returns the team as if it were also guaranteed the GPUs of the nodes that it owns."""
    if not any(share.nodes for shares in team.gpus.values() for share in shares.values()):
        return team
    gpus = {
        name: {profile: _as_gpus(share, pools.get(name), profile) for profile, share in shares.items()}
        for name, shares in team.gpus.items()
    }
    return team.model_copy(update={"gpus": gpus})


def _as_gpus(share: GpuShare, pool: PoolPlan | None, profile: str) -> GpuShare:
    gpu_kind = pool.gpu_kind(profile) if pool else None
    if not share.nodes or not gpu_kind:
        return share
    guaranteed = share.nodes * gpu_kind.per_node
    # A rule reports a `max` or a `lend` that does not suit. The other rules judge the rest as if it did.
    most = None if share.max is None else max(share.max, guaranteed)
    lend = None if share.lend is None else min(share.lend, guaranteed)
    return share.model_copy(update={"guaranteed": guaranteed, "max": most, "lend": lend})


def lent_gpus(pool: PoolPlan, owner: str) -> int:
    """Counts the GPUs of one part of a pool, less those that a home never lends."""
    kept = 0 if owner == COMMON else pool.homes[owner].kept
    return max(pool.parts[owner] * pool.gpus_per_node - kept, 0)


def by_part(team: str, quota: TeamQuota) -> dict[str, TeamQuota]:
    """Returns a team's quota on each owner's nodes: first its own, then the common ones, and then the other homes."""
    pool = quota.pool
    own = pool.part_of(team)
    nothing = dict.fromkeys(quota.guaranteed, 0)
    borrowing_only = replace(quota, guaranteed=nothing, kept=nothing)
    quotas = {own: quota} | {owner: borrowing_only for owner in pool.parts if owner != own}
    (resource,) = pool.gpu_resources
    if quota.ceiling[resource] >= pool.total[resource]:
        return quotas
    # A queue has a limit for each part and none for their sum, so what a `max` allows is dealt out to them in order.
    left = quota.borrowable[resource]
    for owner, in_part in quotas.items():
        guaranteed = in_part.guaranteed[resource]
        borrowed = min(left, max(lent_gpus(pool, owner) - guaranteed, 0))
        left -= borrowed
        quotas[owner] = replace(in_part, ceiling=in_part.ceiling | {resource: guaranteed + borrowed})
    return quotas
