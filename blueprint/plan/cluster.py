"""The plan for the whole cluster."""

from dataclasses import dataclass
from functools import cached_property

from blueprint.plan import names
from blueprint.plan.ledger import add_up
from blueprint.plan.pools import Amounts, PoolPlan, plan_pool
from blueprint.plan.services import ServicePlan
from blueprint.plan.teams import TeamPlan, plan_team
from blueprint.spec.cluster import Cluster
from blueprint.spec.gpu_models import CATALOGUE
from blueprint.spec.root import Spec

FIRST_MINOR_THAT_CAN_INJECT = 34
FIRST_MINOR_THAT_INJECTS = 36


@dataclass(frozen=True)
class Plan:
    spec: Spec
    pools: dict[str, PoolPlan]
    teams: dict[str, TeamPlan]

    @property
    def cluster(self) -> Cluster:
        return self.spec.cluster

    @cached_property
    def services(self) -> list[tuple[TeamPlan, ServicePlan]]:
        return [(team, service) for team in self.teams.values() for service in team.services]

    @cached_property
    def has_cpu_pool(self) -> bool:
        return any(not pool.slots for pool in self.pools.values())

    @cached_property
    def topology_aware(self) -> bool:
        """All pools or none: Kueue keeps plain jobs off a topology flavor unless every flavor is one."""
        return self.cluster.admit_by_node or any(pool.fabric_label for pool in self.pools.values())

    @cached_property
    def gpu_resources(self) -> list[str]:
        return sorted({slot.resource for pool in self.pools.values() for slot in pool.slots.values()})

    @cached_property
    def trusted_namespaces(self) -> list[str]:
        """Those whose pods may connect to every team."""
        cluster = self.cluster
        own = {cluster.monitoring.namespace, cluster.gateway.proxy_namespace, *cluster.operator_namespaces}
        return sorted(own.union(names.OPERATOR_NAMESPACES))

    @property
    def injects(self) -> bool:
        stated = self.cluster.guardrails.inject
        if stated is None:
            return self.cluster.minor >= FIRST_MINOR_THAT_INJECTS
        return stated and self.cluster.minor >= FIRST_MINOR_THAT_CAN_INJECT

    def guaranteed(self, pool: PoolPlan) -> Amounts:
        held = (team.holdings[pool.name].guaranteed for team in self.teams.values() if pool.name in team.holdings)
        return dict.fromkeys(pool.total, 0) | add_up(held)

    def unpromised(self, pool: PoolPlan) -> Amounts:
        guaranteed = self.guaranteed(pool)
        return {resource: max(total - guaranteed[resource], 0) for resource, total in pool.total.items()}


def plan_cluster(spec: Spec) -> Plan:
    models = CATALOGUE | spec.gpu_models
    pools = {name: plan_pool(name, pool, spec.cluster, models) for name, pool in sorted(spec.pools.items())}
    teams = {name: plan_team(name, team, spec.cluster, pools) for name, team in sorted(spec.teams.items())}
    return Plan(spec, pools, teams)
