"""Says where Kueue's metrics are scraped, and gives the PromQL that reads its queues from them."""

from blueprint.model.plan import Plan
from blueprint.model.plan.series import MetricsService, QueueMetrics, relabelled, with_renamed_teams

SERVICES = [
    MetricsService(
        "kueue",
        {"app.kubernetes.io/name": "kueue", "app.kubernetes.io/component": "metrics-service"},
        {
            "port": "https",
            "scheme": "https",
            "bearerTokenFile": "/var/run/secrets/kubernetes.io/serviceaccount/token",
            # Kueue signs this certificate itself, anew at each start.
            "tlsConfig": {"insecureSkipVerify": True},
        },
    )
]


def queue_metrics(plan: Plan) -> QueueMetrics:
    def with_team(series: str) -> str:
        queues = {name: team.queue for name, team in plan.teams.items()}
        return with_renamed_teams(relabelled(series, "team", "cluster_queue"), queues)

    def by_team(series: str, *summed: str) -> str:
        # Each replica of Kueue reports the same queues.
        once = f"max by ({', '.join(('cluster_queue', *summed))}) ({series})"
        return f"sum by (team) ({with_team(once)})"

    # A flavor has its pool's name, which a dot and a hash may follow.
    quotas = relabelled(with_team("kueue_cluster_queue_nominal_quota"), "pool", "flavor", "([^.]*).*")
    return QueueMetrics(
        waiting_jobs=by_team("kueue_pending_workloads", "status"),
        guaranteed_gpus=f"max by (team, pool, resource) ({quotas})",
        preemptions=by_team('kueue_evicted_workloads_total{reason="Preempted"}', "priority_class", "underlying_cause"),
    )
