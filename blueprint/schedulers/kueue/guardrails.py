from collections.abc import Iterator

from blueprint.admission.grants import PRIORITY_CLASSES, QUEUES
from blueprint.admission.policies import absent_or_granted, validation
from blueprint.kube.objects import Object
from blueprint.plan import TeamPlan
from blueprint.schedulers.kueue import LOCAL_QUEUE, PRIORITY_LABEL, QUEUE_LABEL


def grants(team: TeamPlan) -> dict[str, list[str]]:
    return {QUEUES: [LOCAL_QUEUE]}


def validations() -> Iterator[Object]:
    yield validation(
        absent_or_granted("labels", QUEUE_LABEL, QUEUES),
        f"That is not this team's queue. Remove the label {QUEUE_LABEL}, or set it to:",
        QUEUES,
    )
    yield validation(
        absent_or_granted("labels", PRIORITY_LABEL, PRIORITY_CLASSES),
        f"This team was not given that priority. Set the label {PRIORITY_LABEL} to one of:",
        PRIORITY_CLASSES,
    )
