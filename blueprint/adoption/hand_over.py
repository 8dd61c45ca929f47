"""Hands existing objects over to a spec, by their owner label."""

from collections import defaultdict
from collections.abc import Iterator

from blueprint.findings import Finding, rules
from blueprint.kube.kubectl import Kubectl
from blueprint.kube.objects import identity
from blueprint.live.objects import Foreign, immutable_differences, not_ours
from blueprint.plan import Compiled, names
from blueprint.plan.manifest import team_of
from blueprint.schedulers import scheduler_of
from blueprint.text.prose import listed


def obstacles(compiled: Compiled, foreign: list[Foreign]) -> Iterator[Finding]:
    for each in foreign:
        key = identity(each.live)
        if each.owner:
            yield not_ours(compiled, each)
        elif fields := immutable_differences(each.ours, each.live):
            message = f"{key} has another {listed(fields)}, which cannot change, so it would have to be recreated"
            fix = "Change the spec to match it, or delete it first."
            yield compiled.finding(rules.WOULD_RECREATE, each.ours, message, fix)
        elif key.kind == "InferenceService":
            advice = scheduler_of(compiled.plan).adoption.service_advice(key)
            fix = f"To put that off, write `managed: false` on it. {advice}".strip()
            message = f"{key} gets Blueprint's pod, so its replicas restart"
            yield compiled.finding(rules.WOULD_RESTART, each.ours, message, fix)
        elif key.kind == "Namespace" and team_of(each.ours):
            message = (
                f"the pods of `{key.name}` will refuse connections from other namespaces, except the "
                "gateway's, Prometheus's and the operators'"
            )
            fix = "List the others under the team's `callers`."
            yield compiled.finding(rules.NETWORK_CLOSES, each.ours, message, fix)


def hand_over(foreign: list[Foreign], owner: str, kubectl: Kubectl) -> None:
    grouped: defaultdict[str, list[str]] = defaultdict(list)
    for each in foreign:
        grouped[identity(each.live).namespace].append(f"{each.resource}/{identity(each.live).name}")
    for namespace, objects in grouped.items():
        kubectl.run(
            "label", *([f"--namespace={namespace}"] if namespace else []), *objects, f"{names.OWNER_LABEL}={owner}"
        )
