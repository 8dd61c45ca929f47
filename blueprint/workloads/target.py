"""What can be wrong with a workload."""

from dataclasses import dataclass
from typing import Literal

from blueprint.kube.objects import Object
from blueprint.plan.cluster import Plan
from blueprint.plan.pools import Amounts
from blueprint.plan.teams import TeamPlan
from blueprint.spec.reader import KeyPath

Outcome = Literal["refused", "pending", "fails", "runs"]
"""With `runs`, a fault is a warning."""


@dataclass(frozen=True)
class Fault:
    rule: str
    outcome: Outcome
    path: KeyPath
    message: str
    fix: str
    if_only_warned: Outcome | None = None
    """Set for a guardrail: what happens when it lets the workload in."""


@dataclass(frozen=True)
class Target:
    """Where a workload is submitted."""

    plan: Plan
    namespace: str
    team: TeamPlan | None
    neighbours: list[Object]
    """The namespace's other objects, from the spec and from the files."""

    @property
    def defaults(self) -> Amounts:
        return vars(self.team.spec.container_defaults) if self.team else {}

    @property
    def is_volcano(self) -> bool:
        return self.plan.cluster.scheduler == "volcano"

    def of_kind(self, kind: str) -> list[Object]:
        return [item for item in self.neighbours if item["kind"] == kind]
