from collections.abc import Callable, Iterator

from blueprint.capacity.advice import Demand, add_nodes, advise, in_order
from blueprint.findings import Finding
from blueprint.plan import Amounts, Compiled, Found, Plan, PoolLoad, RuleSet, TeamPlan, copies_in, service_path
from blueprint.plan.load import Placed, at_minimum
from blueprint.plan.placement import default_pool
from blueprint.plan.pools import Slot
from blueprint.spec.reader import KeyPath
from blueprint.spec.teams import Promise
from blueprint.text.prose import count, listed, said

RULES = RuleSet("Promises")


@RULES.error("Raise the guarantee, add nodes, or promise less.")
def promise_broken(compiled: Compiled, found: Found) -> Iterator[Finding]:
    """The spec states a promise that its shares or its nodes cannot keep."""
    return (each for each in _doubts(compiled) if each.rule == promise_broken.id)


@RULES.warning("Give the team a pool of its own, limit the other teams, or add nodes. `check --strict` fails on this.")
def promise_not_proven(compiled: Compiled, found: Found) -> Iterator[Finding]:
    """A guarantee is a number of GPUs, and not whole nodes: other pods may be scattered over the nodes."""
    return (each for each in _doubts(compiled) if each.rule == promise_not_proven.id)


_Report = Callable[[str, str], Finding]


def _doubts(compiled: Compiled) -> Iterator[Finding]:
    def reports(path: KeyPath, lead: str) -> tuple[_Report, _Report]:
        return (
            lambda message, fix: compiled.finding(promise_broken, path, lead + message, fix),
            lambda message, fix: compiled.finding(promise_not_proven, path, lead + message, fix),
        )

    plan, doubts = compiled.plan, []
    for team in plan.teams.values():
        for name, promise in [] if team.spec.retired else team.spec.promises.items():
            path: KeyPath = ("teams", team.name, "promises", name)
            doubts.append(_can_always_start(plan, team, promise, *reports(path, f"`{name}`: ")))
    for load in plan.loads.values():
        for placed in load.placed:
            if placed.service.spec.survives_node_loss and placed.placement.role != "canary":
                path = service_path(placed.team, placed.service, "survivesNodeLoss")
                lead = f"`{placed.service.name}` should survive the loss of a node, and "
                doubts.append(_survives_node_loss(plan, load, placed, *reports(path, lead)))
    return filter(None, doubts)


def _survives_node_loss(
    plan: Plan, load: PoolLoad, placed: Placed, broken: _Report, unproven: _Report
) -> Finding | None:
    pool, replicas, managed = load.pool, placed.placement.fewest, placed.service.spec.managed
    if replicas < 2:
        return broken(f"it can have {count(replicas, 'replica')}", "Give it at least 2.")
    if pool.spec.nodes.fewest < 2 <= pool.nodes:
        return unproven(f"`{pool.name}` may shrink to one", "Write `min: 2` under its `nodes`.")
    if plan.scheduler.picks_nodes and plan.topology_aware:
        message = f"{plan.scheduler.title} may put all its replicas on one"
        return broken(message, "Remove `admitByNode` and the fabric labels.")
    if (verdict := load.packing_less_a_node.verdict) != "fits":
        holds = "cannot hold" if verdict == "cannot fit" else "is not proven to hold"
        more = load.nodes_to_add_for_a_drain(at_minimum(load.placed))
        message = f"the rest of `{pool.name}` {holds} the services' minimum replicas"
        return (broken if verdict == "cannot fit" else unproven)(message, add_nodes(pool, more, plan.cluster.currency))
    return None if managed else unproven("Blueprint does not place its replicas", "Remove `managed: false`.")


def _can_always_start(
    plan: Plan, team: TeamPlan, promise: Promise, broken: _Report, unproven: _Report
) -> Finding | None:
    name = promise.pool or default_pool(team.spec, plan.pools, gpus=True)
    if name and name not in plan.pools:
        return None
    if not (holding := team.holdings.get(name or "")) or not holding.slots:
        return broken(f"`{team.name}` has no GPUs {f'in `{name}`' if name else 'anywhere'}", "Give it `gpus`.")
    pool, ((profile, gpus), *more) = holding.pool, promise.gpus.items()
    if more or not (slot := pool.slot(profile)):
        message = f"`{pool.name}` has no such kind of GPU"
        return broken(message, f"Name one profile of: {listed(filter(None, pool.slots))}.")
    if gpus > slot.per_pod:
        return broken(f"a pod in `{pool.name}` gets at most {said(slot.resource, slot.per_pod)}", "Ask for fewer.")
    requests = pool.default_requests(slot, gpus)
    requests |= {"cpu": promise.cpu or requests["cpu"], "memory": promise.memory or requests["memory"]}
    if (held := copies_in(pool.room, requests) * pool.nodes) < promise.pods:
        steps = advise(pool, Demand(requests, promise.pods), plan.cluster.currency)
        return broken(f"`{pool.name}` holds {held} such pods, and not {promise.pods}", in_order(steps))
    # Its own services outrank training, so they count at their maximum.
    needed, peak = gpus * promise.pods, holding.serving_peak[slot.resource]
    if needed + peak > holding.guaranteed[slot.resource]:
        serving = f", its services take up to {peak}," if peak else ","
        message = (
            f"it needs {said(slot.resource, needed)}{serving} and `{team.name}` is guaranteed "
            f"{holding.guaranteed[slot.resource]}"
        )
        return broken(message, f"Guarantee {needed + peak} in `{pool.name}`.")
    if not plan.scheduler.reclaims_loans and needed + peak > holding.kept[slot.resource]:
        message = f"it needs GPUs that are lent, which {plan.scheduler.title} cannot always take back"
        return unproven(message, "Lower `lend`.")
    share = pool.with_node_share({slot.resource: gpus})
    for resource in ("cpu", "memory"):
        if requests[resource] > share[resource]:
            message = f"its GPUs bring {said(resource, share[resource])} a pod, and the rest would be borrowed"
            return unproven(message, "Ask for no more than that.")
    if greedy := plan.loads[pool.name].beyond_their_share:
        message = (
            f"`{greedy[0].team.name}/{greedy[0].service.name}` takes more CPU or memory than its "
            "GPUs bring, which can strand the rest"
        )
        return unproven(message, "Lower that service's requests.")
    return _scattering(plan.loads[pool.name], team, slot, requests, promise.pods, unproven)


def _scattering(
    load: PoolLoad, team: TeamPlan, slot: Slot, requests: Amounts, pods: int, unproven: _Report
) -> Finding | None:
    """A queue takes back a number of GPUs, and does not choose them by node."""
    pool, resource, holding = load.pool, slot.resource, load.holdings[team.name]
    gpus = requests[resource]
    others = load.ceilings[resource] - holding.ceiling[resource]
    scattered = min(others + holding.serving_peak[resource], pool.total[resource] - gpus * pods)
    if (left := _places_left(pool.nodes, slot.per_node, gpus, scattered)) >= pods:
        return None
    harmless = max(
        number for number in range(scattered) if _places_left(pool.nodes, slot.per_node, gpus, number) >= pods
    )
    return unproven(
        f"other pods may hold {said(resource, scattered)} of `{pool.name}`, and scattered over its "
        f"{count(pool.nodes, 'node')} they leave room for {left} of the {count(pods, 'pod')}",
        f"Give `{team.name}` a pool of its own, or keep its services and the other teams' `max` to {harmless} in all.",
    )


def _places_left(nodes: int, per_node: int, gpus: int, taken: int) -> int:
    """Counts the pods that still fit when `taken` GPUs are placed where they do the most harm."""
    places, slack = divmod(per_node, gpus)
    first = min(nodes, taken // (slack + 1))
    later = (taken - first * (slack + 1)) // gpus if first == nodes else 0
    return max(nodes * places - first - later, 0)
