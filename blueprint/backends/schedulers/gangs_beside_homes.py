"""Predicts what homes do to a gang, whichever scheduler divides the pool."""

from collections.abc import Iterator
from dataclasses import replace

from blueprint.base.findings import rules
from blueprint.model.capacity.homes import gang_rule, idle_beside, idle_cost, ownership
from blueprint.model.plan import PoolPlan, TeamPlan
from blueprint.model.workloads import Prediction, Target


def too_large(gpus: int, most: int, pool: PoolPlan, target: Target, fix: str) -> Prediction:
    (resource,) = pool.gpu_resources
    message = (
        f"it needs {gpus} GPUs of `{pool.name}`, where {ownership(pool)}. There {gang_rule(target.plan)}, so it can "
        f"get {most} of the {pool.total[resource]}"
    )
    return target.pending(rules.TOO_MANY_PODS, ("spec",), message, fix)


def longer_wait(gpus: int, pool: PoolPlan, target: Target, team: TeamPlan) -> Iterator[Prediction]:
    """Tells a gang of several nodes that has to borrow what the homes cost it."""
    (resource,) = pool.gpu_resources
    rooms = target.plan.loads[pool.name].rooms(team)
    idle = idle_beside(gpus, rooms)
    if gpus > max(team.quotas[pool.name].guaranteed[resource], pool.gpus_per_node) and idle >= gpus:
        message = (
            f"it has to borrow in `{pool.name}`, where {gang_rule(target.plan)}. One can have at most {max(rooms)} of "
            f"the {pool.total[resource]} GPUs, and {idle_cost(pool, gpus, idle)}"
        )
        note = target.predict(rules.TOO_MANY_PODS, "runs", ("spec",), message, "A smaller gang starts sooner.")
        yield replace(note, severity="info")
