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
from blueprint.findings import Finding, in_reading_order
from blueprint.plan.compiled import Compiled
from blueprint.plan.rule import SpecRule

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
RULES = [rule for rule_set in RULE_SETS for rule in rule_set.rules]


def apply_rules(compiled: Compiled, rules: list[SpecRule] = RULES) -> list[Finding]:
    return in_reading_order(finding for rule in rules for finding in rule.apply(compiled))
