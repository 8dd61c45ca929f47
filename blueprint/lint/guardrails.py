"""What the platform's admission policies add to a pod, and what they refuse. The sandbox tests hold the two in step."""

from collections.abc import Iterator
from dataclasses import replace

from blueprint.findings import rules
from blueprint.findings.rule import Rule
from blueprint.kube.gpus import NVIDIA, Vendor
from blueprint.kube.objects import Object
from blueprint.plan import admission, names
from blueprint.plan.teams import TeamPlan
from blueprint.spec.reader import KeyPath
from blueprint.text.prose import listed, said, suggest
from blueprint.workloads.fields import dotted
from blueprint.workloads.pods import PodSpec, Toleration, is_variable, toleration_lines
from blueprint.workloads.target import Outcome, Prediction, Target
from blueprint.workloads.workload import PodSet, Trait, Workload


def _taint(vendor: Vendor) -> Object:
    return {"key": vendor.taint, "value": "true", "effect": "NoSchedule"}


def _wanted_vendors(pod: PodSpec, target: Target) -> list[Vendor]:
    return [each for each in target.plan.vendors if any(map(each.offers, pod.requests()))]


def completed(workload: Workload, pods: PodSet, target: Target) -> PodSet:
    """With what a GPU pod needs, as injection adds it."""
    pod, wanted = pods.pod, _wanted_vendors(pods.pod, target)
    added = [Toleration(key=each["key"], operator="Exists") for each in pod.untolerated(map(_taint, wanted))]
    changes: Object = {"tolerations": [*pod.tolerations, *added]}
    if NVIDIA in wanted:
        changes["runtime_class_name"] = pod.runtime_class_name or target.plan.cluster.runtime_class or ""
    if (
        wanted
        and target.is_volcano
        and not workload.kind.job_settings
        and pod.scheduler_name in ("", "default-scheduler")
    ):
        changes["scheduler_name"] = "volcano"
    return replace(pods, pod=pod.model_copy(update=changes))


def guardrail_faults(workload: Workload, pods: PodSet, target: Target) -> Iterator[Prediction]:
    if not (team := target.team):
        if _wanted_vendors(pods.pod, target) and target.namespace not in target.plan.gpu_namespaces:
            message = f"GPUs are shared out among teams, and namespace `{target.namespace}` is no team's"
            yield target.guardrail(
                rules.OUTSIDE_TEAMS,
                pods.path,
                message,
                "Use a team's namespace, or add this one to `cluster.guardrails.gpuNamespaces`.",
                "runs",
            )
        return
    if team.spec.retired:
        yield target.predict(
            rules.TEAM_RETIRED,
            "refused",
            ("metadata",),
            f"team `{team.name}` is retired",
            "Use another team's namespace.",
        )
        return
    pods = completed(workload, pods, target) if target.plan.injects else pods
    if pods.pod.node_name:
        fix = f"Remove it, and write `nodeSelector: {{{target.plan.cluster.pool_label}: <pool>}}`."
        yield target.guardrail(
            rules.NODE_NAME, (*pods.path, "nodeName"), "nodeName skips the queue and the taints", fix, "runs"
        )
    yield from _gpu_nodes(workload, pods, target)
    yield from _pools(pods, target, team)
    yield from _priorities(workload, pods, target, team)
    yield from _queues(workload, pods, target, team)


def _lacking(rule: Rule, target: Target, pods: PodSet, lines: str, message: str, if_only_warned: Outcome) -> Prediction:
    fix = f"Add to {pods.place_of(lines.partition(':')[0])}: `{lines}`"
    if pods.is_partial:
        return target.predict(
            rule, "runs", pods.path, f"unless its runtime, which is not among the files, sees to it, {message}", fix
        )
    return target.guardrail(rule, pods.path, message, fix, if_only_warned)


def _gpu_nodes(workload: Workload, pods: PodSet, target: Target) -> Iterator[Prediction]:
    pod, plan, wanted = pods.pod, target.plan, _wanted_vendors(pods.pod, target)
    if not wanted and plan.has_cpu_pool:
        certain = pod.model_copy(
            update={"tolerations": [each for each in pod.tolerations if not is_variable(each.key)]}
        )
        for vendor in (each for each in plan.vendors if not certain.untolerated([_taint(each)])):
            message = f"it requests no GPU, and tolerates the taint {vendor.taint} of GPU nodes"
            fix = f"Remove that toleration, or add `resources: {{limits: {{{vendor.taint}: 1}}}}` to a container."
            yield target.guardrail(rules.CPU_POD_ON_GPU_NODE, (*pods.path, "tolerations"), message, fix, "runs")
    for taint in pod.untolerated(map(_taint, wanted)):
        pools = listed(
            f"`{pool.name}`" for pool in plan.pools.values() if any(each.key == taint["key"] for each in pool.taints)
        )
        message = (
            f"it does not tolerate {taint['key']}=true:NoSchedule, the taint of the "
            f"{'pool' if target.is_volcano else 'pool and flavor'} {pools}"
        )
        yield _lacking(rules.TOLERATION, target, pods, toleration_lines([taint]), message, "pending")
    runtime_class = plan.cluster.runtime_class
    if (
        runtime_class
        and NVIDIA in wanted
        and pod.runtime_class_name != runtime_class
        and not is_variable(pod.runtime_class_name)
    ):
        message = (
            f"without the runtime class `{runtime_class}` a GPU pod schedules, and then fails for want of its driver"
        )
        yield _lacking(rules.RUNTIME_CLASS, target, pods, f"runtimeClassName: {runtime_class}", message, "fails")
    elif pod.runtime_class_name not in ("", "nvidia", runtime_class) and not is_variable(pod.runtime_class_name):
        message = (
            f"the spec knows no runtime class `{pod.runtime_class_name}`, and its pods are "
            "refused unless the cluster has one"
        )
        yield target.predict(
            rules.RUNTIME_CLASS, "runs", (*pods.path, "runtimeClassName"), message, "Check its spelling."
        )
    scheduler = workload.scheduler_of(pod)
    if wanted and target.is_volcano and scheduler != "volcano" and not is_variable(scheduler):
        yield _lacking(rules.SCHEDULER, target, pods, "schedulerName: volcano", "no queue would count its GPUs", "runs")


def _pools(pods: PodSet, target: Target, team: TeamPlan) -> Iterator[Prediction]:
    label, given = target.plan.cluster.pool_label, {held.pool.label_value: held for held in team.holdings.values()}
    named = {
        value
        for choice in pods.pod.node_choices
        for each in choice
        if (each.key, each.operator) == (label, "In")
        for value in each.values
    }
    if wrong := sorted(each for each in named - given.keys() if not is_variable(each)):
        message = f"team `{team.name}` was not given a pool `{wrong[0]}`"
        yield target.guardrail(
            rules.POOL, (*pods.path, "nodeSelector", label), message, suggest(wrong[0], given), "pending"
        )
        return
    selected = pods.pod.node_selector.get(label)
    offered = [
        (held.pool, slot)
        for value, held in given.items()
        if selected in (None, value) or is_variable(selected)
        for slot in held.slots
    ]
    for resource, asked in pods.pod.requests().items():
        if not any(vendor.offers(resource) for vendor in target.plan.vendors):
            continue
        path = pods.path_of_request(resource)
        most = {pool.label_value: slot.per_pod for pool, slot in offered if slot.resource == resource}
        if not most:
            where = f"pool `{selected}`" if selected else f"team `{team.name}`"
            fix = (
                suggest(resource, (slot.resource for _, slot in offered))
                if offered
                else "Choose a GPU pool that the team was given."
            )
            yield target.guardrail(rules.RESOURCE_NAME, path, f"{where} has no {resource}", fix, "pending")
        elif asked > max(most.values()):
            message = (
                f"it never fits: a pod asks for {said(resource, asked)}, and the most that a node "
                f"gives one is {max(most.values())}"
            )
            if all(pool.shares_per_card for pool, slot in offered if slot.resource == resource):
                message += ", since the cards are shared and two slices may be the same card"
            yield target.guardrail(
                rules.POD_TOO_LARGE,
                path,
                message,
                f"Write `{resource}: {max(most.values())}`, and use more pods.",
                "pending",
            )
        elif asked > min(most.values()) and not is_variable(selected):
            message = (
                f"it could be sent to `{min(most, key=lambda each: most[each])}`, which gives a pod "
                f"fewer than {said(resource, asked)}"
            )
            fix = (
                f"Add to {pods.place_of('nodeSelector')}: `nodeSelector: "
                f"{{{label}: {max(most, key=lambda each: most[each])}}}`"
            )
            yield target.guardrail(rules.POD_TOO_LARGE, path, message, fix, "runs")


def _priorities(workload: Workload, pods: PodSet, target: Target, team: TeamPlan) -> Iterator[Prediction]:
    given = admission.grants(team)[admission.PRIORITY_CLASSES].split(", ")
    of_job = workload.job_setting("priorityClassName")
    inherited = of_job or names.priority_class("training")
    used: dict[KeyPath, str] = {(*pods.path, "priorityClassName"): pods.pod.priority_class_name or inherited}
    if of_job:
        used[workload.setting_path("priorityClassName")] = of_job
    for path, metadata in [] if target.is_volcano else [(("metadata",), workload.metadata), (pods.path, pods.metadata)]:
        if name := metadata.labels.get(names.KUEUE_PRIORITY_LABEL):
            used[*path, "labels", names.KUEUE_PRIORITY_LABEL] = name
    for path, name in used.items():
        if name not in given and not is_variable(name):
            exists = name in map(names.priority_class, names.TIERS)
            fix = f"Set {path[-1]} to one of: {listed(given)}."
            yield target.guardrail(
                rules.PRIORITY,
                path,
                f"team `{team.name}` was not given the priority `{name}`",
                fix,
                "runs" if exists else "refused",
            )
    own = pods.pod.priority_class_name
    if workload.kind.job_settings and own not in ("", inherited) and not is_variable(own + inherited):
        message = "Volcano ranks a Job by its own priority, and not by its pods'"
        yield target.guardrail(
            rules.PRIORITY,
            (*pods.path, "priorityClassName"),
            message,
            f"Move it to {dotted(workload.setting_path('priorityClassName'))}.",
            "runs",
        )


def queue_of(workload: Workload, pods: PodSet) -> str:
    """The Volcano queue that it names, if any."""
    if workload.kind.job_settings:
        return queue if (queue := workload.job_setting("queue")) != "default" else ""
    return (workload.metadata.annotations | pods.metadata.annotations).get(names.VOLCANO_QUEUE_ANNOTATION, "")


def _queues(workload: Workload, pods: PodSet, target: Target, team: TeamPlan) -> Iterator[Prediction]:
    grants = admission.grants(team)
    given = grants[admission.QUEUES].split(", ")
    if target.is_volcano:
        named = [queue_of(workload, pods)]
        path: KeyPath = workload.setting_path("queue") if workload.kind.job_settings else pods.path
    else:
        named = [each.labels.get(names.KUEUE_QUEUE_LABEL, "") for each in (workload.metadata, pods.metadata)]
        path = ("metadata", "labels", names.KUEUE_QUEUE_LABEL)
    for queue in {each for each in named if each and each not in given and not is_variable(each)}:
        yield target.guardrail(
            rules.QUEUE,
            path,
            f"`{queue}` is not a queue of team `{team.name}`",
            f"Name none, or one of: {listed(given)}.",
            "pending",
        )
    cpu_queues = grants.get(admission.CPU_QUEUES)
    has_gpus = any(_wanted_vendors(each.pod, target) for each in workload.pod_sets)
    # What a controller creates is exempt, and the policy does not see these kinds themselves.
    if not cpu_queues or has_gpus or not workload.has(Trait.GUARDED) or is_variable(named[0]):
        return
    if workload.scheduler_of(pods.pod) != "volcano" or named[0] not in cpu_queues.split(", "):
        fix = (
            f"Give its pods `schedulerName: volcano` and the annotation {names.VOLCANO_QUEUE_ANNOTATION} (a "
            f"Volcano Job: spec.queue) with one of: {cpu_queues}."
        )
        yield target.guardrail(
            rules.QUEUE,
            path,
            f"team `{team.name}` has a CPU or memory ceiling, so CPU-only work needs a queue",
            fix,
            "runs",
        )
