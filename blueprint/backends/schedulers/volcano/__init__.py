"""Volcano both queues pods and places them."""

QUEUE_ANNOTATION = "scheduling.volcano.sh/queue-name"
GROUP_ANNOTATION = "scheduling.k8s.io/group-name"
PREEMPTABLE = "volcano.sh/preemptable"
"""Volcano takes nothing back from a pod or group that has this label or annotation, unless its value is `true`."""
RAY_QUEUE_LABEL = "volcano.sh/queue-name"
CPU_QUEUES = "blueprint/cpu-queues"
"""The namespace annotation that lists the queues for CPU-only work, if the team has a CPU or memory ceiling."""
BORROWING_SUFFIX = ".borrow"


def queue_name(team: str, pool: str) -> str:
    return f"{team}-{pool}"


def borrowing_queue_name(team: str, pool: str) -> str:
    return queue_name(team, pool) + BORROWING_SUFFIX
