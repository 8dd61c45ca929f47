"""What a rule is."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from blueprint.findings import Severity
from blueprint.kube.objects import Object
from blueprint.plan.compiled import Compiled
from blueprint.plan.placement import Role
from blueprint.plan.services import ServicePlan
from blueprint.plan.teams import TeamPlan
from blueprint.spec.reader import KeyPath


class Problem(NamedTuple):
    where: KeyPath | Object
    """A path in the spec, or a generated object."""
    message: str
    fix: str | None = None
    """With the value that would pass. Without one, the rule's remedy is shown."""


Check = Callable[[Compiled], Iterable[Problem]]


@dataclass(frozen=True)
class Rule:
    id: str
    severity: Severity
    reason: str
    remedy: str
    check: Check


@dataclass
class RuleSet:
    title: str
    rules: list[Rule] = field(default_factory=list)

    def add(self, rule_id: str, severity: Severity, *, reason: str, remedy: str) -> Callable[[Check], Check]:
        def register(check: Check) -> Check:
            self.rules.append(Rule(rule_id, severity, reason, remedy, check))
            return check

        return register


def service_path(team: TeamPlan, service: ServicePlan, *keys: str, role: Role = "main") -> KeyPath:
    return ("teams", team.name, "services", service.name, *(() if role == "main" else (role,)), *keys)
