"""Works out who gains and loses which rights. It reads the objects, so that it also sees those from `extras`."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from blueprint.admission.grants import MAX_SECONDS, PRIORITY_CLASSES
from blueprint.kube.objects import Object, field_at, identity, labels_of
from blueprint.plan import Compiled, Plan, names
from blueprint.plan.manifest import team_of
from blueprint.spec.endpoint_access import Access
from blueprint.spec.teams import Team
from blueprint.text.prose import listed

_ROLES = {names.MEMBER_ROLE: "run pods and read Secrets", names.VIEWER_ROLE: "read workloads and logs"}


class Right(NamedTuple):
    who: str
    what: str
    usual_in: str = ""
    """This namespace has the right unless the spec says otherwise, so it is no news when it comes or goes."""


class AccessChange(NamedTuple):
    is_gain: bool
    who: str
    what: str

    def __str__(self) -> str:
        return f"{self.who} may {'now' if self.is_gain else 'no longer'} {self.what}"


def changed_access(old: Compiled | None, new: Compiled) -> list[AccessChange]:
    before, after = (dict.fromkeys(_rights(each)) if each else {} for each in (old, new))
    lasting = {"", *(old.plan.by_namespace.keys() & new.plan.by_namespace.keys() if old else ())}
    changed = [(True, each) for each in after if each not in before] + [
        (False, each) for each in before if each not in after
    ]
    return [AccessChange(is_gain, *right[:2]) for is_gain, right in changed if right.usual_in in lasting]


def _rights(compiled: Compiled) -> Iterator[Right]:
    yield from _of_cluster(compiled.plan)
    yield from _of_hosts(compiled.plan)
    for item in compiled.objects:
        if read := _READERS.get(item["kind"]):
            yield from read(item, id(item) in compiled.templates)


def _of_cluster(plan: Plan) -> Iterator[Right]:
    guardrails, allowed = plan.cluster.guardrails, plan.spec.team_file_keys
    own = [each for each in plan.trusted_namespaces if each not in names.OPERATOR_NAMESPACES]
    yield from (Right(f"namespace `{each}`", "connect to every team's pods") for each in own)
    yield from (Right(f"namespace `{each}`", "take GPUs outside any share") for each in guardrails.gpu_namespaces)
    if guardrails.mode == "warn":
        yield Right("any namespace", "take GPUs outside any share, with a warning")
    if allowed is None:
        yield Right("a team's own file", "set any key")
    yield from (Right("a team's own file", f"set `{each}`") for each in Team.keys() if each in (allowed or ()))  # noqa: SIM118
    for team in plan.teams.values():
        if team.spec.egress is None:
            yield from (Right(f"pods in `{each}`", "connect anywhere", each) for each in team.namespaces)


def _mappings(value: Any) -> list[Object]:
    """An extra may have any shape, which kubeconform reports."""
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def _binding(item: Object, _is_extra: bool) -> Iterator[Right]:
    role, namespace = str(field_at(item, ("roleRef", "name"))), identity(item).namespace
    where = f"in `{namespace}`" if namespace else "in the whole cluster"
    for each in _mappings(item.get("subjects")) if role != names.OBSERVER_ROLE else ():
        name = "/".join(str(each[key]) for key in ("namespace", "name") if each.get(key))
        yield Right(f"{each.get('kind')} `{name}`", f"{_ROLES.get(role, f'use the role `{role}`')} {where}")


def _role(item: Object, is_extra: bool) -> Iterator[Right]:
    for rule in _mappings(item.get("rules")) if is_extra else ():
        yield Right(f"whoever has {identity(item)}", f"do this: {json.dumps(rule, sort_keys=True)}")


def _namespace(item: Object, _is_extra: bool) -> Iterator[Right]:
    name, labels, annotations = identity(item).name, labels_of(item), item["metadata"].get("annotations") or {}
    pods, level = f"pods in `{name}`", labels.get("pod-security.kubernetes.io/enforce")
    if level == "privileged":
        yield Right(pods, "be privileged and mount their node's files (Pod Security `privileged`)")
    if not team_of(item):
        return
    if level != "restricted":
        yield Right(pods, "run as root (Pod Security `baseline`)", name)
    if labels.get(names.GUARDRAILS_LABEL) == "warn":
        yield Right(pods, "break the guardrails, with a warning")
    if MAX_SECONDS not in annotations:
        yield Right(f"jobs in `{name}`", "run without a time limit", name)
    for each in filter(None, annotations.get(PRIORITY_CLASSES, "").split(", ")):
        is_usual = each in map(names.priority_class, Team().tiers)
        yield Right(pods, f"have the priority `{each}`", name * is_usual)


def _account(item: Object, _is_extra: bool) -> Iterator[Right]:
    key, annotations = identity(item), item["metadata"].get("annotations")
    for name, value in annotations.items() if isinstance(annotations, dict) and team_of(item) else ():
        yield Right(f"pods in `{key.namespace}`", f"use the cloud identity `{name}: {value}`")


def _peer(peer: Object) -> str:
    if block := peer.get("ipBlock"):
        return f"`{field_at(block, ('cidr',))}`" + f" except {field_at(block, ('except',))}" * bool(
            field_at(block, ("except",))
        )
    labels = field_at(peer, ("namespaceSelector", "matchLabels"))
    labels = labels if isinstance(labels, dict) else {}
    nouns = {names.TEAM_LABEL: "team", names.NAMESPACE_LABEL: "namespace"}
    where = listed(f"{nouns.get(key, key)} `{value}`" for key, value in labels.items()) if labels else json.dumps(peer)
    return where + (f" (pods {json.dumps(peer['podSelector'])})" if labels and peer.get("podSelector") else "")


def _network_policy(item: Object, is_extra: bool) -> Iterator[Right]:
    key, service = identity(item), labels_of(item).get(names.SERVICE_LABEL)
    inside = f"the service `{key.namespace}/{service}`" if service else f"pods in `{key.namespace}`"
    for direction, side in (("ingress", "from"), ("egress", "to")):
        rules = _mappings(field_at(item, ("spec", direction)))
        # Blueprint's own policies open with the team itself, and with the trusted namespaces or DNS.
        usual = 0 if is_extra or service else 2
        peers = [(rule, peer) for rule in rules for peer in _mappings(rule.get(side)) or [{}]]
        for rule, peer in peers[usual:]:
            ports = listed(str(each.get("port")) for each in _mappings(rule.get("ports")))
            other, on = (
                _peer(peer) if peer else "any address",
                f" on port {ports}" * bool(rule.get("ports") and not service),
            )
            yield (
                Right(other, f"connect to {inside}{on}") if side == "from" else Right(inside, f"connect to {other}{on}")
            )


def _of_hosts(plan: Plan) -> Iterator[Right]:
    for team, service in (each for each in plan.services if each[1].spec.host and each[1].spec.managed):
        access = service.spec.access or Access()
        who = f"whoever has a key in Secret `{access.api_keys}`" if access.api_keys else "whoever reaches the gateway"
        limit = " up to {} times each {}".format(*access.rate).lower() if access.rate else ""
        yield Right(who, f"call `{team.namespace}/{service.name}` at `{team.public_address(service)}`{limit}")


def _route(item: Object, is_extra: bool) -> Iterator[Right]:
    spec = field_at(item, ("spec", "router", "route", "http", "spec")) or item.get("spec")
    service = f"{identity(item).namespace}/{labels_of(item).get(names.SERVICE_LABEL) or identity(item).name}"
    hosts = field_at(spec, ("hostnames",))
    for host in hosts if is_extra and isinstance(hosts, list) else ():
        yield Right("whoever reaches the gateway", f"call `{service}` at `{host}`")


_READERS = {
    **dict.fromkeys(("RoleBinding", "ClusterRoleBinding"), _binding),
    **dict.fromkeys(("Role", "ClusterRole"), _role),
    **dict.fromkeys(("HTTPRoute", "LLMInferenceService"), _route),
    "Namespace": _namespace,
    "ServiceAccount": _account,
    "NetworkPolicy": _network_policy,
}
