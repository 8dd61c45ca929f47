from collections.abc import Iterator

from blueprint.findings import Finding
from blueprint.plan import Compiled, Found, RuleSet, ServicePlan, TeamPlan, service_path

RULES = RuleSet("Gateway")


@RULES.warning("Add `access: {apiKeys: a-secret}`, or write `access: {}` if it is open on purpose.")
def host_is_open(compiled: Compiled, found: Found) -> Iterator[Finding]:
    """Whoever reaches the gateway can use the model, and so the team's GPUs."""
    for team, service in compiled.plan.services:
        if service.spec.host and service.spec.managed and service.spec.access is None:
            yield found(service_path(team, service, "host"), f"anyone can call `{service.name}` at {service.spec.host}")


def conflicts(_: TeamPlan, service: ServicePlan) -> Iterator[tuple[str, str, str]]:
    spec = service.spec
    if spec.access is not None and not spec.host:
        yield "access", "only the gateway checks `access`, and this service is internal", "Give it a `host`."
    if spec.access and spec.access.model_fields_set and not spec.managed:
        yield "access", "Blueprint makes no route for it, so nothing would be protected", "Remove `managed: false`."
    if spec.access and spec.access.tls and spec.prefill:
        message = "KServe attaches a disaggregated service's route to the Gateway's own listeners"
        yield "access", message, "Remove `tls`, and put the certificate on the Gateway."


def why_not_shared(same_team: bool, first: ServicePlan, other: ServicePlan) -> str | None:
    """Returns a fix if the two services cannot share their host."""
    if not same_team:
        return "Use another: only one team's services can share a host."
    if not all(each.is_ours_to_route and each.spec.managed for each in (first, other)):
        return "Use another: a host is shared only by services whose routes Blueprint makes."
    if len({each.spec.access and each.spec.access.tls for each in (first, other)}) > 1:
        return "Give both the same `access.tls`, because a host has one certificate."
    return None
