"""Finds every problem of one workload, in the order in which the cluster would meet them."""

from collections.abc import Iterator
from typing import get_args

from blueprint.findings import rules
from blueprint.lint.disruption import budget_faults, rollout_faults
from blueprint.lint.guardrails import completed, guardrail_faults
from blueprint.lint.room import size_faults
from blueprint.lint.scheduling import usable_pools
from blueprint.lint.validity import validity_faults
from blueprint.schedulers import scheduler_of
from blueprint.workloads import Prediction, Target, Trait, Workload
from blueprint.workloads.target import Outcome

# With one of these, a search for a node would only say the same again.
_SETTLED_BY = [
    each.id for each in (rules.POOL, rules.RESOURCE_NAME, rules.POD_TOO_LARGE, rules.NODE_NAME, rules.TEAM_RETIRED)
]


def judge(workload: Workload, target: Target) -> list[Prediction]:
    return list(dict.fromkeys(_faults(workload, target)))


def verdict(faults: list[Prediction]) -> Outcome:
    outcomes: tuple[Outcome, ...] = get_args(Outcome)
    return min((each.outcome for each in faults), key=outcomes.index, default="runs")


def _faults(workload: Workload, target: Target) -> Iterator[Prediction]:
    placed = []
    for written in workload.pod_sets:
        early = [*validity_faults(workload, written, target), *guardrail_faults(workload, written, target)]
        yield from early
        if any(each.rule in _SETTLED_BY for each in early):
            continue
        # The guardrails have named what it lacks, so the rest is judged as if that were there.
        pods = completed(workload, written, target) if target.team else written
        if isinstance(pools := usable_pools(workload, pods, target), Prediction):
            yield pools
        elif not workload.has(Trait.ON_EVERY_NODE):
            placed.append((pods, pools))
            yield from scheduler_of(target.plan).lint.admission_faults(workload, pods, pools, target)
            yield from rollout_faults(workload, pods, pools, target)
            yield from budget_faults(workload, pods, target)
    yield from size_faults(workload, placed, target)
