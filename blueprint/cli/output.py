"""What commands have in common: the spec argument, and how findings are printed."""

import os
from collections import Counter
from pathlib import Path

import click

from blueprint.findings import Finding
from blueprint.prose import count

spec_argument = click.argument("spec", type=click.Path(path_type=Path))
format_option = click.option(
    "--format",
    "output_format",
    type=click.Choice(["text", "json"]),
    default="text",
    help="How to print the result.",
)

_COLOURS = {"error": "red", "warning": "yellow", "info": "cyan"}


def print_findings(findings: list[Finding], to_stderr: bool = False) -> None:
    for finding in findings:
        severity = click.style(finding.severity, fg=_COLOURS[finding.severity], bold=True)
        text = str(finding).replace(f": {finding.severity}: ", f": {severity}: ", 1)
        click.echo(text, err=to_stderr, color=False if os.environ.get("NO_COLOR") else None)


def tally(findings: list[Finding]) -> str:
    severities = Counter(finding.severity for finding in findings)
    return f"{count(severities['error'], 'error')}, {count(severities['warning'], 'warning')}"
