"""Hands existing objects over to a spec, by their owner label."""

from collections import defaultdict
from collections.abc import Iterator

from blueprint.findings import Finding, rules
from blueprint.kube.kubectl import Kubectl
from blueprint.kube.objects import identity
from blueprint.live.objects import Foreign, immutable_differences, not_ours
from blueprint.plan import names
from blueprint.plan.compiled import Compiled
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
            yield compiled.finding(
                rules.WOULD_RECREATE, each.ours, message, "Change the spec to match it, or delete it first."
            )
        elif key.kind == "InferenceService":
            advice = scheduler_of(compiled.plan).adoption.service_advice(key)
            fix = f"To put that off, write `managed: false` on it. {advice}".strip()
            yield compiled.finding(
                rules.WOULD_RESTART, each.ours, f"{key} gets Blueprint's pod, so its replicas restart", fix
            )
        elif key.kind == "Namespace" and team_of(each.ours):
            message = (
                f"the pods of `{key.name}` will refuse connections from other namespaces, except the "
                "gateway's, Prometheus's and the operators'"
            )
            yield compiled.finding(
                rules.NETWORK_CLOSES, each.ours, message, "List the others under the team's `callers`."
            )


def hand_over(foreign: list[Foreign], owner: str, kubectl: Kubectl) -> None:
    grouped: defaultdict[str, list[str]] = defaultdict(list)
    for each in foreign:
        grouped[identity(each.live).namespace].append(f"{each.resource}/{identity(each.live).name}")
    for namespace, objects in grouped.items():
        kubectl.run(
            "label", *([f"--namespace={namespace}"] if namespace else []), *objects, f"{names.OWNER_LABEL}={owner}"
        )
