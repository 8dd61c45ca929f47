"""Works out what a home would give a team, why it may not have one, and what homes cost the pool."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from blueprint.base.text.prose import count, listed
from blueprint.model.capacity.advice import add_nodes
from blueprint.model.capacity.assurance import Assurance, assurance
from blueprint.model.plan import Plan, PoolLoad, PoolPlan, TeamPlan, pack
from blueprint.model.plan.load import at_minimum
from blueprint.model.plan.names import COMMON
from blueprint.model.plan.rounding import divide_up
from blueprint.spec.base import WHOLE
from blueprint.spec.teams import GpuShare


class Refusal(NamedTuple):
    cause: str
    fix: str


def refusals(plan: Plan, team: TeamPlan, pool: PoolPlan, share: GpuShare, nodes: int) -> Iterator[Refusal]:
    """Yields each reason why the team cannot own this many nodes of the pool, beside the rest of its `share`."""
    gpus = nodes * pool.gpus_per_node
    in_gpus = f"`guaranteed: {gpus}` in place of `nodes`"
    if not pool.has_whole_gpus:
        yield Refusal("its GPUs are shared out as slices", "Guarantee a number of slices with `guaranteed`.")
        return
    if pool.grows or pool.provisioner:
        cause = "its nodes come and go, and a new one would be nobody's"
        yield Refusal(cause, f"Give the team a pool of its own, or write {in_gpus}.")
    elif not pool.admits_by_node:
        yield Refusal("it admits by totals", f"Write `admitByNode: true` on the pool, or {in_gpus}.")
    if share.max is not None and share.max < gpus:
        yield Refusal(f"`max` is below their {gpus} GPUs", f"Write `max: {gpus}` or more. It counts GPUs.")
    if share.lend is not None and share.lend > gpus:
        yield Refusal(f"`lend` is above their {gpus} GPUs", "Remove `lend`, and all of them are lent.")
    elif share.lend not in (None, 0, gpus) and plan.scheduler.borrowing_queue:
        yield Refusal(f"{plan.scheduler.title} lends all of a home or none", "Remove `lend`, or write `lend: 0`.")
    yield from _loans_in_the_way(plan, team, pool, in_gpus)
    if len(pool.segments) > 1 and any(placed.placement.pods > 1 for placed in plan.loads[pool.name].placed):
        cause = "a replica of several nodes needs them in one segment of the fabric, which homes may split"
        yield Refusal(cause, f"Give that service a pool of its own, or write {in_gpus}.")


def _loans_in_the_way(plan: Plan, team: TeamPlan, pool: PoolPlan, in_gpus: str) -> Iterator[Refusal]:
    for name, loan in plan.loans.items():
        if not any(lent_in == pool.name for lent_in, _ in loan.gpus):
            continue
        if team.name in loan.parties:
            cause = f"the loan `{name}` changes its guarantee, and a loan moves no nodes"
            yield Refusal(cause, f"Remove the loan, and change `nodes` for that time. Or write {in_gpus}.")
        elif plan.scheduler.borrowing_queue:
            cause = f"{plan.scheduler.title} cannot have both homes and the loan `{name}` in one pool"
            yield Refusal(cause, f"Remove the loan, or write {in_gpus}.")


class Offer(NamedTuple):
    """An offer is a home that a team could have in place of its guarantee in GPUs."""

    assured: Assurance
    line: str
    """The edit, as a sentence."""


def offer_of_home(plan: Plan, team: TeamPlan, pool: PoolPlan) -> Offer | None:
    """Returns the home that is nearest to the team's guarantee, if the spec would pass with it."""
    share = team.as_stated.gpus[pool.name].get(WHOLE)
    if not share or not share.guaranteed or share.nodes or pool.spec.out_of_service:
        return None
    for nodes in (divide_up(share.guaranteed, pool.gpus_per_node), share.guaranteed // pool.gpus_per_node):
        if nodes and not any(refusals(plan, team, pool, share, nodes)) and _has_room(plan, team, pool, nodes):
            gpus = nodes * pool.gpus_per_node
            limits = "".join(
                f", {key}: {value}" for key in ("max", "lend") if (value := getattr(share, key)) is not None
            )
            line = f"Write `{pool.name}: {{nodes: {nodes}{limits}}}` under the `gpus` of `{team.name}`"
            if gpus != share.guaranteed:
                line += f", which is {gpus} GPUs in place of {share.guaranteed}"
            return Offer(replace(assurance(plan, team, pool), owned_nodes=nodes), f"{line}.")
    return None


def _has_room(plan: Plan, team: TeamPlan, pool: PoolPlan, nodes: int) -> bool:
    """Says whether the guarantees, services and promises of the pool would still hold beside such a home."""
    load = plan.loads[pool.name]
    (resource,) = pool.gpu_resources
    quota = load.quotas[team.name]
    more = nodes * pool.gpus_per_node - quota.guaranteed[resource]
    if more < 0 and (team.spec.promises or quota.serving_peak[resource]):
        return False
    unclaimed = load.unpromised[resource] - pool.spare_nodes * pool.gpus_per_node
    has_promises = any(other.spec.promises for other in plan.teams.values() if other is not team)
    if more > 0 and (more > unclaimed or team.spec.department or plan.loans or has_promises):
        return False
    if not load.placed:
        return True
    own = [placed for placed in load.placed if placed.team is team]
    others = [placed for placed in load.placed_in(COMMON) if placed.team is not team]
    if any(placed.service.spec.survives_node_loss for placed in [*own, *others]):
        return False
    at_home = pack(pool.schedulable, nodes, at_minimum(own))
    in_common = pack(pool.schedulable, max(pool.parts[COMMON] - nodes, 0), at_minimum(others))
    return at_home.verdict == in_common.verdict == "fits"


def ownership(pool: PoolPlan) -> str:
    """Returns words such as "`vision` owns 2 nodes, and 3 are common"."""
    owners = listed((f"`{team}` owns {count(home.nodes, 'node')}" for team, home in pool.homes.items()), 12)
    common = pool.parts[COMMON]
    return f"{owners}, and {common} {'is' if common == 1 else 'are'} common"


def gang_rule(plan: Plan) -> str:
    if plan.scheduler.borrowing_queue:
        return "a gang is either guaranteed or borrowed as a whole"
    return "a gang must fit on one team's nodes or on the common ones"


def idle_beside(gang: int, rooms: list[int]) -> int:
    """Counts the most GPUs that can be idle while a gang of this many finds none of the rooms free enough."""
    return sum(min(room, gang - 1) for room in rooms)


def idle_cost(pool: PoolPlan, gang: int, idle: int) -> str:
    (resource,) = pool.gpu_resources
    return (
        f"a gang of {gang} GPUs can wait while up to {idle} are idle ({idle / max(pool.total[resource], 1):.0%} of the "
        f"pool), against {gang - 1} without homes"
    )


class HomeCosts(NamedTuple):
    """These are the two costs of a pool's homes."""

    largest_gangs: dict[str, int]
    """The GPUs of the largest gang that each team can run."""
    gang: int
    """The GPUs of the smallest gang that needs several nodes."""
    idle: int
    """The most GPUs that can be idle while a team's gang of that size waits."""


def costs_of(load: PoolLoad) -> HomeCosts:
    rooms = {team.name: load.rooms(team) for team in load.teams if team.name in load.quotas and not team.spec.retired}
    gang = min(2, max(load.pool.nodes, 1)) * load.pool.gpus_per_node
    idle = max((idle_beside(gang, of_team) for of_team in rooms.values()), default=0)
    return HomeCosts({team: max(of_team) for team, of_team in rooms.items()}, gang, idle)


def cost_sentences(plan: Plan, load: PoolLoad) -> Iterator[str]:
    """Yields what the homes of a pool cost, without capitals or full stops."""
    costs = costs_of(load)
    (resource,) = load.pool.gpu_resources
    teams_by_size = defaultdict(list)
    for team, gpus in costs.largest_gangs.items():
        teams_by_size[gpus].append(f"`{team}`")
    sizes = "; ".join(f"{gpus} for {listed(teams, 4)}" for gpus, teams in sorted(teams_by_size.items(), reverse=True))
    yield f"{gang_rule(plan)}, so of the {load.pool.total[resource]} GPUs one can have at most {sizes}"
    if costs.idle >= costs.gang:
        yield idle_cost(load.pool, costs.gang, costs.idle)


def more_nodes_for(plan: Plan, pool: PoolPlan, owner: str, needed: int) -> str:
    """Returns the edit that gives one owner's part of a pool this many nodes."""
    if owner == COMMON:
        return add_nodes(pool, needed - pool.parts[COMMON], plan.cluster.currency)
    (resource,) = pool.gpu_resources
    unclaimed = plan.loads[pool.name].unpromised[resource] // pool.gpus_per_node - pool.spare_nodes
    lacking = needed - pool.parts[owner] - max(unclaimed, 0)
    room = f" The pool has too few for that. {add_nodes(pool, lacking, plan.cluster.currency)}" if lacking > 0 else ""
    return f"Write `nodes: {needed}` in the share of `{owner}`.{room}"
