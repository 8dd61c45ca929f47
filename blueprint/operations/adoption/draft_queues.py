"""Turns the quotas of a cluster's queues into the teams' claims on the pools."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from blueprint.backends.schedulers import SCHEDULERS
from blueprint.backends.schedulers.protocol import QueueReader
from blueprint.base.kube.gpus import is_gpu
from blueprint.base.kube.objects import Identity, identity
from blueprint.base.kube.quantity import format_amount
from blueprint.base.text.prose import listed
from blueprint.model.plan import DISK
from blueprint.model.snapshot.queues import LiveQueue, NodeMatch, QueueQuota
from blueprint.model.snapshot.snapshot import Snapshot
from blueprint.operations.adoption import kai
from blueprint.operations.adoption.draft_pools import DraftPool
from blueprint.operations.adoption.draft_shares import Bounds, Claim, PoolResource, TeamDraft


class _Demand(NamedTuple):
    """A demand is one quota of a queue that a team uses."""

    draft: TeamDraft
    queue: Identity
    quota: QueueQuota
    places: list[PoolResource]
    """The pools that the quota can be in."""

    @property
    def source(self) -> str:
        """Names the queue, and the flavor if it has one."""
        queue = f"{self.queue.kind} `{self.queue.name}`"
        return f"{queue} in the flavor `{self.quota.flavor}`" if self.quota.flavor else queue


def readers() -> list[QueueReader]:
    return [*(scheduler.adoption for scheduler in SCHEDULERS.values()), kai]


def queues_of(snapshot: Snapshot, draft: TeamDraft) -> dict[Identity, LiveQueue]:
    """Returns each queue that the namespace uses, under any scheduler."""
    queues = {}
    for reader in readers():
        for name in sorted(reader.queues_of(snapshot, draft.namespace, draft.objects)):
            if queue := snapshot.get(reader.QUEUE_KIND, name):
                queues[identity(queue)] = reader.read_queue(snapshot, queue)
    return queues


def claim_from_queues(drafts: list[TeamDraft], pools: dict[str, DraftPool], notes: list[str]) -> None:
    """Gives each team the claims that its queues' quotas come to."""
    users = Counter(queue for draft in drafts for queue in draft.queues)
    for queue, number in users.items():
        if number > 1:
            notes.append(
                f"{number} namespaces share the {queue.kind} `{queue.name}`, so its guarantee is split evenly, and "
                "each gets its ceiling."
            )
    demands = list(_demands(drafts, pools))
    notes += _left_out(demands, pools)
    notes += dict.fromkeys(_lost_in_the_split(demands, users))
    taken: Counter[PoolResource] = Counter()
    # A quota that has a choice of pools gets what the others leave.
    for demand in sorted(demands, key=lambda demand: len(demand.places)):
        forbids_gpus = demand.quota.ceiling == 0 and is_gpu(demand.quota.resource)
        if not demand.places or forbids_gpus:
            continue
        places = _most_used_first(demand.places, demand.draft)
        if len(places) > 1:
            choice = listed(f"`{place.pool}`" for place in places)
            notes.append(
                f"The {demand.quota.resource} of {demand.source} can be in {choice}. "
                "Its guarantee is shared among those pools by a guess, and any ceiling now holds for each of them."
            )
        _spread(demand, places, users[demand.queue], pools, taken)


def _demands(drafts: list[TeamDraft], pools: dict[str, DraftPool]) -> Iterator[_Demand]:
    for draft in drafts:
        for key, queue in draft.queues.items():
            for quota in queue.quotas:
                yield _Demand(draft, key, quota, _places_for(quota, queue, pools))


def _places_for(quota: QueueQuota, queue: LiveQueue, pools: dict[str, DraftPool]) -> list[PoolResource]:
    """Returns the pools that have the quota's resource, and whose nodes it reaches best."""
    of_flavor = [other for other in queue.quotas if other.flavor == quota.flavor]
    flavor_has_gpus = any(is_gpu(other.resource) and other.guaranteed for other in of_flavor)
    # In a GPU pool, CPU and memory come with the GPUs.
    if flavor_has_gpus and not is_gpu(quota.resource):
        return []
    matches = {name: quota.reach(pool.nodes[0]) for name, pool in pools.items() if pool.total(quota.resource)}
    best = max(matches.values(), default=NodeMatch.NEVER)
    if best == NodeMatch.NEVER:
        return []
    return [PoolResource(name, quota.resource) for name, match in matches.items() if match == best]


def _most_used_first(places: list[PoolResource], draft: TeamDraft) -> list[PoolResource]:
    return sorted(places, key=lambda place: -draft.held_gpus[place])


def _spread(
    demand: _Demand, places: list[PoolResource], users: int, pools: dict[str, DraftPool], taken: Counter[PoolResource]
) -> None:
    """Fills each place in turn with the team's part of the quota, and adds that to `taken`. The last gets the rest."""
    guarantee_left = demand.quota.guaranteed // users
    kept_left = demand.quota.kept // users
    for place in places:
        if place == places[-1]:
            guaranteed = guarantee_left
        else:
            free = max(pools[place.pool].total(place.resource) - taken[place], 0)
            guaranteed = min(guarantee_left, free)
        kept = min(kept_left, guaranteed)
        claim = demand.draft.claims.setdefault(place, Claim(ceiling=0))
        _add_to_claim(claim, guaranteed, kept, demand.quota.ceiling)
        taken[place] += guaranteed
        guarantee_left -= guaranteed
        kept_left -= kept


def _add_to_claim(claim: Claim, guaranteed: int, kept: int, ceiling: int | None) -> None:
    claim.guaranteed += guaranteed
    claim.kept = (claim.kept or 0) + kept
    if claim.ceiling is None or ceiling is None:
        claim.ceiling = None
    else:
        claim.ceiling += ceiling
    claim.in_queues = Bounds(claim.guaranteed, claim.ceiling)


def _lost_in_the_split(demands: list[_Demand], users: Counter[Identity]) -> Iterator[str]:
    for demand in demands:
        quota = demand.quota
        if demand.places and is_gpu(quota.resource) and (rest := quota.guaranteed % users[demand.queue]):
            yield f"After the split, {rest} of the {quota.guaranteed} GPUs of {demand.source} is guaranteed to nobody."


def _left_out(demands: list[_Demand], pools: dict[str, DraftPool]) -> Iterator[str]:
    """Yields notes on the quotas that can be in no pool."""
    amounts_by_cause: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for demand in demands:
        resource = demand.quota.resource
        amount = demand.quota.guaranteed or demand.quota.ceiling
        if amount and not demand.places:
            cause = (demand.source, _why_left_out(demand.quota, pools))
            amounts_by_cause[cause].append(f"{format_amount(resource, amount)} {resource}")
    for (source, why), amounts in amounts_by_cause.items():
        distinct = dict.fromkeys(amounts)
        yield f"Of {source}, the draft leaves out the quota of {listed(distinct)}: {why}."


def _why_left_out(quota: QueueQuota, pools: dict[str, DraftPool]) -> str:
    resource = quota.resource
    reached = [f"`{name}`" for name, pool in pools.items() if not pool.profiles and quota.reach(pool.nodes[0])]
    if resource in ("cpu", "memory") and reached:
        return (
            f"it also limits work in {listed(reached)}, where the draft sets no limit, since one figure covers "
            "those and the GPU nodes. To keep one, write a `max` under the teams' `cpu` and `memory`"
        )
    if is_gpu(resource):
        return "no node that exists now has it"
    if resource in ("cpu", "memory"):
        return "in a GPU pool, a team's CPU and memory follow its GPUs"
    if resource == DISK:
        return "a spec shares out only GPUs, CPU and memory, and leaves disk to the scheduler"
    return "a spec shares out only GPUs, CPU and memory"
