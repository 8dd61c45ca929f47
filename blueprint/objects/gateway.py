"""Generates a Gateway API route for each service that has a host, split between it and its canary."""

from collections.abc import Iterator

from blueprint.kube.objects import Object
from blueprint.plan import Plan, names
from blueprint.plan.manifest import for_service


def objects(plan: Plan) -> Iterator[Object]:
    gateway = {"name": plan.cluster.gateway.name, "namespace": plan.cluster.gateway.namespace}
    for team, service in plan.services:
        if not service.spec.host or not service.is_plain_deployment:
            continue
        backends = [
            {"name": names.predictor(server.name), "port": 80, "weight": server.weight}
            for server in service.servers.values()
        ]
        rule = {"backendRefs": backends, "timeouts": {"request": f"{service.request_seconds}s"}}
        spec = {"parentRefs": [gateway], "hostnames": [service.spec.host], "rules": [rule]}
        # KServe deletes a route that has the service's own name.
        name = f"{service.name}-gateway"
        yield for_service(team, service, "gateway.networking.k8s.io/v1", "HTTPRoute", name, spec=spec)
