from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from blueprint.plan.ledger import Holding, add_up
from blueprint.plan.packing import Packing, Shape, copies_in, nodes_for, pack, shape_of
from blueprint.plan.placement import Placement
from blueprint.plan.pools import PODS, Amounts, PoolPlan
from blueprint.plan.services import ServicePlan
from blueprint.plan.teams import TeamPlan
from blueprint.text.prose import said


class Placed(NamedTuple):
    team: TeamPlan
    service: ServicePlan
    placement: Placement


class Reach(NamedTuple):
    """A reach says how far one service can scale while the others stay at their minimum."""

    replicas: int
    cause: str
    is_teams_own_limit: bool = False
    is_certain: bool = True
    """If this is false, another arrangement of the pods might hold more replicas."""


class Limits(NamedTuple):
    by_team: dict[str, Amounts]
    of_all: Amounts
    of_owners: Amounts
    """The sum over the teams that have a guarantee in the pool."""


def at_minimum(placed: Iterable[Placed]) -> list[tuple[Amounts, int]]:
    return [(each.placement.on_node, each.placement.fewest) for each in placed]


def at_maximum(placed: Iterable[Placed]) -> list[tuple[Amounts, int]]:
    return [(each.placement.on_node, each.placement.most) for each in placed]


@dataclass(frozen=True)
class PoolLoad:
    pool: PoolPlan
    teams: list[TeamPlan]
    _room_by_shape: dict[Shape, int] = field(default_factory=dict)

    @cached_property
    def holdings(self) -> dict[str, Holding]:
        return {team.name: team.holdings[self.pool.name] for team in self.teams if self.pool.name in team.holdings}

    @cached_property
    def placed(self) -> list[Placed]:
        return [
            Placed(team, service, server.placement)
            for team in self.teams
            for service in team.services
            for server in service.servers.values()
            if server.placement.pool is self.pool
        ]

    @cached_property
    def critical(self) -> list[Placed]:
        return [each for each in self.placed if each.service.spec.priority == "critical"]

    def _sum(self, amounts: Iterable[Amounts]) -> Amounts:
        return dict.fromkeys(self.pool.total, 0) | add_up(amounts)

    @cached_property
    def guaranteed(self) -> Amounts:
        return self._sum(holding.guaranteed for holding in self.holdings.values())

    @cached_property
    def unpromised(self) -> Amounts:
        return {resource: max(total - self.guaranteed[resource], 0) for resource, total in self.pool.total.items()}

    @cached_property
    def kept(self) -> Amounts:
        return self._sum(holding.kept for holding in self.holdings.values())

    @cached_property
    def serving(self) -> Amounts:
        return self._sum(holding.serving_floor for holding in self.holdings.values())

    @cached_property
    def withheld(self) -> Amounts:
        return self._sum(holding.withheld for holding in self.holdings.values())

    @cached_property
    def ceilings(self) -> Limits:
        """Returns each team's `max`."""
        return self._limits({name: holding.admissible for name, holding in self.holdings.items()})

    @cached_property
    def reaches(self) -> Limits:
        """Returns each team's `max`, or less if the other teams lend less than that."""
        return self._limits({name: self._up_to(held, self.kept, held.kept) for name, held in self.holdings.items()})

    def _limits(self, by_team: dict[str, Amounts]) -> Limits:
        owners = (by_team[name] for name, holding in self.holdings.items() if any(holding.guaranteed.values()))
        return Limits(by_team, self._sum(by_team.values()), self._sum(owners))

    def _up_to(self, holding: Holding, set_aside: Amounts, own_part: Amounts) -> Amounts:
        return {
            each: max(min(holding.admissible[each], total - set_aside[each] + own_part[each]), 0)
            for each, total in self.pool.total.items()
        }

    def most(self, team: str) -> Amounts:
        """Returns the most that a team can hold: its `max`, or less if others' services and unlent GPUs leave less."""
        pool, holding = self.pool, self.holdings[team]
        most = self._up_to(holding, self.withheld, holding.withheld)
        one_each = (slot.resource for slot in pool.slots.values() if slot.per_pod == 1)
        return most | {each: min(most[each], pool.room[PODS] * pool.nodes) for each in one_each}

    @cached_property
    def packing(self) -> Packing:
        """Packs every service's minimum replicas onto the pool's nodes."""
        return pack(self.pool.room, self.pool.nodes, at_minimum(self.placed))

    @cached_property
    def packing_less_a_node(self) -> Packing:
        return pack(self.pool.room, max(self.pool.nodes - 1, 0), at_minimum(self.placed))

    def nodes_to_add_for_a_drain(self, pods: list[tuple[Amounts, int]]) -> int:
        """Counts the nodes to add so that these pods all fit while one node is drained."""
        return nodes_for(self.pool.room, pods) + 1 - self.pool.nodes

    def kept_idle(self, but_for: TeamPlan) -> list[tuple[Amounts, int]]:
        """Returns the other teams' GPUs that are neither lent nor serving, as one-GPU pods."""
        own = self.holdings[but_for.name]
        idle = {
            each: self.withheld[each] - self.serving[each] - own.withheld[each] + own.serving_floor[each]
            for each in self.pool.gpu_resources
        }
        return [(self.pool.default_requests(slot, 1), idle[slot.resource]) for slot in self.pool.slots.values()]

    def room_for(self, requests: Amounts) -> int:
        """Counts how many more such pods fit beside the services' minimum replicas."""
        if (shape := shape_of(requests)) not in self._room_by_shape:
            in_use = self.packing.free
            empty = (self.pool.nodes - len(in_use)) * copies_in(self.pool.room, requests)
            self._room_by_shape[shape] = empty + sum(copies_in(node, requests) for node in in_use)
        return self._room_by_shape[shape]

    def reach(self, team: TeamPlan, placement: Placement) -> Reach:
        pool, holding = self.pool, self.holdings[team.name]
        limits = [Reach(placement.per_node * pool.nodes, f"all that the nodes of `{pool.name}` hold")]
        for resource, amount in placement.footprint.items():
            unused = holding.ceiling[resource] - holding.serving_floor[resource]
            others = self.withheld[resource] - holding.withheld[resource]
            unheld = pool.total[resource] - others - holding.serving_floor[resource]
            own = (
                "with the team's other services at their minimum, its ceiling of "
                f"{said(resource, holding.ceiling[resource])}"
            )
            shared = (
                f"`{pool.name}` has {said(resource, pool.total[resource])}, and other services "
                "and unlent guarantees hold the rest"
            )
            limits += [
                Reach(placement.fewest + unused // amount, own, holding.ceiling[resource] < pool.total[resource]),
                Reach(placement.fewest + unheld // amount, shared),
            ]
        if self.packing.verdict == "fits":
            beside = f"packed beside the other services' minimum, the nodes of `{pool.name}` hold no more"
            limits.append(Reach(placement.fewest + self.room_for(placement.on_node), beside, is_certain=False))
        return min(limits, key=lambda each: each.replicas)
