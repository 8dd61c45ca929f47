"""Resolves a team's share of one pool, as the spec states it, into amounts of each resource."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from blueprint.model.plan.placement import Placement
from blueprint.model.plan.pools import Amounts, GpuKind, PoolPlan
from blueprint.spec.teams import Share, Team


@dataclass(frozen=True)
class TeamQuota:
    """A quota is what one team may hold in one pool, and what its services use of that."""

    pool: PoolPlan
    guaranteed: Amounts
    """The amounts that the team can always get. In a GPU pool, they include the CPU and memory that its GPUs bring."""
    ceiling: Amounts
    """The team's `max`, or the whole pool if that is less."""
    kept: Amounts
    """The part of the guarantee that is never lent."""
    serving_floor: Amounts
    """The amounts that the team's services hold at their minimum replicas."""
    serving_peak: Amounts
    """The amounts that the team's services hold at their maximum replicas."""
    is_closed: bool = False
    """This is true for a retired team, which keeps its ceiling so that running jobs can replace their pods."""
    for_launchers: Amounts = field(default_factory=dict)
    """The part of a guarantee in a CPU pool that comes with the team's guaranteed GPUs."""

    @property
    def gpu_kinds(self) -> list[GpuKind]:
        """Returns the kinds of GPU in this pool that the team may use."""
        return [gpu_kind for gpu_kind in self.pool.gpu_kinds.values() if self.ceiling[gpu_kind.resource]]

    @property
    def gpu_resources(self) -> list[str]:
        return [gpu_kind.resource for gpu_kind in self.gpu_kinds]

    @property
    def guaranteed_gpus(self) -> int:
        return sum(self.guaranteed[resource] for resource in self.pool.gpu_resources)

    @property
    def has_guarantee(self) -> bool:
        return any(self.guaranteed.values())

    @property
    def own_guarantee(self) -> Amounts:
        """Returns the guarantee in a CPU pool without the part that comes with the team's GPUs."""
        return {resource: amount - self.for_launchers.get(resource, 0) for resource, amount in self.guaranteed.items()}

    @property
    def lendable(self) -> Amounts:
        """Returns the part of the guarantee that other teams may borrow while it is idle."""
        return {resource: amount - self.kept[resource] for resource, amount in self.guaranteed.items()}

    @property
    def withheld(self) -> Amounts:
        """Returns the amounts that no other team can ever get."""
        return {resource: max(amount, self.serving_floor[resource]) for resource, amount in self.kept.items()}

    @property
    def admissible(self) -> Amounts:
        """Returns the most that the team's queue admits."""
        return dict.fromkeys(self.ceiling, 0) if self.is_closed else self.ceiling

    @property
    def borrowable(self) -> Amounts:
        """Returns how much the team's queue admits beyond its guarantee."""
        return {resource: max(self.admissible[resource] - amount, 0) for resource, amount in self.guaranteed.items()}

    def closed(self) -> "TeamQuota":
        """Returns the quota as it is once the team has retired."""
        nothing = dict.fromkeys(self.guaranteed, 0)
        return replace(self, guaranteed=nothing, kept=nothing, is_closed=True, for_launchers={})

    def has_spare_replica(self, placement: Placement) -> bool:
        """Says whether one more replica can start. With GPUs, it must start on the team's own guarantee."""
        if not placement.gpu_kind:
            # CPU is borrowed freely and batch work gives way, so it is enough that there can be room.
            peak = add_up([self.serving_peak, placement.footprint])
            within_ceiling = all(peak[resource] <= self.ceiling[resource] for resource in placement.footprint)
            return within_ceiling and placement.most < placement.per_node * self.pool.nodes
        spare = {resource: self.guaranteed[resource] - self.serving_peak[resource] for resource in self.guaranteed}
        if spare[placement.gpu_kind.resource] < self.gpus_for_a_spare_replica(placement):
            return False
        return all(spare[resource] >= amount for resource, amount in placement.footprint.items())

    def gpus_for_a_spare_replica(self, placement: Placement) -> int:
        """Counts the unused GPUs that it takes to be sure that one node has enough for a replica."""
        if self.pool.pod_size == "wholeNode":
            return placement.gpus
        # Unused GPUs may be scattered so that every node is one short. One more then completes a node.
        return self.pool.nodes * (placement.gpus - 1) + 1


def add_up(amounts: Iterable[Amounts]) -> Amounts:
    total: Amounts = {}
    for part in amounts:
        for resource, amount in part.items():
            total[resource] = total.get(resource, 0) + amount
    return total


def times(amounts: Amounts, factor: int) -> Amounts:
    return {resource: amount * factor for resource, amount in amounts.items()}


def plan_quota(
    team: Team, pool: PoolPlan, placements: list[Placement], reclaims_loans: bool, for_launchers: Amounts
) -> TeamQuota:
    """Returns the team's quota in a pool, given the placements of its services there."""
    nothing = dict.fromkeys(pool.total, 0)
    floor = nothing | add_up(times(placement.replica, placement.fewest) for placement in placements)
    peak = nothing | add_up(times(placement.replica, placement.most) for placement in placements)
    if pool.gpu_kinds:
        return _gpu_quota(team, pool, floor, peak, reclaims_loans)
    return _cpu_quota(team, pool, floor, peak, placements, for_launchers)


def _widest(pool: PoolPlan) -> Amounts:
    """Returns the highest ceiling in a pool. While every node is broken, work still queues instead of being refused."""
    return dict(pool.per_node if pool.spec.out_of_service and not pool.nodes else pool.total)


def _cpu_quota(
    team: Team, pool: PoolPlan, floor: Amounts, peak: Amounts, placements: list[Placement], for_launchers: Amounts
) -> TeamQuota:
    """Returns a quota in a CPU pool, where a team that states no guarantee gets what its services and gangs need."""
    added = dict.fromkeys(pool.total, 0)
    guaranteed: Amounts = {}
    ceiling = _widest(pool)
    shares: dict[str, Share | None] = {"cpu": team.cpu.get(pool.name), "memory": team.memory.get(pool.name)}
    for resource, share in shares.items():
        if share and share.max is not None:
            ceiling[resource] = min(share.max, ceiling[resource])
        if share and share.guaranteed is not None:
            guaranteed[resource] = share.guaranteed
        else:
            # One replica more than the minimum, so that a rollout can start.
            largest_replica = max((placement.footprint[resource] for placement in placements), default=0)
            for_services = min(floor[resource] + largest_replica, ceiling[resource])
            added[resource] = min(for_launchers.get(resource, 0), ceiling[resource] - for_services)
            guaranteed[resource] = for_services + added[resource]
    kept = dict.fromkeys(pool.total, 0)
    return TeamQuota(pool, guaranteed, ceiling, kept, floor, peak, for_launchers=added)


def _gpu_quota(team: Team, pool: PoolPlan, floor: Amounts, peak: Amounts, reclaims_loans: bool) -> TeamQuota:
    """Returns a quota in a GPU pool, where CPU and memory come with the guaranteed GPUs and have no ceiling."""
    no_gpus = dict.fromkeys(pool.gpu_resources, 0)
    guaranteed = dict(no_gpus)
    kept = dict(no_gpus)
    widest = _widest(pool)
    ceiling = widest | no_gpus
    for profile, share in team.gpus[pool.name].items():
        gpu_kind = pool.gpu_kind(profile)
        if not gpu_kind:
            continue
        resource = gpu_kind.resource
        lent_by_default = share.guaranteed if reclaims_loans else 0
        lent = lent_by_default if share.lend is None else share.lend
        guaranteed[resource] = share.guaranteed
        kept[resource] = share.guaranteed - lent
        most = default_max(share.guaranteed, widest[resource], reclaims_loans) if share.max is None else share.max
        ceiling[resource] = min(most, widest[resource])
    return TeamQuota(pool, pool.with_node_share(guaranteed), ceiling, pool.with_node_share(kept), floor, peak)


def default_max(guaranteed: int, total: int, reclaims_loans: bool) -> int:
    # Where a gang that is partly within a guarantee cannot be evicted, an owner borrows only by choice.
    return guaranteed if guaranteed and not reclaims_loans else total
