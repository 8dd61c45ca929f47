"""Rules that hold promises against the hardware."""

from collections.abc import Iterator

from blueprint.capacity.advice import add_nodes, advise, in_order
from blueprint.capacity.fit import fit
from blueprint.checks.rule import Problem, RuleSet, service_path
from blueprint.pipeline import Compiled
from blueprint.plan.ledger import Holding
from blueprint.plan.load import Placed, PoolLoad, at_minimum
from blueprint.plan.packing import nodes_for, shape_of
from blueprint.plan.pools import shareable
from blueprint.plan.teams import TeamPlan
from blueprint.prose import count, listed, said, spec_key
from blueprint.quantity import MI, format_amount, format_bytes

RULES = RuleSet("Capacity")


@RULES.add(
    "overcommitted",
    "error",
    reason="Guarantees beyond the hardware promise the same capacity twice.",
    remedy="Lower a guarantee, and let the team borrow up to `max` instead; or add nodes.",
)
def overcommitted(compiled: Compiled) -> Iterator[Problem]:
    plan = compiled.plan
    for pool in plan.pools.values():
        promised = plan.loads[pool.name].guaranteed
        for resource in pool.gpu_resources or ["cpu", "memory"]:
            if (excess := promised[resource] - pool.total[resource]) <= 0:
                continue
            holders = plan.loads[pool.name].holdings
            held = {name: each.guaranteed[resource] for name, each in holders.items() if each.guaranteed[resource]}
            largest = max(held, key=lambda name: held[name])
            nodes = -(-promised[resource] // pool.per_node[resource])
            yield Problem(
                ("teams", largest, spec_key(resource), pool.name),
                f"pool `{pool.name}` has {said(resource, pool.total[resource])}, and teams are guaranteed "
                f"{format_amount(resource, promised[resource])}: "
                + listed(f"{name} {format_amount(resource, amount)}" for name, amount in held.items()),
                f"Lower the guarantees by {format_amount(resource, excess)} in all (a team can still borrow), "
                f"or grow the pool to {count(nodes, 'node')}.",
            )


@RULES.add(
    "ceiling-above-pool",
    "warning",
    reason="A team can never hold more than the pool has.",
    remedy="Lower `max`, or remove it to allow the whole pool.",
)
def ceiling_above_pool(compiled: Compiled) -> Iterator[Problem]:
    for team in compiled.plan.teams.values():
        for pool in (holding.pool for holding in team.gpu_holdings):
            for profile, share in team.spec.gpus[pool.name].items():
                if (slot := pool.slot(profile)) and (share.max or 0) > (total := pool.total[slot.resource]):
                    yield Problem(
                        ("teams", team.name, "gpus", pool.name, profile, "max"),
                        f"max is {share.max}, and pool `{pool.name}` has {said(slot.resource, total)}",
                        f"Write `max: {total}`.",
                    )


@RULES.add(
    "replica-too-large",
    "error",
    reason="A pod runs on one node, however much the pool has in all.",
    remedy="Ask for less per replica, or use a pool of larger nodes.",
)
def replica_too_large(compiled: Compiled) -> Iterator[Problem]:
    for team, service in compiled.plan.services:
        for placement in (server.placement for role, server in service.servers.items() if role != "canary"):
            pool, slot = placement.pool, placement.slot
            most = pool.per_node | ({slot.resource: slot.per_pod} if slot else {})
            too_large = [resource for resource, amount in placement.footprint.items() if amount > most[resource]]
            # Too many GPUs bring too much CPU and memory with them, which is no second fault.
            for resource in [slot.resource] if slot and slot.resource in too_large else too_large:
                key, needed = spec_key(resource), placement.footprint[resource]
                fitting = format_amount(resource, most[resource] - needed + placement.requests[resource])
                limit = f"a node of `{pool.name}` has {said(resource, most[resource])}"
                if key == "gpus" and pool.shares_per_card:
                    limit = f"two slices of `{pool.name}` may be the same card"
                yield Problem(
                    service_path(team, service, key, role=placement.role),
                    f"a replica of `{service.name}` needs {said(resource, needed)}, and {limit}: it never fits",
                    f"Write `{key}: {fitting}` or less, or use another pool.",
                )


@RULES.add(
    "gpu-memory",
    "error",
    reason="A model that outgrows its card or slice crashes, and on a shared card it takes its neighbours along.",
    remedy="Use fewer time slices, a larger MIG profile, more GPUs per replica, or a larger card.",
)
def gpu_memory(compiled: Compiled) -> Iterator[Problem]:
    for team, service in compiled.plan.services:
        for placement in (server.placement for role, server in service.servers.items() if role != "canary"):
            pool, slot, needed = placement.pool, placement.slot, placement.gpu_memory
            if not (slot and pool.card and needed and needed > slot.memory * placement.gpus):
                continue
            fix = None
            if pool.shares_per_card and shareable(pool.card.memory) // needed >= 2:
                key = "mps" if pool.spec.gpu and pool.spec.gpu.mps else "timeSlicing"
                fix = f"Write `{key}: {shareable(pool.card.memory) // needed}` on the pool, or use another pool."
            elif (
                slot.memory == pool.card.memory
                and (cards := 1 << ((needed - 1) // slot.memory).bit_length()) <= slot.per_pod
            ):
                # A power of two, which is what models split into.
                fix = f"Write `gpus: {cards}`."
            yield Problem(
                service_path(team, service, "gpuMemory", role=placement.role),
                f"`{service.name}` needs {format_bytes(needed)} of GPU memory, and gets "
                f"{format_bytes(slot.memory * placement.gpus // MI * MI)} in `{pool.name}`",
                fix,
            )


def _short_of(team: TeamPlan, holding: Holding, resource: str) -> str:
    return (
        f"the services of `{team.name}` need {said(resource, holding.serving_floor[resource])} in "
        f"`{holding.pool.name}` at their minimum, and the team is guaranteed "
        f"{format_amount(resource, holding.guaranteed[resource])}"
    )


@RULES.add(
    "minimum-not-guaranteed",
    "error",
    reason="Replicas beyond the guarantee run on borrowed capacity, which its owner can take back at any time.",
    remedy="Raise the team's guarantee, or lower `replicas.min`.",
)
def minimum_not_guaranteed(compiled: Compiled) -> Iterator[Problem]:
    for team in compiled.plan.teams.values():
        for holding in team.holdings.values():
            pool = holding.pool
            for resource in pool.gpu_resources or ["cpu", "memory"]:
                if (needed := holding.serving_floor[resource]) > holding.guaranteed[resource]:
                    fix = f"Guarantee {format_amount(resource, needed)}, or lower the services' `replicas.min`."
                    path = ("teams", team.name, spec_key(resource), pool.name)
                    yield Problem(path, _short_of(team, holding, resource), fix)


@RULES.add(
    "beyond-node-share",
    "warning",
    reason="A guaranteed GPU brings its share of the node's CPU and memory. More is borrowed, and strands GPUs.",
    remedy="Ask for less CPU or memory per GPU, or guarantee more GPUs.",
)
def beyond_node_share(compiled: Compiled) -> Iterator[Problem]:
    for team in compiled.plan.teams.values():
        for holding in team.gpu_holdings:
            short = {each for each, amount in holding.guaranteed.items() if holding.serving_floor[each] > amount}
            if short <= {"cpu", "memory"}:
                for resource in short:
                    yield Problem(("teams", team.name, "gpus", holding.pool.name), _short_of(team, holding, resource))


def _room_for(load: PoolLoad, placed: Placed, replicas: int) -> list[str]:
    placement, others = placed.placement, at_minimum(each for each in load.placed if each is not placed)
    others += load.kept_idle(but_for=placed.team)
    return advise(load.pool, placement.footprint, replicas, placed.team.cluster.currency, placement.gpu_memory, others)


@RULES.add(
    "maximum-unreachable",
    "warning",
    reason="The autoscaler will ask for replicas that the queue never admits, or that no node holds.",
    remedy="Lower `replicas.max`, raise the team's `max`, or make room in the pool.",
)
def maximum_unreachable(compiled: Compiled) -> Iterator[Problem]:
    for load in compiled.plan.loads.values():
        for placed in (each for each in load.placed if each.placement.fewest < each.placement.most):
            team, service, placement = placed
            reach = load.reach(team, placement)
            if placement.per_node and placement.fewest <= reach.replicas < placement.most:
                stops = "scaling stops at" if reach.is_certain else "scaling is not proven past"
                steps = (
                    ["Raise the team's `max`."] if reach.is_teams_own_limit else _room_for(load, placed, placement.most)
                )
                yield Problem(
                    service_path(team, service, "replicas"),
                    f"`{service.name}` may have {placement.most} replicas, but {stops} {reach.replicas}: {reach.cause}",
                    f"Write `max: {reach.replicas}`, or make room. {in_order(steps)}",
                )


def _too_many_alone(load: PoolLoad) -> list[Placed]:
    return [each for each in load.placed if each.placement.per_node * load.pool.nodes < each.placement.fewest]


def _left_out(load: PoolLoad) -> Placed:
    unplaced = (each for each in load.placed if shape_of(each.placement.footprint) in load.packing.unplaced)
    return max(unplaced, key=lambda each: each.placement.fewest)


@RULES.add(
    "minimum-does-not-fit",
    "error",
    reason="Pods are packed node by node, so a pool can have enough in total and still hold too few.",
    remedy="Choose requests that divide the node evenly, share the GPUs, or add nodes.",
)
def minimum_does_not_fit(compiled: Compiled) -> Iterator[Problem]:
    for load in compiled.plan.loads.values():
        pool, alone = load.pool, _too_many_alone(load)
        # One that no node holds is `replica-too-large`.
        for placed in (each for each in alone if each.placement.per_node):
            team, service, placement = placed
            found = fit(pool, placement.footprint)
            binding = dict(shape_of(placement.footprint))[found.binding[0]]
            yield Problem(
                service_path(team, service, "replicas", role=placement.role),
                f"`{service.name}` cannot fit: it needs {placement.fewest} replicas, and `{pool.name}` holds "
                f"{found.total}, {found.per_node} of {said(found.binding[0], binding)} on "
                f"each of {count(pool.nodes, 'node')}",
                in_order(_room_for(load, placed, placement.fewest)),
            )
        if not alone and load.packing.verdict == "cannot fit":
            placed = _left_out(load)
            yield Problem(
                service_path(placed.team, placed.service),
                f"the minimum replicas of the services in `{pool.name}` cannot fit together, however they are "
                f"packed: there is no node for `{placed.service.name}`",
                in_order(_room_for(load, placed, placed.placement.fewest)),
            )


@RULES.add(
    "packing-not-proven",
    "warning",
    reason="Replicas of different shapes can add up to less than the pool and still leave one without a node.",
    remedy="Choose requests that divide the node evenly, or add a node.",
)
def packing_not_proven(compiled: Compiled) -> Iterator[Problem]:
    for load in compiled.plan.loads.values():
        if load.packing.verdict == "not proven":
            pool, (team, service, _) = load.pool, _left_out(load)
            more = nodes_for(pool.room, at_minimum(load.placed)) - pool.nodes
            yield Problem(
                service_path(team, service),
                f"it is not proven that the minimum replicas fit `{pool.name}`: packed largest first, they leave "
                f"no node for `{service.name}`",
                f"Choose requests that divide the node evenly, or: {add_nodes(pool, more, team.cluster.currency)}",
            )


@RULES.add(
    "quota-too-low",
    "error",
    reason="The API server would refuse the team's own volumes or services.",
    remedy="Raise the team's `quota`.",
)
def quota_too_low(compiled: Compiled) -> Iterator[Problem]:
    for team in compiled.plan.teams.values():
        quota, path = team.spec.quota, ("teams", team.name, "quota")
        size = sum(volume.size for volume in team.spec.volumes.values())
        if quota.storage is not None and size > quota.storage:
            message = f"the volumes of `{team.name}` take {format_bytes(size)}, over its {format_bytes(quota.storage)}"
            yield Problem((*path, "storage"), message, f"Write `storage: {format_bytes(size)}` or more.")
        servers = sum(len(service.servers) for service in team.services)
        needed = {"persistentvolumeclaims": len(team.spec.volumes), "services": servers, "deployments.apps": servers}
        for resource, number in needed.items():
            if number > quota.objects.get(resource, number):
                message = f"the spec gives `{team.name}` {number} {resource}, over its quota"
                yield Problem((*path, "objects", resource), message, f"Write `{resource}: {number}` or more.")


@RULES.add(
    "team-without-pool",
    "warning",
    reason="Nothing that the team submits can start.",
    remedy="Give it a share of a pool; `gpus: {pool: 0}` lets it borrow.",
)
def team_without_pool(compiled: Compiled) -> Iterator[Problem]:
    for team in compiled.plan.teams.values():
        if not team.holdings and team.spec.gpus.keys() <= compiled.plan.pools.keys():
            yield Problem(("teams", team.name), f"team `{team.name}` may use no pool")
