"""Says what a change to the nodes that teams own does to running work, and what it costs."""

from collections.abc import Iterator

from blueprint.base.text.prose import count, listed
from blueprint.model.capacity.homes import cost_sentences, costs_of, ownership
from blueprint.model.plan import Plan, PoolLoad, PoolPlan
from blueprint.model.plan.names import COMMON


def changes_of_homes(old: Plan, new: Plan) -> Iterator[str]:
    for name, load in new.loads.items():
        earlier = old.loads.get(name)
        if earlier and (move := _move(earlier.pool, load.pool)):
            yield f"{move}. {_to_requeue(new, earlier, load)}"
        if load.pool.homes and (not earlier or not earlier.pool.homes or _bounds(earlier) != _bounds(load)):
            yield f"in `{name}`, {', and '.join(cost_sentences(new, load))}"


def _bounds(load: PoolLoad) -> tuple[object, ...]:
    # Not by team, or each new team would repeat the costs.
    return load.pool.parts, load.pool.homes, max(costs_of(load).largest_gangs.values(), default=0)


def _sizes(pool: PoolPlan) -> dict[str, int]:
    return {team: home.nodes for team, home in pool.homes.items()}


def _move(old: PoolPlan, new: PoolPlan) -> str | None:
    """Says how many nodes change hands, or returns None if none does."""
    before, after = _sizes(old), _sizes(new)
    if before != after:
        gained = sum(max(nodes - before.get(team, 0), 0) for team, nodes in after.items())
        lost = sum(max(nodes - after.get(team, 0), 0) for team, nodes in before.items())
        result = ownership(new) if new.homes else "no team owns any"
        return f"{count(max(gained, lost), 'node')} of `{new.name}` will change hands, so that {result}"
    broken = set(new.spec.out_of_service) - set(old.spec.out_of_service)
    leaving = set(old.spec.nodes.names) - set(new.spec.nodes.names)
    if new.homes and (gone := sorted(broken | leaving)):
        return f"a common node of `{new.name}` takes the place of {listed(gone)}, if a team owns that"
    return None


def _to_requeue(plan: Plan, old: PoolLoad, new: PoolLoad) -> str:
    before, after = _sizes(old.pool), _sizes(new.pool)
    if bool(before) != bool(after) and not plan.scheduler.borrowing_queue:
        # The queue counts all the pool's work under other names from now on.
        work = "any of the work that runs in the pool now"
        owners = {COMMON, *before}
    else:
        work = "the work that runs there now"
        changed = {team for team in before | after if before.get(team) != after.get(team)}
        owners = {COMMON, *(changed & before.keys())}
    placed = [placed for owner in sorted(owners) for placed in old.placed_in(owner)]
    services = dict.fromkeys(f"`{team.name}/{service.name}`" for team, service, _ in placed)
    including = f", which may include {listed(services, 12)}" if services else ""
    removed = listed(f"`{team}`" for team in before if team not in after)
    stop = ""
    if before.keys() - after.keys():
        stop = f". It stops while work runs in a queue or a flavor that goes with the home of {removed}"
    return (
        f"Until it ends or is requeued, no owner can evict {work}{including}. The update moves the idlest nodes, and "
        f"names each job and service to requeue{stop}"
    )
