"""Says who holds the GPUs, and whether one more node would end the waiting."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from blueprint.cluster.causes import Waiting, held_by, tally
from blueprint.cluster.snapshot import Snapshot
from blueprint.findings import Finding, rules
from blueprint.plan import PODS
from blueprint.plan.packing import nodes_for
from blueprint.schedulers import SCHEDULERS
from blueprint.text.prose import count, said

_ORDINALS = {1: "A second", 2: "A third", 3: "A fourth", 4: "A fifth"}


def holders(snapshot: Snapshot) -> dict[str, dict[str, Any]]:
    return {
        resource: {
            "total": sum(node.gpus.get(resource, 0) for node in snapshot.nodes),
            "held": dict(held_by(snapshot.nodes, resource).most_common()),
        }
        for resource in sorted({each for node in snapshot.nodes for each in node.gpus})
    }


def is_limited(snapshot: Snapshot, namespace: str, resource: str) -> bool:
    """Says whether a quota or a queue bounds how much of a resource a namespace can take."""
    quotas = (each["spec"].get("hard") or {} for each in snapshot.in_namespace(namespace, "ResourceQuota"))
    by_queue = any(each.doctor.limits(snapshot, namespace, resource) for each in SCHEDULERS.values())
    return by_queue or any(f"requests.{resource}" in hard for hard in quotas)


def exhaustion(snapshot: Snapshot, waiting: list[Waiting]) -> Iterator[Finding]:
    for resource, figures in holders(snapshot).items():
        wanted: Counter[str] = Counter()
        pods = []
        for each in (each for each in waiting if each.cause.rule == rules.WAITING_FULL.id and resource in each.needed):
            wanted[each.owner.namespace] += each.needed[resource]
            gpus = (each.per_pod or {}).get(resource, 1)
            pods.append(({resource: gpus}, -(-each.needed[resource] // gpus)))
        if not wanted:
            continue
        sizes = [node.gpus[resource] for node in snapshot.nodes if resource in node.gpus]
        size, total, held = max(sizes), figures["total"], Counter(figures["held"])
        # What is free now is in pieces that the waiting pods cannot use.
        more, reasons = nodes_for({resource: size, PODS: size}, pods), []
        if more > 1:
            reasons.append(f"it brings {size} of the {wanted.total()} that are short")
        greedy = [name for name in wanted if 2 * held[name] > total and not is_limited(snapshot, name, resource)]
        for name in greedy:
            reasons.append(
                f"`{name}` has no quota, so its waiting pods can take {min(wanted[name], size)} of them and "
                f"hold {held[name] + min(wanted[name], size)} of {total + size}"
            )
        node = f"{_ORDINALS.get(len(sizes), 'One more')} GPU node"
        outlook = f"{node} alone would not cure it: {', and '.join(reasons)}" if reasons else f"{node} would hold them"
        quotas = (
            "Give each team a guarantee and a ceiling (`blueprint import` drafts them). Then, cheapest first"
            if greedy
            else "Cheapest first"
        )
        yield rules.GPUS_EXHAUSTED.about(
            "cluster",
            f"{held.total()} of {said(resource, total)} are held, and {wanted.total()} more are "
            f"wanted ({tally(wanted)}). {outlook}",
            f"{quotas}: right-size, share the cards (`blueprint fit --replicas` says how), or add "
            f"{count(more, 'node')}.",
        )
