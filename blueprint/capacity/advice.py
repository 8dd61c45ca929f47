"""What would make room, cheapest first: right-size, then share GPUs, then add nodes."""

from collections.abc import Iterator

from blueprint.capacity.fit import Fit, fit
from blueprint.plan.packing import copies_in, nodes_for
from blueprint.plan.pools import Amounts, PoolPlan, profile_size, shareable
from blueprint.prose import count, listed, money
from blueprint.quantity import GI, format_bytes


def advise(
    pool: PoolPlan,
    requests: Amounts,
    wanted: int,
    currency: str,
    gpu_memory: int | None = None,
    others: list[tuple[Amounts, int]] | None = None,
) -> list[str]:
    """For `wanted` such pods, which the pool must hold beside `others`."""
    others = others or []
    steps = [*_right_size(pool, requests, gpu_memory), *_share(pool, requests, wanted, gpu_memory, others)]
    if copies_in(pool.room, requests):
        steps.append(add_nodes(pool, nodes_for(pool.room, [*others, (requests, wanted)]) - pool.nodes, currency))
    return steps


def add_nodes(pool: PoolPlan, more: int, currency: str) -> str:
    more = max(more, 1)
    cost = f", for {money(pool.spec.price * more, currency)} a month" if pool.spec.price else ""
    return f"Add {count(more, 'node')} to `{pool.name}`{cost}."


def in_order(steps: list[str]) -> str:
    return " ".join(f"({number}) {step}" for number, step in enumerate(steps, 1)) if len(steps) > 1 else "".join(steps)


def _gpus(pool: PoolPlan, requests: Amounts) -> int:
    return sum(requests.get(resource, 0) for resource in pool.gpu_resources)


def _as_lines(found: Fit) -> str:
    return listed(f"`{key}: {amount}`" for key, amount in found.smaller_as_written.items())


def _right_size(pool: PoolPlan, requests: Amounts, gpu_memory: int | None) -> Iterator[str]:
    if (found := fit(pool, requests)).smaller:
        holds = f"`{pool.name}` holds {found.total_if_smaller} and not {found.total}"
        yield f"Right-size: with {_as_lines(found)}, {holds}."
    if pool.has_whole_gpus and pool.card and gpu_memory:
        enough = 1 << ((gpu_memory - 1) // shareable(pool.card.memory)).bit_length()
        if enough < _gpus(pool, requests):
            yield f"Right-size: {format_bytes(gpu_memory)} of GPU memory needs only `gpus: {enough}`."


def _share(
    pool: PoolPlan, requests: Amounts, wanted: int, gpu_memory: int | None, others: list[tuple[Amounts, int]]
) -> Iterator[str]:
    gpu, card = pool.spec.gpu, pool.card
    if not (gpu and card and pool.is_nvidia and not gpu.mig and _gpus(pool, requests) == 1 and pool.nodes):
        return
    cards = gpu.count * pool.nodes
    needed = wanted + sum(_gpus(pool, shape) * number for shape, number in others)
    ways = -(-needed // cards)
    each_gets = shareable(card.memory) // max(ways, 1)
    if ways <= (pool.shares_per_card or 1) or each_gets < (gpu_memory or GI):
        return
    # Default requests shrink with the slice, and stated ones do not.
    (slot,) = pool.slots.values()
    stated = {each: requests.get(each, 0) for each in ("cpu", "memory")}
    stated = {each: amount for each, amount in stated.items() if amount != pool.default_requests(slot, 1)[each]}
    crowded = fit(pool, stated, aim=-(-wanted // pool.nodes))
    condition = "" if gpu_memory else f", if each needs at most {format_bytes(each_gets // GI * GI)} of GPU memory"
    if crowded.total < wanted:
        condition += f", with {_as_lines(crowded)}"
    sliced = (
        f"Share GPUs: time-slicing would hold it, since `timeSlicing: {ways}` gives {cards * ways} slices{condition}. "
        "Slices share a card's compute and faults, and nothing isolates their memory"
    )
    profiles = [name for name, most in card.mig.items() if most >= ways and profile_size(name)[1] >= (gpu_memory or 0)]
    if not card.mig:
        yield f"{sliced}; {gpu.model} has no MIG."
    elif profiles:
        largest = max(profiles, key=profile_size)
        yield f"{sliced}; `mig: {{{largest}: {card.mig[largest]}}}` holds it too, and isolates them."
    else:
        yield f"{sliced}; no MIG profile of {gpu.model} holds as many."
