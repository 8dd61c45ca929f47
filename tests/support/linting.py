"""Runs `lint` on some text."""

import json

from click.testing import CliRunner

from blueprint.cli import main
from support.specs import MINIMAL


def lint(text, *flags, spec=MINIMAL):
    done = CliRunner().invoke(
        main, ["lint", str(spec), "-", "--format=json", *flags], input=text, catch_exceptions=False
    )
    found = json.loads(done.stdout)
    assert done.exit_code == any(each["severity"] == "error" for each in found["findings"])
    return [each["verdict"] for each in found["workloads"]], found["findings"]


def said(findings):
    return "\n".join(f"{each['message']} {each['fix']}" for each in findings)
