"""Generates a Gateway API route for each service that has a host, and the Envoy Gateway policies that protect it."""

from collections.abc import Iterator

from blueprint.kube.objects import Object
from blueprint.plan import Plan, ServicePlan, TeamPlan
from blueprint.plan.manifest import for_service, in_namespace

_GROUP = "gateway.networking.k8s.io"
_ENVOY_API = "gateway.envoyproxy.io/v1alpha1"


def objects(plan: Plan) -> Iterator[Object]:
    gateway = {"name": plan.cluster.gateway.name, "namespace": plan.cluster.gateway.namespace}
    for team in plan.teams.values():
        exposed = [each for each in team.services if each.spec.host and each.spec.managed]
        certificates = {each.spec.host: tls for each in exposed if each.spec.access and (tls := each.spec.access.tls)}
        for host, secret in certificates.items():
            yield _listener(team, str(host), secret, gateway)
        for service in exposed:
            listener = {"group": _GROUP, "kind": "ListenerSet", "name": service.spec.host}
            if service.is_ours_to_route:
                yield _route(team, service, listener if service.spec.host in certificates else gateway)
            yield from _policies(team, service)


def _route_name(service: ServicePlan) -> str:
    # KServe deletes a route that has the service's own name.
    return f"{service.name}-kserve-route" if service.spec.prefill else f"{service.name}-gateway"


def _listener(team: TeamPlan, host: str, secret: str, gateway: Object) -> Object:
    """A ListenerSet adds to a Gateway that is not ours, with a certificate from the team's own namespace."""
    tls = {"mode": "Terminate", "certificateRefs": [{"name": secret}]}
    listeners = [{"name": "https", "hostname": host, "port": 443, "protocol": "HTTPS", "tls": tls}]
    return in_namespace(team, f"{_GROUP}/v1", "ListenerSet", host, spec={"parentRef": gateway, "listeners": listeners})


def _route(team: TeamPlan, service: ServicePlan, parent: Object) -> Object:
    backends = [
        dict(zip(("name", "port"), service.backend(server), strict=True)) | {"weight": server.weight}
        for server in service.servers.values()
    ]
    rule: Object = {"backendRefs": backends, "timeouts": {"request": f"{service.request_seconds}s"}}
    if path := team.path_of(service):
        rewrite = {"path": {"type": "ReplacePrefixMatch", "replacePrefixMatch": "/"}}
        rule["matches"] = [{"path": {"type": "PathPrefix", "value": path}}]
        rule["filters"] = [{"type": "URLRewrite", "urlRewrite": rewrite}]
    spec = {"parentRefs": [parent], "hostnames": [service.spec.host], "rules": [rule]}
    return for_service(team, service, f"{_GROUP}/v1", "HTTPRoute", _route_name(service), spec=spec)


def _policies(team: TeamPlan, service: ServicePlan) -> Iterator[Object]:
    if not (access := service.spec.access):
        return
    target = {"targetRefs": [{"group": _GROUP, "kind": "HTTPRoute", "name": _route_name(service)}]}
    if access.api_keys:
        # Where OpenAI's clients send a key. It is removed there, so the model server never sees it.
        keys = {
            "credentialRefs": [{"name": access.api_keys}],
            "extractFrom": [{"headers": ["Authorization"]}],
            "sanitize": True,
        }
        yield for_service(team, service, _ENVOY_API, "SecurityPolicy", service.name, spec=target | {"apiKeyAuth": keys})
    if access.rate:
        # A local limit, because a global one needs Redis.
        limit = {"local": {"rules": [{"limit": dict(zip(("requests", "unit"), access.rate, strict=True))}]}}
        spec = target | {"rateLimit": limit}
        yield for_service(team, service, _ENVOY_API, "BackendTrafficPolicy", service.name, spec=spec)
