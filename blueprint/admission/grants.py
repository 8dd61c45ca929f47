"""Writes what a team was given as the namespace annotations that the guardrails read.

The policies themselves then name no team, and onboarding one leaves them alone.
"""

from blueprint.plan import TeamPlan

POOLS = "blueprint/pools"
QUEUES = "blueprint/queues"
PRIORITY_CLASSES = "blueprint/priority-classes"
GPUS_PER_POD = "blueprint/gpus-per-pod"


def grant_annotations(team: TeamPlan, of_scheduler: dict[str, list[str]]) -> dict[str, str]:
    """Joins each list with ", ". Every item is a validated name, which holds no comma."""
    lists = {
        POOLS: [holding.pool.label_value for holding in team.holdings.values()],
        QUEUES: [],
        PRIORITY_CLASSES: team.priority_classes,
        GPUS_PER_POD: [
            f"{slot.per_pod} {slot.resource} in {holding.pool.label_value}"
            for holding in team.gpu_holdings
            for slot in holding.slots
        ],
    }
    return {key: ", ".join(items) for key, items in (lists | of_scheduler).items()}
