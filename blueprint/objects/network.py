"""These NetworkPolicies limit only ingress, so jobs can reach registries, object stores and DNS."""

from collections.abc import Iterator

from blueprint.kube.objects import Object
from blueprint.plan import Plan, names
from blueprint.plan.manifest import for_service, in_namespace
from blueprint.spec.network import Caller

_API = "networking.k8s.io/v1"


def objects(plan: Plan) -> Iterator[Object]:
    trusted = {"key": names.NAMESPACE_LABEL, "operator": "In", "values": plan.trusted_namespaces}
    for team in plan.teams.values():
        peers: list[Object] = [{"podSelector": {}}, {"namespaceSelector": {"matchExpressions": [trusted]}}]
        spec = _ingress({}, [*peers, *map(_peer, team.spec.callers)])
        yield in_namespace(team, _API, "NetworkPolicy", "blueprint-ingress", spec=spec)
    for team, service in plan.services:
        if service.spec.callers:
            pods = {"matchLabels": {names.SERVICE_LABEL: service.name}}
            spec = _ingress(pods, [_peer(caller) for caller in service.spec.callers])
            yield for_service(team, service, _API, "NetworkPolicy", f"{service.name}-callers", spec=spec)


def _ingress(pods: Object, peers: list[Object]) -> Object:
    return {"podSelector": pods, "policyTypes": ["Ingress"], "ingress": [{"from": peers}]}


def _peer(caller: Caller) -> Object:
    if caller.cidr:
        return {"ipBlock": {"cidr": caller.cidr}}
    labels = {names.TEAM_LABEL: caller.team} if caller.team else {names.NAMESPACE_LABEL: caller.namespace}
    pods = {"podSelector": {"matchLabels": dict(sorted(caller.pods.items()))}} if caller.pods else {}
    return {"namespaceSelector": {"matchLabels": labels}, **pods}
