from collections.abc import Iterator

from blueprint.findings import Finding
from blueprint.kube.quantity import MI, format_amount, format_bytes
from blueprint.plan import Compiled, Found, Holding, RuleSet, TeamPlan, service_path
from blueprint.plan.pools import shareable
from blueprint.text.prose import count, listed, said, spec_key

RULES = RuleSet("Capacity")


@RULES.error("Lower a guarantee, and let the team borrow up to `max` instead; or add nodes.")
def overcommitted(compiled: Compiled, found: Found) -> Iterator[Finding]:
    """Guarantees beyond the hardware promise the same capacity twice."""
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
            yield found(
                ("teams", largest, spec_key(resource), pool.name),
                f"pool `{pool.name}` has {said(resource, pool.total[resource])}, and teams are guaranteed "
                f"{format_amount(resource, promised[resource])}: "
                + listed(f"{name} {format_amount(resource, amount)}" for name, amount in held.items()),
                f"Lower the guarantees by {format_amount(resource, excess)} in all (a team can still borrow), "
                f"or grow the pool to {count(nodes, 'node')}.",
            )


@RULES.warning("Lower `max`, or remove it to allow the whole pool.")
def ceiling_above_pool(compiled: Compiled, found: Found) -> Iterator[Finding]:
    """A team can never hold more than the pool has."""
    for team in compiled.plan.teams.values():
        for pool in (holding.pool for holding in team.gpu_holdings):
            for profile, share in team.spec.gpus[pool.name].items():
                if (slot := pool.slot(profile)) and (share.max or 0) > (total := pool.total[slot.resource]):
                    message = f"max is {share.max}, and pool `{pool.name}` has {said(slot.resource, total)}"
                    fix = f"Write `max: {total}`."
                    yield found(("teams", team.name, "gpus", pool.name, profile, "max"), message, fix)


@RULES.error("Ask for less per replica, or use a pool of larger nodes.")
def replica_too_large(compiled: Compiled, found: Found) -> Iterator[Finding]:
    """A pod runs on one node, however much the pool has in all."""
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
                message = f"a replica of `{service.name}` needs {said(resource, needed)}, and {limit}: it never fits"
                fix = f"Write `{key}: {fitting}` or less, or use another pool."
                yield found(service_path(team, service, key, role=placement.role), message, fix)


@RULES.error("Use fewer time slices, a larger MIG profile, more GPUs per replica, or a larger card.")
def gpu_memory(compiled: Compiled, found: Found) -> Iterator[Finding]:
    """A model that outgrows its card or slice crashes, and on a shared card it takes its neighbours along."""
    for team, service in compiled.plan.services:
        for placement in (server.placement for role, server in service.servers.items() if role != "canary"):
            pool, slot, needed = placement.pool, placement.slot, placement.gpu_memory
            if not (slot and pool.card and needed and needed > slot.memory * placement.gpus):
                continue
            fix = ""
            if pool.shares_per_card and shareable(pool.card.memory) // needed >= 2:
                key = "mps" if pool.spec.gpu and pool.spec.gpu.mps else "timeSlicing"
                fix = f"Write `{key}: {shareable(pool.card.memory) // needed}` on the pool, or use another pool."
            elif (
                slot.memory == pool.card.memory
                and (cards := 1 << ((needed - 1) // slot.memory).bit_length()) <= slot.per_pod
            ):
                # A power of two, which is what models split into.
                fix = f"Write `gpus: {cards}`."
            message = (
                f"`{service.name}` needs {format_bytes(needed)} of GPU memory, and gets "
                f"{format_bytes(slot.memory * placement.gpus // MI * MI)} in `{pool.name}`"
            )
            yield found(service_path(team, service, "gpuMemory", role=placement.role), message, fix)


def _short_of(team: TeamPlan, holding: Holding, resource: str) -> str:
    return (
        f"the services of `{team.name}` need {said(resource, holding.serving_floor[resource])} in "
        f"`{holding.pool.name}` at their minimum, and the team is guaranteed "
        f"{format_amount(resource, holding.guaranteed[resource])}"
    )


@RULES.error("Raise the team's guarantee, or lower `replicas.min`.")
def minimum_not_guaranteed(compiled: Compiled, found: Found) -> Iterator[Finding]:
    """Replicas beyond the guarantee run on borrowed capacity, which its owner can take back at any time."""
    for team in compiled.plan.teams.values():
        for holding in team.holdings.values():
            pool = holding.pool
            for resource in pool.gpu_resources or ["cpu", "memory"]:
                if (needed := holding.serving_floor[resource]) > holding.guaranteed[resource]:
                    fix = f"Guarantee {format_amount(resource, needed)}, or lower the services' `replicas.min`."
                    path = ("teams", team.name, spec_key(resource), pool.name)
                    yield found(path, _short_of(team, holding, resource), fix)


@RULES.warning("Ask for less CPU or memory per GPU, or guarantee more GPUs.")
def beyond_node_share(compiled: Compiled, found: Found) -> Iterator[Finding]:
    """A guaranteed GPU brings its share of the node's CPU and memory. More is borrowed, and strands GPUs."""
    for team in compiled.plan.teams.values():
        for holding in team.gpu_holdings:
            short = {each for each, amount in holding.guaranteed.items() if holding.serving_floor[each] > amount}
            if short <= {"cpu", "memory"}:
                for resource in short:
                    yield found(("teams", team.name, "gpus", holding.pool.name), _short_of(team, holding, resource))


@RULES.error("Raise the team's `quota`.")
def quota_too_low(compiled: Compiled, found: Found) -> Iterator[Finding]:
    """The API server would refuse the team's own volumes or services."""
    for team in compiled.plan.teams.values():
        quota, path = team.spec.quota, ("teams", team.name, "quota")
        size = sum(volume.size for volume in team.spec.volumes.values())
        if quota.storage is not None and size > quota.storage:
            message = f"the volumes of `{team.name}` take {format_bytes(size)}, over its {format_bytes(quota.storage)}"
            yield found((*path, "storage"), message, f"Write `storage: {format_bytes(size)}` or more.")
        servers = sum(len(service.servers) for service in team.services)
        needed = {"persistentvolumeclaims": len(team.spec.volumes), "services": servers, "deployments.apps": servers}
        for resource, number in needed.items():
            if number > quota.objects.get(resource, number):
                message = f"the spec gives `{team.name}` {number} {resource}, over its quota"
                yield found((*path, "objects", resource), message, f"Write `{resource}: {number}` or more.")


@RULES.warning("Give it a share of a pool; `gpus: {pool: 0}` lets it borrow.")
def team_without_pool(compiled: Compiled, found: Found) -> Iterator[Finding]:
    """Nothing that the team submits can start."""
    for team in compiled.plan.teams.values():
        if not team.holdings and team.spec.gpus.keys() <= compiled.plan.pools.keys():
            yield found(("teams", team.name), f"team `{team.name}` may use no pool")
