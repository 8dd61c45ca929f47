"""Predicts whether the team can get room for all of a workload's pods."""

from collections.abc import Iterator
from itertools import islice, product

from blueprint.findings import rules
from blueprint.kube.quantity import format_amount
from blueprint.plan import Amounts, PoolPlan, add_up, copies_in, pack, times
from blueprint.schedulers import scheduler_of
from blueprint.text.prose import count, listed, said
from blueprint.workloads import PodSet, Prediction, Target, Trait, Workload
from blueprint.workloads.fields import number_at

_MOST_COMBINATIONS = 64


def obtainable(pool: PoolPlan, target: Target) -> Amounts:
    """Returns the most that new work can get: the team's ceiling, less what services and unlent guarantees hold."""
    load = target.plan.loads[pool.name]
    if not (held := load.holdings.get(target.team.name) if target.team else None):
        return pool.total
    return {
        each: max(
            min(held.admissible[each], total - load.withheld[each] + held.withheld[each]) - held.serving_floor[each], 0
        )
        for each, total in pool.total.items()
    }


def most_pods(pods: PodSet, pools: list[PoolPlan], target: Target) -> int:
    requests = target.counted_requests(pods)
    return sum(
        min(
            copies_in(pool.room, requests) * pool.nodes, copies_in(obtainable(pool, target) | {"pods": 10**9}, requests)
        )
        for pool in pools
    )


def size_faults(
    workload: Workload, placed: list[tuple[PodSet, list[PoolPlan]]], target: Target
) -> Iterator[Prediction]:
    total = sum(pods.count for pods, _ in placed)
    if _is_gang(workload, total, target):
        choices = islice(product(*(pools for _, pools in placed)), _MOST_COMBINATIONS)
        obstacles = [
            _obstacle([(pods, pool) for (pods, _), pool in zip(placed, choice, strict=True)], target)
            for choice in choices
        ]
        if placed and all(obstacles):
            message = (
                f"its {total} pods start together, and {obstacles[0]}"
                if total > 1
                else str(obstacles[0]).replace("they need", "it needs")
            )
            fix = "Use fewer or smaller pods, or ask for a higher `max`."
            yield target.pending(rules.TOO_MANY_PODS, ("spec",), message, fix)
        return
    for pods, pools in placed:
        if (most := most_pods(pods, pools, target)) < pods.count:
            waits = (
                workload.has(Trait.SERVICE)
                or not most
                or most < number_at(workload.item, workload.setting_path("minAvailable"), 0)
            )
            message = (
                f"at most {most} of its {count(pods.count, 'pod')} can run at once in "
                f"{listed(f'`{pool.name}`' for pool in pools)}"
            )
            fix = "Use fewer or smaller pods, or ask for a higher `max`."
            yield target.predict(
                rules.TOO_MANY_PODS, "pending" if waits else "runs", ("spec", "replicas"), message, fix
            )


def _is_gang(workload: Workload, pods: int, target: Target) -> bool:
    if workload.kind.job_settings:
        return number_at(workload.item, workload.setting_path("minAvailable"), pods) >= pods
    return bool(target.team) and scheduler_of(target.plan).lint.is_gang(workload)


def _obstacle(choice: list[tuple[PodSet, PoolPlan]], target: Target) -> str | None:
    for pool in {pool.name: pool for _, pool in choice}.values():
        demands = [(target.counted_requests(pods), pods.count) for pods, each in choice if each is pool]
        most = obtainable(pool, target)
        for resource, amount in sorted(add_up(times(*each) for each in demands).items(), reverse=True):
            if amount > most[resource]:
                return (
                    f"they need {said(resource, amount)} of `{pool.name}`, where the team can get "
                    f"{format_amount(resource, most[resource])}"
                )
        if pack(pool.room, pool.nodes, demands).verdict == "cannot fit":
            return f"the {count(pool.nodes, 'node')} of `{pool.name}` cannot hold them"
    return None
