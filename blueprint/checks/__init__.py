"""Validates a compiled spec with the policy rules and kubeconform."""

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
    serving,
    teams,
    vllm,
)
from blueprint.findings import Finding, in_reading_order
from blueprint.plan import Compiled, RuleSet
from blueprint.plan.rule import SpecRule
from blueprint.schedulers import SCHEDULERS, scheduler_of

_MODULES = (references, pools, addons, teams, capacity, packing, promises, serving, vllm, scaling, generated, deletion)
_COMMON: list[SpecRule] = [rule for module in _MODULES for rule in module.RULES.rules]
RULE_SETS: list[RuleSet] = [*(module.RULES for module in _MODULES), *(each.rules.RULES for each in SCHEDULERS.values())]
RULES = [rule for rule_set in RULE_SETS for rule in rule_set.rules]


def apply_rules(compiled: Compiled, only: list[SpecRule] | None = None) -> list[Finding]:
    chosen = only or _COMMON + scheduler_of(compiled.plan).rules.RULES.rules
    return in_reading_order(finding for rule in chosen for finding in rule.apply(compiled))
