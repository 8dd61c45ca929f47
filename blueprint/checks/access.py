from collections.abc import Iterator

from blueprint.checks.downloads import can_download
from blueprint.findings import Finding
from blueprint.plan import Compiled, Found, RuleSet, service_path

RULES = RuleSet("Access")
_EVERYONE = {
    "system:unauthenticated": "every anonymous request",
    "system:authenticated": "every user and ServiceAccount",
    "system:serviceaccounts": "every pod of every team",
}


@RULES.warning("Name a group from your identity provider. For a team's CI, use `automation`.")
def system_group(compiled: Compiled, found: Found) -> Iterator[Finding]:
    """Kubernetes fills the `system:` groups itself, and some hold everyone."""
    for team in compiled.plan.teams.values():
        for key, rights in (("groups", "run pods and read Secrets"), ("viewers", "read workloads and logs")):
            for group in (each for each in getattr(team, key) if each.startswith("system:")):
                message = (
                    f"`{group}` lets {_EVERYONE.get(group, 'a group that Kubernetes fills')} {rights} in "
                    f"`{team.namespace}`"
                )
                yield found(("teams", team.name, key), message)


@RULES.warning("Remove `rdma`, or give the pool its `fabric`.")
def privilege_not_needed(compiled: Compiled, found: Found) -> Iterator[Finding]:
    """`rdma` lets a team run privileged pods and mount its nodes' files."""
    for team in compiled.plan.teams.values():
        pools = [held.pool for held in team.holdings.values()]
        needs = (
            pool.spec.fabric or (pool.maker and pool.maker.mps_needs_host_ipc and pool.spec.gpu and pool.spec.gpu.mps)
            for pool in pools
        )
        if team.spec.rdma and not any(needs):
            yield found(
                ("teams", team.name, "rdma"),
                f"`{team.name}` may run privileged pods, and none of its pools has a fabric",
            )


@RULES.error("Serve the model from a store or a volume, or give the team `podSecurity: baseline`.")
def service_not_restricted(compiled: Compiled, found: Found) -> Iterator[Finding]:
    """KServe adds containers for an `oci://` model whose security context cannot be set."""
    for team, service in compiled.plan.services:
        is_image = any((each.model or "").startswith("oci://") for each in service.servers.values())
        if team.pod_security == "restricted" and is_image and service.spec.managed:
            yield found(
                service_path(team, service, "model"), f"Pod Security `restricted` rejects the pods of `{service.name}`"
            )


@RULES.warning("Add the model store's addresses to `egress`, or serve the model from a volume.")
def egress_blocks_download(compiled: Compiled, found: Found) -> Iterator[Finding]:
    """A service downloads its model from inside the team's namespace."""
    for team, service in compiled.plan.services:
        for model in service.model_addresses:
            if not can_download(compiled.plan, team, model, service.store.endpoint):
                yield found(("teams", team.name, "egress"), f"`{service.name}` cannot reach the store of `{model}`")
