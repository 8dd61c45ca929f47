"""What a team was given, as the namespace annotations that the guardrails read.

The policies themselves then name no team, and onboarding one leaves them alone.
"""

from blueprint.plan import names
from blueprint.plan.teams import TeamPlan

POOLS = "blueprint/pools"
QUEUES = "blueprint/queues"
PRIORITY_CLASSES = "blueprint/priority-classes"
GPUS_PER_POD = "blueprint/gpus-per-pod"
CPU_QUEUES = "blueprint/cpu-queues"


def grants(team: TeamPlan) -> dict[str, str]:
    """Each value is a list joined by ", ". Every item is a validated name, which holds no comma."""
    volcano = team.cluster.scheduler == "volcano"
    lists = {
        POOLS: [holding.pool.label_value for holding in team.holdings.values()],
        QUEUES: [names.volcano_queue(team.name, pool) for pool in team.holdings] if volcano else [names.LOCAL_QUEUE],
        PRIORITY_CLASSES: [*map(names.priority_class, team.tiers), *team.cluster.guardrails.priority_classes],
        GPUS_PER_POD: [
            f"{slot.per_pod} {slot.resource} in {holding.pool.label_value}"
            for holding in team.gpu_holdings
            for slot in holding.slots
        ],
    }
    if volcano and any(share.max for share in [*team.spec.cpu.values(), *team.spec.memory.values()]):
        # Volcano counts only the pods in a queue, so a ceiling needs CPU-only work to name one.
        lists[CPU_QUEUES] = [names.volcano_queue(team.name, holding.pool.name) for holding in team.cpu_holdings]
    return {key: ", ".join(items) for key, items in lists.items()}
