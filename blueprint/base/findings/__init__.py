"""Every problem that Blueprint reports is a Finding, unless it cannot run at all."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

Severity = Literal["error", "warning", "info"]


@dataclass(frozen=True)
class Finding:
    """A finding is one problem, at the line that causes it. For a live object, `file` names it and `line` is 0."""

    rule: str
    severity: Severity
    message: str
    fix: str
    file: str
    line: int
    path: tuple[str | int, ...] = field(default=(), compare=False, repr=False, kw_only=True)
    """The keys that lead to its cause in a spec, if it has one there."""

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.line else self.file
        return f"{place}: {self.severity}: {self.message} [{self.rule}]\n  fix: {self.fix}"


class SpecError(Exception):
    """The spec is wrong. `findings` holds every error found."""

    def __init__(self, findings: Iterable[Finding]) -> None:
        self.findings = in_reading_order(findings)
        super().__init__("\n".join(map(str, self.findings)))


class CannotRunError(Exception):
    """A file, a tool or the cluster is out of reach, so nothing was judged."""


def in_reading_order(findings: Iterable[Finding]) -> list[Finding]:
    """Returns the findings by file and line, each once."""
    return sorted(set(findings), key=lambda finding: (finding.file, finding.line, finding.rule, finding.message))


def errors_among(findings: Iterable[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.severity == "error"]
