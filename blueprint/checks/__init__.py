"""Judges a compiled spec: the policy rules, and kubeconform."""

from blueprint.checks import (
    addons,
    capacity,
    deletion,
    generated,
    packing,
    pools,
    promises,
    references,
    scaling,
    schedulers,
    serving,
)
from blueprint.checks.rule import Rule
from blueprint.findings import Finding, in_reading_order
from blueprint.plan.compiled import Compiled

RULE_SETS = [
    references.RULES,
    pools.RULES,
    addons.RULES,
    capacity.RULES,
    packing.RULES,
    promises.RULES,
    schedulers.RULES,
    serving.RULES,
    scaling.RULES,
    generated.RULES,
    deletion.RULES,
]
RULES: list[Rule] = [rule for rule_set in RULE_SETS for rule in rule_set.rules]


def apply_rules(compiled: Compiled, rules: list[Rule] = RULES) -> list[Finding]:
    return in_reading_order(
        compiled.finding(rule.id, rule.severity, problem.where, problem.message, problem.fix or rule.remedy)
        for rule in rules
        for problem in rule.check(compiled)
    )
