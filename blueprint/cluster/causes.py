"""Explains why pods find no node."""

from collections import Counter
from typing import NamedTuple

from blueprint.cluster.snapshot import LiveNode, Snapshot
from blueprint.findings import Finding, rules
from blueprint.kube.gpus import is_gpu
from blueprint.kube.objects import Identity, Object, condition_of
from blueprint.kube.quantity import format_amount
from blueprint.plan import Amounts, add_up, copies_in, names
from blueprint.plan.packing import copies_by_resource
from blueprint.text.prose import count, listed, said, suggest
from blueprint.workloads import PodSpec
from blueprint.workloads.pods import node_labels, taint_text, toleration_lines

NO_NODE_HELPS = "More nodes alone would change nothing."
_FOR_A_CORDON = "Find out why it was cordoned. If it is broken, list it under its pool's `outOfService`."


class Waiting(NamedTuple):
    owner: Identity
    needed: Amounts
    """The total request of the workload's waiting pods."""
    cause: Finding
    per_pod: Amounts | None = None


def as_reported(owner: Identity, by: str, condition: Object) -> Finding:
    message = f"{by} says: {condition.get('message') or 'nothing yet'}"
    return rules.WAITING_OTHER.about(owner, message, "See `kubectl describe` for more.")


def unscheduled(snapshot: Snapshot, owner: Identity) -> Waiting | None:
    """Explains, from the nodes alone, why some of an owner's GPU pods have no node."""
    owned = snapshot.gpu_pods[owner]
    if not (pending := [pod for pod in owned if not pod.spec.node_name]):
        return None
    first = pending[0]
    cause = node_cause(snapshot, owner, first.spec, sum(pod.gpus == first.gpus for pod in owned))
    cause = cause or as_reported(owner, first.spec.scheduler_name, condition_of(first.item, "PodScheduled"))
    return Waiting(owner, add_up(pod.requests for pod in pending), cause, first.gpus)


def held_by(nodes: list[LiveNode], resource: str) -> Counter[str]:
    holders: Counter[str] = Counter()
    for pod in (pod for node in nodes for pod in node.pods if resource in pod.requests):
        holders[pod.owner.namespace] += pod.requests[resource]
    return holders


def tally(amounts: Counter[str]) -> str:
    return listed((f"{name} {amount}" for name, amount in amounts.most_common()), 6)


def node_cause(snapshot: Snapshot, owner: Identity, pod: PodSpec, pods: int) -> Finding | None:
    """Explains why the nodes cannot hold `pods` such pods, counting the owner's running ones, or returns None."""
    requests, (resource, asked) = pod.requests(), next(iter(pod.gpus.items()))
    if not (offering := [node for node in snapshot.nodes if resource in node.gpus]):
        offered = sorted({each for node in snapshot.nodes for each in node.gpus})
        return rules.WAITING_RESOURCE.about(
            owner, f"no node offers {resource}", suggest(resource, offered) if offered else "Check the device plugin."
        )
    if not (selected := [node for node in offering if pod.selects(node_labels(node.item))]):
        wanted = " or ".join(listed(map(str, choice)) for choice in pod.node_choices)
        message = f"none of the {count(len(offering), 'node')} with {resource} has {wanted}"
        return rules.WAITING_SELECTOR.about(owner, message, "Correct the selector or the affinity.")
    if not (open_nodes := [node for node in selected if not node.item["spec"].get("unschedulable")]):
        message = f"each of the {count(len(selected), 'node')} that could run it is cordoned"
        return rules.WAITING_CORDON.about(owner, message, _FOR_A_CORDON)
    if not (tolerated := [node for node in open_nodes if not pod.untolerated(node.taints)]):
        taints = min((pod.untolerated(node.taints) for node in open_nodes), key=len)
        free = sum(node.free()[resource] for node in open_nodes)
        sentence = (
            f"it does not tolerate {listed(map(taint_text, taints))}, which keeps it from "
            f"{count(len(open_nodes), 'node')} with {said(resource, free)} free"
        )
        return rules.WAITING_TAINT.about(owner, sentence, _for_taints(taints))
    if not any(copies_in(node.allocatable, requests) for node in tolerated):
        largest = max(tolerated, key=lambda node: (node.allocatable[resource], node.allocatable.get("memory", 0)))
        short = _scarcest(largest.allocatable, requests)
        sentence = (
            f"it never fits: a pod needs {_amount(short, requests.get(short, 1))}, and the largest "
            f"node has {format_amount(short, largest.allocatable.get(short, 0))}"
        )
        return rules.WAITING_TOO_LARGE.about(owner, sentence, "Ask for less, and use more pods.")
    gpus = pod.gpus
    rooms = [node.free(but_for=lambda each: (each.owner, each.gpus) == (owner, gpus)) for node in tolerated]
    fitting, by_gpus = sum(copies_in(room, requests) for room in rooms), sum(room[resource] // asked for room in rooms)
    if fitting >= pods:
        return None
    free, needed = sum(room[resource] for room in rooms), asked * pods
    figures = f"{free} free, {needed} needed, {fitting} of {count(pods, 'pod')} {'fits' if fitting == 1 else 'fit'}"
    if fitting < by_gpus:
        room = next(room for room in rooms if copies_in(room, requests) < room[resource] // asked)
        short = _scarcest(room, requests)
        squatters = sum(not each.gpus and not each.is_daemon for node in tolerated for each in node.pods)
        sentence = f"the free GPUs lack the {_amount(short, requests.get(short, 1))} that each pod needs: {figures}"
        return rules.WAITING_STRANDED.about(
            owner,
            sentence,
            f"Move the {count(squatters, 'CPU-only pod')} off those nodes." if squatters else "Ask for less of it.",
        )
    if free >= needed:
        spread = listed(str(room[resource]) for room in rooms)
        sentence = f"the free GPUs are scattered ({spread} by node, and a pod needs {asked}): {figures}"
        return rules.WAITING_FRAGMENTATION.about(owner, sentence, "Use smaller pods, or move the small ones together.")
    open_names = {node.name for node in tolerated}
    if closed := [node for node in selected if node.name not in open_names and copies_in(node.free(), requests)]:
        node, taints = closed[0], pod.untolerated(closed[0].taints)
        is_cordoned = node.item["spec"].get("unschedulable")
        obstacle = "is cordoned" if is_cordoned else f"has the taint {listed(map(taint_text, taints))}"
        sentence = (
            f"{node.name} has {said(resource, node.free()[resource])} free, and "
            f"{obstacle}; on the other nodes {figures}"
        )
        if holders := held_by(tolerated, resource):
            sentence += f"; their GPUs are held by {tally(holders)}"
        return (
            rules.WAITING_CORDON.about(owner, sentence, _FOR_A_CORDON)
            if is_cordoned
            else rules.WAITING_TAINT.about(owner, sentence, _for_taints(taints))
        )
    total = sum(node.allocatable[resource] for node in tolerated)
    sentence = (
        f"it needs {said(resource, needed)} and can get {free} of the nodes' {total}, so {fitting} of "
        f"{count(pods, 'pod')} fit; they are held by {tally(held_by(tolerated, resource))}"
    )
    return rules.WAITING_FULL.about(owner, sentence, "Run fewer pods, share the cards, or add nodes.")


def _for_taints(taints: list[Object]) -> str:
    is_fault = taints[0]["key"].startswith(("node.kubernetes.io/", names.OUT_OF_SERVICE_TAINT))
    return "Fix the node." if is_fault else f"Add to the pod's spec: `{toleration_lines(taints)}`"


def _scarcest(room: Amounts, requests: Amounts) -> str:
    copies = copies_by_resource(room, requests)
    return min(copies, key=lambda each: copies[each])


def _amount(resource: str, amount: int) -> str:
    is_known = resource in ("cpu", "memory", "pods") or is_gpu(resource)
    return said(resource, amount) if is_known else f"{format_amount(resource, amount)} of {resource}"
