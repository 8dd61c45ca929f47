from collections.abc import Iterator

from blueprint.admission.cel import HAS_JOB_SETTINGS, JOB_SETTINGS, names_scheduler, text
from blueprint.admission.grants import PRIORITY_CLASSES, QUEUES
from blueprint.admission.policies import absent_or_granted, among, granted, policy_for_teams, validation
from blueprint.kube.objects import Object
from blueprint.plan import TeamPlan, names
from blueprint.schedulers.volcano import CPU_QUEUES, QUEUE_ANNOTATION, queue_name


def grants(team: TeamPlan) -> dict[str, list[str]]:
    lists = {QUEUES: [queue_name(team.name, pool) for pool in team.holdings]}
    if any(share.max for share in [*team.spec.cpu.values(), *team.spec.memory.values()]):
        # Volcano counts only the pods in a queue, so a ceiling needs CPU-only work to name one.
        lists[CPU_QUEUES] = [queue_name(team.name, holding.pool.name) for holding in team.cpu_holdings]
    if team.default_holding:
        lists[QUEUE_ANNOTATION] = [queue_name(team.name, team.default_holding.pool.name)]
    return lists


def validations() -> Iterator[Object]:
    # Volcano fills in `default`, and then gives the job's pod group the namespace's queue.
    queue = f"{JOB_SETTINGS}.?queue.orValue('default')"
    yield validation(
        absent_or_granted("annotations", QUEUE_ANNOTATION, QUEUES)
        + f" && (!({HAS_JOB_SETTINGS}) || {queue} == 'default' || {among(queue, QUEUES)})",
        "That is not this team's queue. Name none, or one of:",
        QUEUES,
    )
    priority = f"{JOB_SETTINGS}.?priorityClassName.orValue({text(names.priority_class('training'))})"
    yield validation(
        f"!({HAS_JOB_SETTINGS}) || variables.pods.all(t, t.spec.?priorityClassName.orValue({priority}) == {priority})",
        "Volcano ranks a Job by its own spec.priorityClassName, and not by its pods'. Move it there",
    )
    # A gang's launcher shares its workers' queue, and what a controller creates was judged as its owner.
    exempt = f"{granted(CPU_QUEUES)} == '' || size(variables.gpuPods) > 0 || has(object.metadata.ownerReferences)"
    annotated = f"t.?metadata.?annotations[?{text(QUEUE_ANNOTATION)}].orValue('')"
    named = among(f"({HAS_JOB_SETTINGS} ? {queue} : {annotated})", CPU_QUEUES)
    yield validation(
        f"{exempt} || variables.pods.all(t, {names_scheduler('t', 'volcano')} && {named})",
        "This team has a CPU or memory ceiling, so CPU-only work goes through a queue "
        "too. Give the pods schedulerName: "
        f"volcano, and the annotation {QUEUE_ANNOTATION} (a Volcano Job: spec.queue) with one of:",
        CPU_QUEUES,
    )


def pod_group_policy() -> Iterator[Object]:
    rule = {
        "apiGroups": ["scheduling.volcano.sh"],
        "apiVersions": ["*"],
        "operations": ["CREATE", "UPDATE"],
        "resources": ["podgroups"],
    }
    fields = "[{0}.spec.?queue.orValue(''), {0}.spec.?priorityClassName.orValue('')]"
    changed = f"request.operation == 'CREATE' || {fields.format('object')} != {fields.format('oldObject')}"
    priority = "object.spec.?priorityClassName.orValue('')"
    checks = [
        validation(
            among("object.spec.?queue.orValue('')", QUEUES),
            "That is not this team's queue. Set spec.queue to one of:",
            QUEUES,
        ),
        validation(
            f"{priority} == '' || {among(priority, PRIORITY_CLASSES)}",
            "This team was not given that priority. Set priorityClassName to one of:",
            PRIORITY_CLASSES,
        ),
    ]
    yield from policy_for_teams(
        "blueprint-pod-groups", [rule], [{"name": "new-or-changed", "expression": changed}], {}, checks
    )
