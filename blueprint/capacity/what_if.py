"""What a service's autoscaler does at a reading, by the HorizontalPodAutoscaler's own arithmetic."""

import math
from typing import NamedTuple

from blueprint.plan.cluster import Plan
from blueprint.plan.services import ServicePlan
from blueprint.plan.teams import TeamPlan

_TOLERANCE = 0.1


class Outcome(NamedTuple):
    by_signal: dict[str, int]
    desired: int
    """Within the service's bounds."""
    running: int
    limit: str | None
    """Why fewer run than the autoscaler asks for."""


def replicas_for(signal: str, reading: float, target: float, current: int) -> int:
    """In thousandths and in floating point, as the controller has them, so that it rounds the same way."""
    usage, goal = (int(reading), target) if signal == "cpu" else (round(reading * 1000), round(target * 1000))
    is_total = signal == "custom"
    ratio = usage / (goal * current if is_total else goal) if current else math.inf
    if 1.0 - _TOLERANCE <= ratio <= 1.0 + _TOLERANCE:
        return current
    return math.ceil(usage / goal if is_total else ratio * current)


def what_if(plan: Plan, team: TeamPlan, service: ServicePlan, readings: dict[str, float], current: int) -> Outcome:
    targets, placement = service.spec.scale_on.targets(), service.main.placement
    by_signal = {signal: replicas_for(signal, value, targets[signal], current) for signal, value in readings.items()}
    desired = min(max(*by_signal.values(), placement.fewest), placement.most)
    reach = plan.loads[placement.pool.name].reach(team, placement)
    running = max(min(desired, reach.replicas), 0)
    return Outcome(by_signal, desired, running, reach.cause if running < desired else None)
