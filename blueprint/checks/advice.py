"""Puts a suggested edit through the rules before it is printed."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import yaml
from pydantic import ValidationError

from blueprint.base.findings import Finding, SpecError, errors_among
from blueprint.checks import apply_rules
from blueprint.compiler.pipeline import compile_loaded, with_spec
from blueprint.model.plan import Compiled, Plan
from blueprint.spec.editing import edited, path_to_key
from blueprint.spec.reader import KeyPath

_LINE = re.compile(r"Write `(\w+): ([^`]+)`(?: or (?:less|more))?(?: on the (?:pool|team))?[.,]")
# Each takes as long as the check itself.
_MOST_JUDGED = 10


def new_errors(compiled: Compiled, values: Mapping[KeyPath, Any], known: list[Finding]) -> list[str]:
    """Returns the errors that the spec would have with these values, other than those that it is `known` to have."""
    try:
        findings = apply_rules(with_spec(compiled, edited(compiled.plan.spec, values)))
    except SpecError as error:
        findings = error.findings
    except ValidationError as error:
        return [str(problem.get("ctx", {}).get("error") or problem["msg"]) for problem in error.errors()]
    places = {(finding.rule, finding.file, finding.line) for finding in known}
    errors = errors_among(findings)
    return [error.message for error in errors if (error.rule, error.file, error.line) not in places]


def passes(plan: Plan, values: Mapping[KeyPath, Any]) -> bool:
    """Says whether a spec with these values has no kind of error that it has not without them."""
    compiled = compile_loaded(plan.spec, plan.at)
    return not new_errors(compiled, values, errors_among(apply_rules(compiled)))


def suggested_edit(compiled: Compiled, finding: Finding) -> dict[KeyPath, Any]:
    """Returns the edit with which a finding's fix begins, or nothing if it begins with none."""
    line = _LINE.match(finding.fix)
    path = path_to_key(compiled.plan.spec, finding.path, line[1]) if line and finding.path else None
    return {path: yaml.safe_load(line[2])} if line and path else {}


def with_advice_judged(compiled: Compiled, findings: list[Finding]) -> list[Finding]:
    """Returns the findings, of which each says so if the line that it prints would bring an error of its own."""
    judged = []
    left = _MOST_JUDGED
    for finding in findings:
        if left and (edit := suggested_edit(compiled, finding)):
            left -= 1
            if errors := new_errors(compiled, edit, findings):
                finding = replace(finding, fix=f"{finding.fix} That line alone is not enough: {errors[0]}.")
        judged.append(finding)
    return judged
