"""Everything that is decided about one team. Nothing here depends on another team's share."""

from dataclasses import dataclass

from blueprint.plan import names
from blueprint.plan.ledger import Holding, add_up, plan_holding, times
from blueprint.plan.placement import default_pool, may_use, place
from blueprint.plan.pools import Amounts, PoolPlan
from blueprint.plan.services import ServicePlan, plan_service, roles_of
from blueprint.spec.cluster import Cluster
from blueprint.spec.teams import Team, Tier


@dataclass(frozen=True)
class Routing:
    """What a pod carries to reach a team's queue for one pool."""

    labels: dict[str, str]
    annotations: dict[str, str]
    placement: dict[str, object]
    """Fields of the pod's spec."""


@dataclass(frozen=True)
class TeamPlan:
    name: str
    spec: Team
    cluster: Cluster
    holdings: dict[str, Holding]
    """By pool: CPU pools first, and the default pool first among its kind."""
    services: list[ServicePlan]

    @property
    def namespace(self) -> str:
        return self.spec.namespace or self.name

    @property
    def guardrails(self) -> str:
        return names.RETIRED if self.spec.retired else self.spec.guardrails or self.cluster.guardrails.mode

    @property
    def groups(self) -> list[str]:
        return [] if self.spec.retired else sorted(set(self.spec.groups))

    @property
    def tiers(self) -> list[Tier]:
        return [tier for tier in names.TIERS if tier in self.spec.tiers]

    @property
    def batch_tier(self) -> Tier:
        return "training" if "training" in self.tiers else self.tiers[-1]

    @property
    def gpu_holdings(self) -> list[Holding]:
        return [holding for holding in self.holdings.values() if holding.pool.slots]

    @property
    def cpu_holdings(self) -> list[Holding]:
        return [holding for holding in self.holdings.values() if not holding.pool.slots]

    @property
    def default_holding(self) -> Holding | None:
        fallback = next(iter(self.gpu_holdings + self.cpu_holdings), None)
        return self.holdings.get(self.spec.default_pool or "", fallback)

    def backstop(self, serving: bool) -> Amounts:
        """A ResourceQuota that stays above whatever the queue admits and has waiting."""
        held = self.holdings.values()
        ceilings = times(add_up(holding.ceiling for holding in held), self.spec.quota.backlog)
        # Twice the peak: a rollout's old pods count until they have stopped.
        peaks = times(add_up(holding.serving_peak for holding in held), 2 if serving else 0)
        return add_up([ceilings, peaks])

    def routing(self, pool: PoolPlan, tier: Tier, gpus: bool) -> Routing:
        placement: dict[str, object] = {
            "priorityClassName": names.priority_class(tier),
            "nodeSelector": pool.selector,
        }
        if pool.tolerations:
            placement["tolerations"] = pool.tolerations
        if gpus and pool.is_nvidia and self.cluster.runtime_class:
            placement["runtimeClassName"] = self.cluster.runtime_class
        if self.cluster.scheduler == "volcano":
            queue = {names.VOLCANO_QUEUE_ANNOTATION: names.volcano_queue(self.name, pool.name)}
            return Routing({}, queue, placement | {"schedulerName": "volcano"})
        labels = {
            names.KUEUE_QUEUE_LABEL: names.LOCAL_QUEUE,
            names.KUEUE_PRIORITY_LABEL: names.priority_class(tier),
        }
        return Routing(labels, {}, placement)


def plan_team(name: str, team: Team, cluster: Cluster, pools: dict[str, PoolPlan]) -> TeamPlan:
    placed = {}
    for service_name, service in [] if team.retired else sorted(team.services.items()):
        roles = roles_of(service)
        placements = [each for role in roles if (each := place(role, service, team, pools))]
        if len(placements) == len(roles):
            placed[service_name] = placements

    defaults = {default_pool(team, pools, gpus) for gpus in (False, True)}
    usable = [pool for pool in pools.values() if may_use(team, pool)]
    holdings = {
        pool.name: plan_holding(
            team,
            pool,
            [each for placements in placed.values() for each in placements if each.pool is pool],
            # Volcano cannot always take lent GPUs back; see the `volcano-lending` rule.
            lends_by_default=cluster.scheduler == "kueue",
        )
        for pool in sorted(usable, key=lambda pool: (bool(pool.slots), pool.name not in defaults))
    }
    if team.retired:
        holdings = {pool: holding.closed() for pool, holding in holdings.items()}
    services = [
        plan_service(service, team.services[service], placements, holdings, team.model_store, cluster.mirror)
        for service, placements in placed.items()
    ]
    return TeamPlan(name, team, cluster, holdings, services)
