"""Writes a team's guide, which says what it holds and what a pod needs, and its starter manifests."""

from blueprint.guide import distributed, single_node
from blueprint.kube.objects import present
from blueprint.kube.quantity import format_amount, format_amounts, format_bytes
from blueprint.plan import Holding, Plan, TeamPlan, names
from blueprint.schedulers import scheduler_of
from blueprint.text import templates, yaml_text
from blueprint.workloads.starters import StarterPods


def guide_files(plan: Plan, team: TeamPlan) -> dict[str, str]:
    starters = []
    if team.holdings:
        pods = StarterPods(team)
        starters = [*single_node.starters(pods), *distributed.starters(pods, scheduler_of(plan).starters)]
    readme = templates.render(
        "guide/README.md",
        cluster=plan.cluster,
        team=team,
        shares=[row for holding in team.holdings.values() for row in _shares(holding)],
        gpu_pools={holding.pool.name: _pod_lines(team, holding) for holding in team.gpu_holdings if holding.slots},
        queue_entries=plan.scheduler.queue_entries,
        injects=plan.injects,
        starters=starters,
        priority_class=names.priority_class,
        predictor=names.predictor,
        size=format_bytes,
    )
    return {"README.md": readme} | {f"{each.name}.yaml": yaml_text.dump(*each.objects) for each in starters}


def _shares(holding: Holding) -> list[dict[str, str]]:
    amounts = {"guaranteed": holding.guaranteed, "ceiling": holding.ceiling, "services": holding.serving_floor}
    return [
        {"pool": holding.pool.name, "resource": resource}
        | {key: format_amount(resource, each[resource]) for key, each in amounts.items()}
        for resource in (*holding.gpu_resources, "cpu", "memory")
    ]


def _pod_lines(team: TeamPlan, holding: Holding) -> str:
    routing, slot = team.routing(holding.pool, team.batch_tier, gpus=True), holding.slots[0]
    limits = format_amounts(holding.pool.default_requests(slot, 1))
    spec = {**routing.placement, "containers": [{"name": "main", "resources": {"limits": limits}}]}
    return yaml_text.dump(present(metadata=present(annotations=routing.annotations), spec=spec))
