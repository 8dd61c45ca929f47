"""ValidatingAdmissionPolicies that refuse a workload when it is submitted, and say what to write instead."""

from collections.abc import Iterator

from blueprint.admission import cel
from blueprint.admission.cel import HAS_JOB_SETTINGS, IS_POD, JOB_SETTINGS, text
from blueprint.kube.gpus import NVIDIA, Vendor
from blueprint.kube.objects import Object
from blueprint.plan import admission, names
from blueprint.plan.cluster import Plan
from blueprint.plan.manifest import manifest

_API = "admissionregistration.k8s.io/v1"
_TEAMS = "blueprint-workloads"
_POD_GROUPS = "blueprint-pod-groups"
_OUTSIDERS = "blueprint-gpus-are-for-teams"
_RETIRED = "blueprint-retired-teams"
_ACTIONS = {"enforce": ["Deny"], "warn": ["Warn", "Audit"]}

# Work that predates a guardrail can still be scaled, finished and deleted.
_NEW_OR_CHANGED = {
    "name": "new-or-changed",
    "expression": f"request.operation == 'CREATE' || ({IS_POD}"
    " ? object.spec.?tolerations.orValue([]) != oldObject.spec.?tolerations.orValue([])"
    f" : {cel.templates()} != {cel.templates('oldObject')})",
}


def objects(plan: Plan) -> Iterator[Object]:
    checks = [
        *_placement(plan),
        *_grants(plan),
        *(_volcano() if plan.cluster.scheduler == "volcano" else _kueue()),
    ]
    wants_gpus = cel.wants_gpus("t", *plan.vendors)
    variables = {
        "pods": cel.templates(),
        "gpuPods": f"variables.pods.filter(t, {wants_gpus})",
        "cpuPods": f"variables.pods.filter(t, !({wants_gpus}))",
        "labelled": "[dyn(object)] + variables.pods",
    }
    yield from _for_teams(_TEAMS, cel.resource_rules("CREATE", "UPDATE"), [_NEW_OR_CHANGED], variables, checks)
    if plan.cluster.scheduler == "volcano":
        yield from _pod_groups()
    yield from _outsiders(plan)
    if any(team.spec.retired for team in plan.teams.values()):
        yield from _retired()


def _granted(annotation: str) -> str:
    return f"namespaceObject.metadata.?annotations[?{text(annotation)}].orValue('')"


def _among(value: str, annotation: str) -> str:
    return f"{value} in {_granted(annotation)}.split(', ')"


def _check(expression: str, message: str, choices: str | None = None) -> Object:
    """With `choices`, the message ends in the team's own list from that annotation."""
    if not choices:
        return {"expression": expression, "message": message, "reason": "Forbidden"}
    listed = f"({_granted(choices)} == '' ? 'none' : {_granted(choices)})"
    return {
        "expression": expression,
        "messageExpression": f"{text(message + ' ')} + {listed}",
        "reason": "Forbidden",
    }


def _placement(plan: Plan) -> Iterator[Object]:
    yield _check(
        f"({IS_POD} && request.operation == 'UPDATE') || variables.pods.all(t, t.spec.?nodeName.orValue('') == '')",
        "nodeName skips the queue and the taints. Remove it, and choose a pool with "
        f"nodeSelector: {{{plan.cluster.pool_label}: <pool>}}",
    )
    for vendor in plan.vendors:
        yield from _gpu_nodes(plan, vendor)


def _gpu_nodes(plan: Plan, vendor: Vendor) -> Iterator[Object]:
    if plan.has_cpu_pool:
        yield _check(
            f"variables.cpuPods.all(t, !{cel.tolerates('t', vendor)})",
            f"GPU nodes are for GPU pods. Remove the toleration that matches {vendor.taint} "
            f"(one without a key matches it too), or request a GPU with resources.limits: {{{vendor.taint}: 1}}",
        )
    needs = [cel.tolerates("t", vendor)]
    lines = [f"tolerations: [{{key: {vendor.taint}, operator: Exists, effect: NoSchedule}}]"]
    if (runtime_class := plan.cluster.runtime_class) and vendor is NVIDIA:
        needs.append(f"t.spec.?runtimeClassName.orValue('') == {text(runtime_class)}")
        lines.append(f"runtimeClassName: {runtime_class}")
    if plan.cluster.scheduler == "volcano":
        needs.append(_names_volcano("t"))
        lines.append("schedulerName: volcano")
    # One check, because the API server shows only the first refusal.
    yield _check(
        f"variables.gpuPods.filter(t, {cel.wants_gpus('t', vendor)}).all(t, {' && '.join(needs)})",
        f"A GPU pod needs all of this in the pod's spec, beside containers: {'; '.join(lines)}",
    )


def _grants(plan: Plan) -> Iterator[Object]:
    label = text(plan.cluster.pool_label)
    selected = f"t.spec.?nodeSelector[?{label}]"
    terms = "t.spec.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.?nodeSelectorTerms"
    yield _check(
        f"variables.pods.all(t, (!{selected}.hasValue() || {_among(f'{selected}.value()', admission.POOLS)})"
        f" && {terms}.orValue([]).all(term, term.?matchExpressions.orValue([]).all(e,"
        f" e.key != {label} || e.operator != 'In' || e.values.all(v, {_among('v', admission.POOLS)}))))",
        f"This team was not given that pool. Set {plan.cluster.pool_label} to one of:",
        admission.POOLS,
    )

    def asked(containers: str) -> str:
        return f"{containers}.map(c, quantity(string(c.?resources.?limits[?r].orValue(dyn('0')))).asApproximateFloat())"

    # Entries read "4 nvidia.com/gpu in l40s". Init containers run one at a time, unless they are sidecars.
    init = "t.spec.?initContainers.orValue([])"
    together = f"(t.spec.containers + {init}.filter(c, has(c.restartPolicy)))"
    entries = f"{_granted(admission.GPUS_PER_POD)}.split(', ').map(entry, entry.split(' '))"
    possible = f"{entries}.filter(e, size(e) == 4 && e[1] == r && {selected}.orValue(e[3]) == e[3])"
    fits = f"([0.0] + {asked(together)}).sum() <= double(e[0]) && {asked(init)}.all(n, n <= double(e[0]))"
    # In every pool that it could be given, because a queue chooses by quota and not by the size of a node.
    yield _check(
        f"variables.gpuPods.all(t, {cel.gpu_resources('t', *plan.vendors)}.all(r,"
        f" size({possible}) > 0 && {possible}.all(e, {fits})))",
        "This pod could be sent to nodes that cannot give it these GPUs. Ask for fewer, or choose a pool with "
        f"nodeSelector: {{{plan.cluster.pool_label}: <pool>}}. The most for one pod is:",
        admission.GPUS_PER_POD,
    )

    # A Volcano Job's class reaches its pods, and a pod with none is in the training tier.
    training = text(names.priority_class("training"))
    inherited = f"({HAS_JOB_SETTINGS} ? {JOB_SETTINGS}.?priorityClassName.orValue({training}) : {training})"
    allowed = _among(f"t.spec.?priorityClassName.orValue({inherited})", admission.PRIORITY_CLASSES)
    yield _check(
        f"variables.pods.all(t, {allowed}) && (!({HAS_JOB_SETTINGS}) || !has({JOB_SETTINGS}.priorityClassName)"
        f" || {_among(f'{JOB_SETTINGS}.priorityClassName', admission.PRIORITY_CLASSES)})",
        "This team was not given that priority. Set priorityClassName to one of:",
        admission.PRIORITY_CLASSES,
    )


def _absent_or_granted(field: str, key: str, annotation: str) -> str:
    value = f"o.?metadata.?{field}[?{text(key)}]"
    return f"variables.labelled.all(o, !{value}.hasValue() || {_among(f'{value}.value()', annotation)})"


def _kueue() -> Iterator[Object]:
    yield _check(
        _absent_or_granted("labels", names.KUEUE_QUEUE_LABEL, admission.QUEUES),
        f"That is not this team's queue. Remove the label {names.KUEUE_QUEUE_LABEL}, or set it to:",
        admission.QUEUES,
    )
    yield _check(
        _absent_or_granted("labels", names.KUEUE_PRIORITY_LABEL, admission.PRIORITY_CLASSES),
        f"This team was not given that priority. Set the label {names.KUEUE_PRIORITY_LABEL} to one of:",
        admission.PRIORITY_CLASSES,
    )


def _names_volcano(template: str) -> str:
    """A Volcano Job hands its own scheduler to its pods."""
    inherited = f"{HAS_JOB_SETTINGS} ? {JOB_SETTINGS}.?schedulerName.orValue('volcano') : ''"
    return f"{template}.spec.?schedulerName.orValue({inherited}) == 'volcano'"


def _own_queue(queue: str) -> str:
    return _among(queue, admission.QUEUES)


def _volcano() -> Iterator[Object]:
    # Volcano fills in `default`, and then gives the job's pod group the namespace's queue.
    queue = f"{JOB_SETTINGS}.?queue.orValue('default')"
    yield _check(
        _absent_or_granted("annotations", names.VOLCANO_QUEUE_ANNOTATION, admission.QUEUES)
        + f" && (!({HAS_JOB_SETTINGS}) || {queue} == 'default' || {_own_queue(queue)})",
        "That is not this team's queue. Name none, or one of:",
        admission.QUEUES,
    )
    priority = f"{JOB_SETTINGS}.?priorityClassName.orValue({text(names.priority_class('training'))})"
    yield _check(
        f"!({HAS_JOB_SETTINGS}) || variables.pods.all(t, t.spec.?priorityClassName.orValue({priority}) == {priority})",
        "Volcano ranks a Job by its own spec.priorityClassName, and not by its pods'. Move it there",
    )
    # A gang's launcher shares its workers' queue, and what a controller creates was judged as its owner.
    exempt = (
        f"{_granted(admission.CPU_QUEUES)} == '' || size(variables.gpuPods) > 0 || has(object.metadata.ownerReferences)"
    )
    annotated = f"t.?metadata.?annotations[?{text(names.VOLCANO_QUEUE_ANNOTATION)}].orValue('')"
    named = _among(f"({HAS_JOB_SETTINGS} ? {queue} : {annotated})", admission.CPU_QUEUES)
    yield _check(
        f"{exempt} || variables.pods.all(t, {_names_volcano('t')} && {named})",
        "This team has a CPU or memory ceiling, so CPU-only work goes through a queue "
        "too. Give the pods schedulerName: "
        f"volcano, and the annotation {names.VOLCANO_QUEUE_ANNOTATION} (a Volcano Job: spec.queue) with one of:",
        admission.CPU_QUEUES,
    )


def _pod_groups() -> Iterator[Object]:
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
        _check(
            _own_queue("object.spec.?queue.orValue('')"),
            "That is not this team's queue. Set spec.queue to one of:",
            admission.QUEUES,
        ),
        _check(
            f"{priority} == '' || {_among(priority, admission.PRIORITY_CLASSES)}",
            "This team was not given that priority. Set priorityClassName to one of:",
            admission.PRIORITY_CLASSES,
        ),
    ]
    yield from _for_teams(_POD_GROUPS, [rule], [{"name": "new-or-changed", "expression": changed}], {}, checks)


def _for_teams(
    name: str, rules: list[Object], conditions: list[Object], variables: dict[str, str], checks: list[Object]
) -> Iterator[Object]:
    yield _policy(name, "Fail", rules, conditions, variables, checks)
    for mode in _ACTIONS:
        yield _binding(f"{name}-{mode}", name, mode, {"matchLabels": {names.GUARDRAILS_LABEL: mode}})


def _outsiders(plan: Plan) -> Iterator[Object]:
    check = _check(
        f"{cel.templates()}.all(t, !({cel.wants_gpus('t', *plan.vendors)}))",
        "GPUs are shared out among teams, and this namespace is no team's. Run this in a team's namespace, "
        "or have the namespace added to cluster.guardrails.gpuNamespaces in the Blueprint spec",
    )
    # This one sees system pods, which a fault in it must never stop.
    yield _policy(_OUTSIDERS, "Ignore", cel.resource_rules("CREATE", "UPDATE"), [_NEW_OR_CHANGED], {}, [check])
    outside = [
        {"key": names.TEAM_LABEL, "operator": "DoesNotExist"},
        {"key": names.NAMESPACE_LABEL, "operator": "NotIn", "values": plan.gpu_namespaces},
    ]
    yield _binding(_OUTSIDERS, _OUTSIDERS, plan.cluster.guardrails.mode, {"matchExpressions": outside})


def _retired() -> Iterator[Object]:
    # A running job's controller still makes its pods and parts. What a CronJob makes is new work.
    check = _check(
        "object.metadata.?ownerReferences.orValue([]).exists(owner, owner.kind != 'CronJob')",
        "This team is retired, and starts no new work. Run this in another team's namespace",
    )
    new = {"name": "new", "expression": "request.operation == 'CREATE'"}
    yield _policy(_RETIRED, "Fail", cel.resource_rules("CREATE"), [new], {}, [check])
    yield _binding(_RETIRED, _RETIRED, "enforce", {"matchLabels": {names.GUARDRAILS_LABEL: names.RETIRED}})


def _policy(
    name: str,
    on_failure: str,
    rules: list[Object],
    conditions: list[Object],
    variables: dict[str, str],
    checks: list[Object],
) -> Object:
    spec = {
        "failurePolicy": on_failure,
        "matchConstraints": {"resourceRules": rules},
        "matchConditions": conditions,
        "validations": checks,
    }
    if variables:
        spec["variables"] = [{"name": name, "expression": expression} for name, expression in variables.items()]
    return manifest(_API, "ValidatingAdmissionPolicy", name, spec=spec)


def _binding(name: str, policy: str, mode: str, namespaces: Object) -> Object:
    spec = {
        "policyName": policy,
        "validationActions": _ACTIONS[mode],
        "matchResources": {"namespaceSelector": namespaces},
    }
    return manifest(_API, "ValidatingAdmissionPolicyBinding", name, spec=spec)
