"""These rules judge whether the services' replicas can be packed onto the pools' nodes."""

from collections.abc import Iterator

from blueprint.base.findings import Finding
from blueprint.base.text.prose import amount_text, count
from blueprint.model.capacity.advice import WantedPods, add_nodes, advise, in_order
from blueprint.model.capacity.fit import fit
from blueprint.model.plan import Compiled, PoolLoad, Reporter, RuleSet, service_path
from blueprint.model.plan.load import PlacedService, at_minimum
from blueprint.model.plan.packing import nodes_for, shape_of
from blueprint.model.plan.placement import Placement

RULES = RuleSet("Packing")


def _demand(placement: Placement, replicas: int) -> WantedPods:
    sidecars = {resource: amount - placement.requests[resource] for resource, amount in placement.footprint.items()}
    return WantedPods(placement.on_node, replicas * placement.pods, placement.gpu_memory, sidecars)


def _steps_to_make_room(load: PoolLoad, placed: PlacedService, replicas: int) -> list[str]:
    """Returns the steps that would let this many replicas fit beside the other services and the unlent GPUs."""
    others = [_demand(other.placement, other.placement.fewest) for other in load.placed if other is not placed]
    others += [WantedPods(requests, pods) for requests, pods in load.kept_idle(but_for=placed.team)]
    return advise(load.pool, _demand(placed.placement, replicas), placed.team.cluster.currency, others)


@RULES.warning("Lower `replicas.max`, raise the team's `max`, or make room in the pool.")
def maximum_unreachable(compiled: Compiled, report: Reporter) -> Iterator[Finding]:
    """The autoscaler will ask for replicas that the queue never admits, or that no node holds."""
    for load in compiled.plan.loads.values():
        for placed in load.placed:
            team, service, placement = placed
            if placement.fewest >= placement.most:
                continue
            reach = load.replica_limit(team, placement)
            if not (placement.per_node and placement.fewest <= reach.replicas < placement.most):
                continue
            if reach.is_teams_own_limit:
                steps = ["Raise the team's `max`."]
            elif reach.is_of_homes:
                steps = ["Raise the team's guarantee, or any `max` that it has."]
            else:
                steps = _steps_to_make_room(load, placed, placement.most)
            stops = "scaling stops at" if reach.is_certain else "scaling is not proven past"
            yield report(
                service_path(team, service, "replicas"),
                f"`{service.name}` may have {placement.most} replicas, but {stops} {reach.replicas}: {reach.cause}",
                f"{_fewer(placement, reach.replicas)}, or make room. {in_order(steps)}",
            )


def _fewer(placement: Placement, replicas: int) -> str:
    if replicas == placement.fewest:
        return f"Give it `replicas: {replicas}` and no `scaleOn`"
    return f"Write `max: {replicas}`"


def _too_many_alone(load: PoolLoad) -> list[PlacedService]:
    """Returns the services whose minimum replicas would not fit even in an empty pool."""
    return [placed for placed in load.placed if placed.placement.in_pool < placed.placement.fewest]


def _left_out(load: PoolLoad) -> PlacedService:
    """Returns the service with the most replicas among those for which the packing found no node."""
    unplaced = (placed for placed in load.placed if shape_of(placed.placement.on_node) in load.packing.unplaced)
    return max(unplaced, key=lambda placed: placed.placement.fewest)


@RULES.error("Choose requests that divide the node evenly, share the GPUs, or add nodes.")
def minimum_does_not_fit(compiled: Compiled, report: Reporter) -> Iterator[Finding]:
    """Pods are packed node by node, so a pool can have enough in total and still hold too few."""
    for load in compiled.plan.loads.values():
        too_many = _too_many_alone(load)
        for placed in too_many:
            # One that no node holds is `replica-too-large`.
            if placed.placement.per_node:
                yield _cannot_fit_alone(load, placed, report)
        if not too_many and load.packing.verdict == "cannot fit":
            placed = _left_out(load)
            yield report(
                service_path(placed.team, placed.service),
                f"the minimum replicas of the services in `{load.pool.name}` cannot fit together, however they are "
                f"packed: there is no node for `{placed.service.name}`",
                in_order(_steps_to_make_room(load, placed, placed.placement.fewest)),
            )


def _cannot_fit_alone(load: PoolLoad, placed: PlacedService, report: Reporter) -> Finding:
    team, service, placement = placed
    pool = load.pool
    fitting = fit(pool, placement.on_node)
    scarcest = fitting.binding[0]
    per_pod = dict(shape_of(placement.on_node))[scarcest]
    needed = count(placement.fewest * placement.pods, "pod" if placement.pods > 1 else "replica")
    return report(
        service_path(team, service, "replicas", role=placement.role),
        f"`{service.name}` cannot fit: it needs {needed}, and `{pool.name}` holds "
        f"{fitting.total}, {fitting.per_node} of {amount_text(scarcest, per_pod)} "
        f"on each of {count(pool.nodes, 'node')}",
        in_order(_steps_to_make_room(load, placed, placement.fewest)),
    )


@RULES.warning("Choose requests that divide the node evenly, or add a node.")
def packing_not_proven(compiled: Compiled, report: Reporter) -> Iterator[Finding]:
    """Replicas of different shapes can add up to less than the pool and still leave one without a node."""
    for load in compiled.plan.loads.values():
        if load.packing.verdict == "not proven":
            pool = load.pool
            team, service, _ = _left_out(load)
            more = nodes_for(pool.schedulable, at_minimum(load.placed)) - pool.nodes
            yield report(
                service_path(team, service),
                f"it is not proven that the minimum replicas fit `{pool.name}`: packed largest first, they leave "
                f"no node for `{service.name}`",
                f"Choose requests that divide the node evenly, or: {add_nodes(pool, more, team.cluster.currency)}",
            )
