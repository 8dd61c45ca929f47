"""Formats the results of `fit` and `capacity` as text and as JSON."""

from collections.abc import Iterator
from typing import Any

from blueprint.base.kube.quantity import format_amount
from blueprint.base.text.prose import amount_text, count, listed, money_range, spec_key, table
from blueprint.base.text.times import timestamp
from blueprint.model.capacity.assurance import Assurance, assurance, largest_gang
from blueprint.model.capacity.fit import Fit
from blueprint.model.capacity.homes import cost_sentences, costs_of, ownership
from blueprint.model.capacity.overview import PoolOverview, monthly_cost, total_cost
from blueprint.model.plan import Amounts, Plan, PoolLoad, PoolPlan, TeamQuota
from blueprint.model.plan.names import COMMON
from blueprint.model.plan.pools import GpuKind

PACKING_VERDICTS = {
    "fits": "The services' minimum replicas fit.",
    "not proven": "It is not proven that the services' minimum replicas fit.",
    "cannot fit": "The services' minimum replicas cannot fit.",
}
_BINDING_WORDS = {"cpu": "CPU", "gpus": "GPUs", "pods": "the number of pods"}
_ASSURED_COLUMNS = ["Largest pod", "Largest gang"]


def _by_spec_key(pool: PoolPlan, amounts: Amounts) -> dict[str, Any]:
    """Returns amounts as a spec writes them, with GPUs as one number or as a map by MIG profile."""
    gpus = {profile: amounts[gpu_kind.resource] for profile, gpu_kind in pool.gpu_kinds.items()}
    sizes = {resource: format_amount(resource, amounts[resource]) for resource in ("cpu", "memory")}
    return {"gpus": gpus if len(gpus) > 1 else sum(gpus.values()), **sizes}


def _team_amounts(load: PoolLoad, team: str) -> dict[str, Amounts]:
    """Returns a team's figures by their JSON keys, in the order of the table's columns."""
    quota = load.quotas[team]
    return {
        "guaranteed": quota.guaranteed,
        "max": load.most(team),
        "servingMin": quota.serving_floor,
        "servingMax": quota.serving_peak,
    }


def cost_json(cost: tuple[float, float] | None) -> dict[str, float] | None:
    if cost is None:
        return None
    least, most = cost
    return {"min": round(least, 2), "max": round(most, 2)}


def fit_json(fit: Fit) -> dict[str, Any]:
    smaller = {"requests": fit.smaller_as_written, "total": fit.total_if_smaller} if fit.smaller else None
    return {
        "perNode": fit.per_node,
        "total": fit.total,
        "binding": _binding_keys(fit),
        "strandedPerNode": _by_spec_key(fit.pool, fit.stranded),
        "unstrand": smaller,
    }


def fit_text(fit: Fit, replicas: int | None, advice: list[str]) -> str:
    pool = fit.pool
    binding = [_BINDING_WORDS.get(key, key) for key in _binding_keys(fit)]
    resources = [*pool.gpu_resources, "cpu", "memory"]
    stranded = [amount_text(resource, fit.stranded[resource]) for resource in resources if fit.stranded[resource]]
    lines = [
        f"`{pool.name}` holds {count(fit.total, 'such pod')}: {fit.per_node} on each of {count(pool.nodes, 'node')}.",
        f"What binds: {listed(binding)}.",
        f"Stranded on each node: {listed(stranded) if stranded else 'nothing'}.",
    ]
    if advice:
        lines.append(f"{replicas} cannot fit. Cheapest first:")
        lines += [f"  {number}. {step}" for number, step in enumerate(advice, 1)]
    elif fit.smaller:
        flags = " ".join(f"--{key} {amount}" for key, amount in fit.smaller_as_written.items())
        lines.append(f"{flags} would make it {fit.total_if_smaller}.")
    return "\n".join(lines)


def _binding_keys(fit: Fit) -> list[str]:
    """Returns the spec's key for each resource that runs out first, each key once."""
    return list(dict.fromkeys(spec_key(resource) for resource in fit.binding))


def capacity_json(plan: Plan, pools: list[PoolOverview]) -> dict[str, Any]:
    loans = {
        name: {
            "from": loan.spec.lender,
            "to": loan.spec.to,
            "counted": name in plan.period.loans,
            "start": timestamp(loan.spec.start),
            "end": timestamp(loan.spec.end),
        }
        for name, loan in plan.loans.items()
    }
    return {
        "currency": plan.cluster.currency,
        "pools": {overview.pool.name: _pool_json(plan, overview) for overview in pools},
        "loans": loans,
    }


def _pool_json(plan: Plan, overview: PoolOverview) -> dict[str, Any]:
    pool, load = overview.pool, overview.load
    return {
        "nodes": pool.nodes,
        "spareNodes": pool.spare_nodes,
        "outOfService": pool.spec.out_of_service,
        "homes": _homes_json(load),
        "total": _by_spec_key(pool, pool.total),
        "guaranteed": _by_spec_key(pool, load.guaranteed),
        "unpromised": _by_spec_key(pool, load.unpromised),
        "serving": _by_spec_key(pool, load.serving),
        "stranded": _by_spec_key(pool, overview.stranded),
        "free": _by_spec_key(pool, overview.free),
        "packing": load.packing.verdict,
        "monthlyCost": cost_json(monthly_cost(pool)),
        "teams": {team: _team_json(plan, load, team) for team in load.quotas},
        "departments": {
            name: {"total": _by_spec_key(pool, share.total), "ofTeams": _by_spec_key(pool, share.of_teams)}
            for name, share in load.by_department.items()
        },
    }


def _homes_json(load: PoolLoad) -> dict[str, Any] | None:
    if not load.pool.homes:
        return None
    costs = costs_of(load)
    return {
        "nodes": {team: home.nodes for team, home in load.pool.homes.items()},
        "commonNodes": load.pool.parts[COMMON],
        "largestGang": costs.largest_gangs,
        "idleBesideGang": {"gang": costs.gang, "idle": costs.idle},
    }


def _team_json(plan: Plan, load: PoolLoad, team: str) -> dict[str, Any]:
    pool = load.pool
    described = {key: _by_spec_key(pool, amounts) for key, amounts in _team_amounts(load, team).items()}
    assured = assurance(plan, plan.teams[team], pool)
    by_profile = {profile: _gangs_json(assured.gangs(gpu_kind)) for profile, gpu_kind in pool.gpu_kinds.items()}
    if len(by_profile) > 1:
        described["alwaysStarts"] = by_profile
    elif by_profile:
        described["alwaysStarts"] = next(iter(by_profile.values()))
    return described


def _gangs_json(pods_by_gpus: dict[int, int]) -> dict[str, Any]:
    largest = largest_gang(pods_by_gpus)
    return {
        "largestPod": max(pods_by_gpus, default=0),
        "largestGang": {"pods": largest.pods, "gpus": largest.gpus},
        "gangs": [{"pods": pods, "gpus": gpus} for gpus, pods in pods_by_gpus.items()],
    }


def capacity_text(plan: Plan, pools: list[PoolOverview]) -> str:
    parts = ["\n".join(_pool_lines(plan, overview)) for overview in pools]
    if plan.loans:
        parts.append("\n".join(_loan_lines(plan)))
    if cost := total_cost(plan):
        parts.append(f"The pools that have a price cost {money_range(cost, plan.cluster.currency)} a month.")
    return "\n\n".join(parts)


def _pool_lines(plan: Plan, overview: PoolOverview) -> Iterator[str]:
    pool, load = overview.pool, overview.load
    heading = f"{pool.name}: {pool.description}"
    if cost := monthly_cost(pool):
        heading += f"; {money_range(cost, plan.cluster.currency)} a month"
    yield heading
    for node, reason in pool.spec.out_of_service.items():
        yield f"  {node} is out of service: {reason}"
    for resource in overview.resources:
        yield f"\n  {_ownership(load, resource)}"
        for line in _resource_lines(plan, overview, resource):
            yield f"    {line}" if line else ""
    if pool.homes:
        yield f"\n  {ownership(pool)}. Others only borrow on a team's own nodes, which has a cost:"
        for sentence in cost_sentences(plan, load):
            yield f"    {sentence[0].upper()}{sentence[1:]}."
    if load.placed:
        yield f"\n  {PACKING_VERDICTS[load.packing.verdict]}"


def _ownership(load: PoolLoad, resource: str) -> str:
    """Says how much of a resource the pool has, and whose it is."""
    parts = [f"{format_amount(resource, load.guaranteed[resource])} guaranteed"]
    if reserved := load.promised[resource] - load.guaranteed[resource]:
        parts.append(f"{reserved} more for departments")
    excess = load.promised[resource] - load.pool.total[resource]
    unpromised = f"{format_amount(resource, load.unpromised[resource])} nobody's"
    parts.append(f"which is {format_amount(resource, excess)} too many" if excess > 0 else unpromised)
    return f"{amount_text(resource, load.pool.total[resource])}: {', '.join(parts)}"


def _resource_lines(plan: Plan, overview: PoolOverview, resource: str) -> Iterator[str]:
    """Yields the tables and notes on one of a pool's resources."""
    pool, load = overview.pool, overview.load
    gpu_kind = next((gpu_kind for gpu_kind in pool.gpu_kinds.values() if gpu_kind.resource == resource), None)
    teams = [name for name, quota in load.quotas.items() if _has_a_row(quota, resource)]
    by_team = {name: assurance(plan, plan.teams[name], pool) for name in teams}

    if gpu_kind and load.by_department:
        yield from _department_table(load, resource)
        yield ""
    if by_team:
        yield from _team_table(load, resource, by_team, gpu_kind)

    serving = format_amount(resource, load.serving[resource])
    free = format_amount(resource, overview.free[resource])
    stranded = f", {format_amount(resource, overview.stranded[resource])} stranded" if gpu_kind else ""
    yield f"With services at their minimum: {serving} held, {free} free{stranded}"

    if gpu_kind and by_team:
        yield from _assurance_notes(by_team, gpu_kind)


def _has_a_row(quota: TeamQuota, resource: str) -> bool:
    if not quota.ceiling[resource]:
        return False
    # Every team may use a CPU pool, so there only those with a guarantee or a service are shown.
    return bool(quota.pool.gpu_kinds or quota.guaranteed[resource] or quota.serving_peak[resource])


def _department_table(load: PoolLoad, resource: str) -> list[str]:
    rows = []
    for name, share in load.by_department.items():
        indent = "  " * (len(load.departments[name].line) - 1)
        total = share.total[resource]
        of_teams = share.of_teams[resource]
        rows.append([indent + name, str(total), str(of_teams), str(total - of_teams)])
    return table(["Department", "Holds", "Its teams' guarantees", "The rest"], rows)


def _team_table(load: PoolLoad, resource: str, by_team: dict[str, Assurance], gpu_kind: GpuKind | None) -> list[str]:
    columns = ["Team", "Guaranteed", "Max", "Serving min", "Serving max"]
    if gpu_kind:
        columns += _ASSURED_COLUMNS
    rows = []
    for name, assured in by_team.items():
        cells = [format_amount(resource, amounts[resource]) for amounts in _team_amounts(load, name).values()]
        if gpu_kind:
            cells += _assured_cells(assured, gpu_kind)
        rows.append([name, *cells])
    return table(columns, rows)


def _assured_cells(assured: Assurance, gpu_kind: GpuKind) -> list[str]:
    pods_by_gpus = assured.gangs(gpu_kind)
    if not pods_by_gpus:
        return ["none", "none"]
    gang = largest_gang(pods_by_gpus)
    return [
        amount_text(gpu_kind.resource, max(pods_by_gpus)),
        f"{gang.pods} x {amount_text(gpu_kind.resource, gang.gpus)}",
    ]


def _assurance_notes(by_team: dict[str, Assurance], gpu_kind: GpuKind) -> Iterator[str]:
    """Yields what the largest pod and gang mean, and which settings would make them larger."""
    yield "The largest pod and gang always start, whatever other teams run."
    loophole = next((assured.loophole for assured in by_team.values() if assured.loophole), None)
    if loophole:
        yield f"Here {loophole.cause}. {loophole.fix}"

    changed = []
    for assured in by_team.values():
        improved = assured.improved()
        if improved.gangs(gpu_kind) != assured.gangs(gpu_kind):
            changed.append(improved)
    if not changed:
        return
    # The improved settings are the pool's, and so the same for every team.
    first = changed[0]
    greedy = "One pod may take all of a node's CPU or memory. " if first.pool.pod_size == "any" else ""
    yield f"{greedy}With {first.changes} on the pool, they would be:"
    rows = [[improved.team.name, *_assured_cells(improved, gpu_kind)] for improved in changed]
    for line in table(["Team", *_ASSURED_COLUMNS], rows):
        yield f"  {line}"


def _loan_lines(plan: Plan) -> Iterator[str]:
    yield f"These figures hold {plan.period.dates}. `--at DATE` shows another time."
    for name, loan in plan.loans.items():
        if name in plan.period.loans:
            state = "counted above"
        elif loan.spec.end <= plan.at:
            state = "over"
        else:
            state = "to come"
        yield f"  Loan `{name}` ({state}): {loan.description}."
