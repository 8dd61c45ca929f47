from collections.abc import Iterator

from blueprint.findings import Finding
from blueprint.plan import Compiled, Found, Plan, RuleSet, service_path
from blueprint.schedulers.kueue.objects import flavor_name

RULES = RuleSet("Kueue")


@RULES.warning("Keep scaled pools and critical services on a cluster without either, or accept this.")
def kueue_topology(compiled: Compiled, found: Found) -> Iterator[Finding]:
    """With `admitByNode` or a fabric label, Kueue picks every pod's node itself, in all pools, and only among nodes
    that exist.
    """
    plan = compiled.plan
    if not plan.topology_aware:
        return
    for pool in plan.pools.values():
        if pool.spec.nodes.fewest < pool.nodes:
            yield found(("pools", pool.name, "nodes"), f"work that waits for `{pool.name}` will not make it grow")
    for team, service in plan.services:
        if service.spec.priority == "critical":
            message = f"Kueue may put all replicas of `{service.name}` on one node"
            yield found(service_path(team, service, "priority"), message)


@RULES.warning("Raise `cluster.startTimeout`, and give Kueue its new values.")
def load_time(compiled: Compiled, found: Found) -> Iterator[Finding]:
    """Kueue deletes pods that are not ready in time, so a slow load never finishes."""
    cluster = compiled.plan.cluster
    for team, service in compiled.plan.services:
        if service.spec.load_time > cluster.start_timeout:
            message = (
                f"`{service.name}` may load for {service.spec.load_time}s, and Kueue waits {cluster.start_timeout}s"
            )
            yield found(service_path(team, service, "loadTime"), message)


def unusable_names(plan: Plan, found: Found) -> Iterator[Finding]:
    for pool in plan.pools.values():
        if len(flavor := flavor_name(plan, pool)) > 63:
            yield found(("pools", pool.name), f"flavor `{flavor}` is over 63 characters", "Shorten the pool's name.")
