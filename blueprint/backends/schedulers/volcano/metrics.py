"""Says where Volcano's metrics are scraped, and gives the PromQL that reads its queues from them."""

from blueprint.backends.schedulers.volcano import BORROWING_SUFFIX
from blueprint.model.plan import Plan
from blueprint.model.plan.series import MetricsService, QueueMetrics, relabelled, with_renamed_teams

SERVICES = [
    MetricsService(name, {"app": name}, {"port": "metrics"}) for name in ("volcano-scheduler", "volcano-controller")
]


def queue_metrics(plan: Plan) -> QueueMetrics:
    # The shortest team goes with the longest pool, as in `a-big-h100` if there are the pools `h100` and `big-h100`.
    pattern = f"(.+?)-({'|'.join(plan.pools)})"
    if any(pool.homes for pool in plan.pools.values()):
        pattern += f"(?:{BORROWING_SUFFIX.replace('.', '[.]')})?"

    def with_team_and_pool(series: str) -> str:
        queues = {name: team.queue for name, team in plan.teams.items()}
        with_team = with_renamed_teams(relabelled(series, "team", "queue_name", pattern), queues)
        return relabelled(with_team, "pool", "queue_name", pattern, "$2")

    # A group is `Inqueue` from when Volcano first sees it until its pods have nodes.
    groups = " + ".join(
        f"max by (queue_name) (volcano_queue_pod_group_{phase}_count)" for phase in ("pending", "inqueue")
    )
    deserved = with_team_and_pool("volcano_queue_deserved_scalar_resources")
    return QueueMetrics(
        waiting_jobs=f"sum by (team) ({with_team_and_pool(groups)})",
        guaranteed_gpus=f"max by (team, pool, resource) ({deserved}) / 1000",
        preemptions=None,
    )
