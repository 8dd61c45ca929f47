"""Shares out what still works of a pool whose broken nodes leave less than its teams are guaranteed."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace

from blueprint.model.plan.loans import Gains
from blueprint.model.plan.names import COMMON
from blueprint.model.plan.pools import GpuKind, PoolPlan
from blueprint.model.plan.rounding import divide_up
from blueprint.model.plan.teams import TeamPlan


def cuts_by_team(pools: Iterable[PoolPlan], teams: Mapping[str, TeamPlan], gains: dict[str, Gains]) -> dict[str, Gains]:
    """Returns the GPUs that each team goes without, as negative gains. `gains` are those of the loans in force."""
    cuts: defaultdict[str, Gains] = defaultdict(Counter)
    for pool in pools:
        if not pool.spec.out_of_service:
            continue
        quotas = {name: team.quotas[pool.name] for name, team in teams.items() if pool.name in team.quotas}
        for gpu_kind in pool.gpu_kinds.values():
            resource = gpu_kind.resource
            guaranteed = {}
            for name, quota in quotas.items():
                gain = gains[name][pool.name, resource] if name in gains else 0
                guaranteed[name] = max(quota.guaranteed[resource] + gain, 0)
            serving = {name: quota.serving_floor[resource] for name, quota in quotas.items()}
            for name, number in _meanwhile(pool, gpu_kind, guaranteed, serving).items():
                if number < guaranteed[name]:
                    cuts[name][pool.name, resource] = number - guaranteed[name]
    return dict(cuts)


def with_working_homes(pool: PoolPlan, teams: Mapping[str, TeamPlan]) -> PoolPlan:
    """Returns the pool with its working nodes shared between the homes and the guarantees on the common nodes."""
    if not pool.homes or not pool.spec.out_of_service:
        return pool
    (resource,) = pool.gpu_resources
    guaranteed: Counter[str] = Counter()
    serving: Counter[str] = Counter()
    for name, team in teams.items():
        if quota := team.quotas.get(pool.name):
            guaranteed[pool.part_of(name)] += quota.guaranteed[resource]
            serving[pool.part_of(name)] += quota.serving_floor[resource]
    nodes = _services_first(
        pool.nodes,
        {owner: divide_up(guaranteed[owner], pool.gpus_per_node) for owner in pool.parts},
        {owner: divide_up(serving[owner], pool.gpus_per_node) for owner in pool.parts},
    )
    return replace(pool, homes={team: home._replace(nodes=nodes[team]) for team, home in pool.homes.items()})


def _meanwhile(
    pool: PoolPlan, gpu_kind: GpuKind, guaranteed: dict[str, int], serving: dict[str, int]
) -> dict[str, int]:
    """Returns each team's GPUs. An owner of nodes has those of its home, and the others share the common nodes."""
    of_owners = {team: home.nodes * gpu_kind.per_node for team, home in pool.homes.items()}
    of_others = {name: number for name, number in guaranteed.items() if name not in pool.homes}
    working = pool.parts[COMMON] * gpu_kind.per_node
    if sum(of_others.values()) <= working:
        return of_owners | of_others
    # The shares are counted in the smallest pods that the pool takes, since less than one is of no use.
    unit = pool.smallest_pod(gpu_kind)
    wanted = {name: number // unit for name, number in of_others.items()}
    given = _services_first(working // unit, wanted, {name: serving[name] // unit for name in of_others})
    return of_owners | {name: units * unit for name, units in given.items()}


def _services_first(available: int, wanted: dict[str, int], serving: dict[str, int]) -> dict[str, int]:
    """Gives each party what its services' minimum replicas need, and then its part of the rest."""
    first = _in_proportion(available, {name: min(serving[name], number) for name, number in wanted.items()})
    still_wanted = {name: number - first[name] for name, number in wanted.items()}
    rest = _in_proportion(available - sum(first.values()), still_wanted)
    return {name: first[name] + rest[name] for name in wanted}


def _in_proportion(available: int, wanted: dict[str, int]) -> dict[str, int]:
    """Divides whole units by the method of largest remainders, and gives nobody more than is wanted."""
    total = sum(wanted.values())
    if total <= available:
        return wanted
    given = {name: available * number // total for name, number in wanted.items()}
    by_remainder = sorted(wanted, key=lambda name: (-(available * wanted[name] % total), name))
    for name in by_remainder[: available - sum(given.values())]:
        given[name] += 1
    return given
