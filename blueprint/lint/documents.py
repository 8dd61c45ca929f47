"""Judges files of manifests against a platform."""

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from blueprint.findings import Finding, SpecError, in_reading_order, rules
from blueprint.kube.objects import Object
from blueprint.lint.files import Document, directive_line, documents
from blueprint.lint.judge import judge, verdict
from blueprint.plan import Compiled, TeamPlan
from blueprint.spec.reader import Node
from blueprint.text.prose import listed
from blueprint.workloads import Prediction, Target, is_variable
from blueprint.workloads.fields import MalformedError, dotted
from blueprint.workloads.kinds import workload_of
from blueprint.workloads.pods import VARIABLE

_FATES = {
    "refused": "would be refused",
    "pending": "would stay Pending",
    "fails": "would start and then fail",
    "runs": "has a risk",
}
UNJUDGED = "not judged"


class Judged(NamedTuple):
    kind: str
    name: str
    team: str | None
    verdict: str
    file: str
    line: int


def lint(compiled: Compiled, files: dict[str, bytes], team: TeamPlan | None) -> tuple[list[Judged], list[Finding]]:
    findings, read = [], []
    for file, data in files.items():
        try:
            read += list(documents(data, file))
        except SpecError as error:
            if line := directive_line(data):
                message = "this is a template, so it was not judged"
                fix = "Render it first: `helm template CHART | blueprint lint SPEC -`."
                findings.append(rules.NOT_JUDGED.at(Node(None, file, line), message, fix))
            else:
                findings += error.findings
    teams = {each.namespace: each for each in compiled.plan.teams.values()}
    default = team or (next(iter(teams.values())) if len(teams) == 1 else None)
    by_namespace: defaultdict[str, list[Object]] = defaultdict(list)
    for item in compiled.objects:
        by_namespace[item["metadata"].get("namespace", "")].append(item)
    for item, _ in read:
        by_namespace["" if item["kind"].startswith("Cluster") else _namespace(item, team, default)].append(item)
    judged = []
    for document in read:
        namespace = _namespace(document.item, team, default)
        target = Target(
            compiled.plan, namespace, teams.get(namespace), by_namespace[namespace] + by_namespace[""], document.node
        )
        if found := _judge(document, target):
            judged.append(found[0])
            findings += found[1]
    if not judged and not findings:
        fix = "Name files that hold Jobs, Deployments or other workloads."
        findings.append(
            rules.NOT_JUDGED.at(Node(None, next(iter(files)), 1), "there is no workload in these files", fix)
        )
    return judged, in_reading_order(findings)


def _namespace(item: Object, chosen: TeamPlan | None, default: TeamPlan | None) -> str:
    written = item["metadata"].get("namespace")
    if chosen or not written or is_variable(written):
        return default.namespace if default else ""
    return str(written)


def _judge(document: Document, target: Target) -> tuple[Judged, list[Finding]] | None:
    item, node = document
    name = str(item["metadata"].get("name") or item["metadata"].get("generateName") or "").replace(VARIABLE, "${...}")
    subject = f"{item['kind']} `{name}`" if name else f"a nameless {item['kind']}"
    outcome, findings = UNJUDGED, []
    try:
        if not (workload := workload_of(item, target.neighbours)):
            return None
        faults = judge(workload, target) if target.namespace else None
    except MalformedError as error:
        if is_variable(error.found):
            message = f"{subject} was not judged: {dotted(error.path)} is a variable"
            findings.append(
                rules.NOT_JUDGED.at(node.at(error.path), message, "Expand it first, and pipe the result in.")
            )
            faults = None
        else:
            faults = [
                target.refused(
                    rules.MALFORMED,
                    error.path,
                    f"{dotted(error.path)} needs {error}",
                    "Correct it, or its indentation, dashes or quotes.",
                )
            ]
    if faults is not None:
        outcome, findings = verdict(faults), list(_findings(subject, faults, document))
    elif not findings:
        fix = f"Pass --team, with one of: {listed(target.plan.teams)}."
        findings.append(
            rules.NOT_JUDGED.at(node, f"{subject} names no namespace, so its team is not known", fix, severity="error")
        )
    return Judged(
        item["kind"], name, target.team.name if target.team else None, outcome, node.file, node.line
    ), findings


def _findings(subject: str, faults: list[Prediction], document: Document) -> Iterator[Finding]:
    node = document.node
    for fault in faults:
        message = f"{subject} {_FATES[fault.outcome]}: {fault.message}"
        yield Finding(fault.rule, fault.severity, message, fault.fix, fault.file, fault.line)
    if VARIABLE in json.dumps(document.item):
        message = f"{subject} has variables. Each was taken to be right, and a count to be 1"
        fix = "For a sure verdict, expand them and pipe the result in."
        yield rules.NOT_JUDGED.at(node, message, fix, severity="info")
