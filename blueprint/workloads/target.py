"""Where a workload is submitted, and what `lint` predicts for it there."""

from dataclasses import dataclass
from typing import Literal

from blueprint.findings import Finding
from blueprint.findings.rule import Rule
from blueprint.kube.objects import Object
from blueprint.plan.cluster import Plan
from blueprint.plan.pools import Amounts
from blueprint.plan.teams import TeamPlan
from blueprint.spec.reader import KeyPath, Node

Outcome = Literal["refused", "pending", "fails", "runs"]
"""What becomes of a workload, worst first. A finding whose workload still `runs` is a warning."""


@dataclass(frozen=True)
class Prediction(Finding):
    """A finding about a workload, with what it does to that workload."""

    outcome: Outcome
    if_only_warned: Outcome | None
    """For a guardrail's finding, the outcome when guardrails warn and do not reject."""


@dataclass(frozen=True)
class Target:
    """Where a workload is submitted."""

    plan: Plan
    namespace: str
    team: TeamPlan | None
    neighbours: list[Object]
    """The namespace's other objects, from the spec and from the files."""
    source: Node
    """The workload's manifest, which gives each finding its line."""

    def predict(
        self, rule: Rule, outcome: Outcome, path: KeyPath, message: str, fix: str, if_only_warned: Outcome | None = None
    ) -> Prediction:
        place, severity = self.source.at(path), "warning" if outcome == "runs" else rule.severity
        return Prediction(rule.id, severity, message, fix, place.file, place.line, outcome, if_only_warned)

    def guardrail(self, rule: Rule, path: KeyPath, message: str, fix: str, if_only_warned: Outcome) -> Prediction:
        """Predicts that a guardrail rejects the workload, unless the namespace's guardrails only warn."""
        mode = self.team.guardrails if self.team else self.plan.cluster.guardrails.mode
        return self.predict(rule, if_only_warned if mode == "warn" else "refused", path, message, fix, if_only_warned)

    @property
    def defaults(self) -> Amounts:
        return vars(self.team.spec.container_defaults) if self.team else {}

    @property
    def is_volcano(self) -> bool:
        return self.plan.cluster.scheduler == "volcano"

    def of_kind(self, kind: str) -> list[Object]:
        return [item for item in self.neighbours if item["kind"] == kind]
