"""Loans in a spec: their dates, what `check` proves of each period, and what the commands show."""

import json

import pytest
import yaml

import blueprint
from blueprint.base.text.times import instant_of
from blueprint.checks.verdict import load_valid
from support.specs import ROOT, overlay

OPERATIONS = ROOT / "tests/specs/operations.yaml"


def loan(terms):
    return f"loans: {{paper-deadline: {{{terms}}}}}"


def errors(spec):
    return [each for each in blueprint.check(spec) if each.severity == "error"]


def guarantees(cli, spec, at):
    teams = json.loads(cli("capacity", spec, f"--at={at}", "--format=json").stdout)["pools"]["h100"]["teams"]
    return {name: (each["guaranteed"]["gpus"], each["max"]["gpus"]) for name, each in teams.items()}


def test_the_example_passes():
    assert errors(OPERATIONS) == []


@pytest.mark.parametrize(
    ("at", "llm"),
    [
        ("2031-02-28T23:59:59Z", 16),
        ("2031-03-01", 24),
        ("2031-03-01 00:30 +01:00", 16),
        ("2031-03-14 23:59 UTC", 24),
        ("2031-03-15", 16),
    ],
)
def test_a_loan_counts_from_its_start_until_just_before_its_end(cli, at, llm):
    assert guarantees(cli, OPERATIONS, at) == {"llm": (llm, 32), "vision": (32 - llm, 32)}
    queue = next(
        each
        for each in yaml.safe_load_all(cli("render", OPERATIONS, f"--at={at}").stdout)
        if each["kind"] == "ClusterQueue"
    )
    assert {"name": "nvidia.com/gpu", "nominalQuota": str(llm)} in queue["spec"]["resourceGroups"][0]["flavors"][1][
        "resources"
    ]


def test_a_loan_raises_the_borrowers_max_and_leaves_the_lenders(cli, tmp_path):
    capped = (
        "teams: {llm: {gpus: {h100: {guaranteed: 16, max: 18}}}, vision: {gpus: {h100: {guaranteed: 16, max: 16}}}}"
    )
    assert guarantees(cli, overlay(tmp_path, capped, OPERATIONS), "2031-03-02") == {"llm": (24, 26), "vision": (8, 16)}


@pytest.mark.parametrize(
    ("written", "words"),
    [
        ("start: 2031-03-01 09:00", "no time zone"),
        ("start: 01/03/2031", "is not a date"),
        ("start: 2031-02-30", "is not a date"),
        ("start: 2031-03-15", "not after `start`"),
        ("from: llm", "lends to itself"),
        ("from: visoin", "Write `vision`"),
        ("gpus: {general: 1}", "no GPU pool `general`"),
        ("gpus: {h100: 17}", "from 2031-03-01 until 2031-03-15, `vision` lends 17 GPUs of `h100`, and has 16"),
        ("from: null, gpus: {h100: 9}", "2031-03-15, during `paper-deadline`: pool `h100` has 40 GPUs"),
    ],
)
def test_a_wrong_loan_is_an_error_at_its_line(tmp_path, written, words):
    found = errors(overlay(tmp_path, loan(written), OPERATIONS))
    assert [each.line for each in found if words in f"{each.message} {each.fix}"] == [2]


def test_only_the_days_on_which_two_loans_overlap_fail(tmp_path):
    service = "{runtime: vllm, model: s3://m/m, gpus: 4}"
    second = "{from: vision, to: llm, gpus: {h100: 6}, start: 2031-03-10, end: 2031-04-01}"
    (found,) = errors(
        overlay(tmp_path, f"loans: {{more: {second}}}\nteams: {{vision: {{services: {{s: {service}}}}}}}", OPERATIONS)
    )
    assert found.rule == "minimum-not-guaranteed"
    assert found.message.startswith("from 2031-03-10 until 2031-03-15, during `paper-deadline`, `more`: ")


def test_a_loan_that_has_ended_no_longer_has_to_add_up(tmp_path):
    spec = overlay(tmp_path, loan("from: gone, start: 2020-01-01, end: 2020-02-01"), OPERATIONS)
    assert {each.rule for each in blueprint.check(spec)} == {
        "loan-ended",
        "time-limit-not-injected",
        "whole-nodes-not-assured",
    }


@pytest.mark.parametrize("scheduler", ["kueue", "volcano"])
def test_nothing_but_the_queues_quotas_depends_on_the_date(tmp_path, scheduler):
    """The lender's service could surge only outside the loan, and the borrower's ResourceQuota follows its `max`."""
    change = f"""
        cluster: {{scheduler: {scheduler}}}
        teams:
          llm: {{gpus: {{h100: {{guaranteed: 16, max: 16}}}}}}
          vision: {{services: {{s: {{runtime: vllm, model: s3://m/m, gpus: 1, replicas: 8}}}}}}
    """
    spec = overlay(tmp_path, change, OPERATIONS)
    before, during = (load_valid(spec, instant_of(f"{each}T00:00Z")).objects for each in ("2031-01-01", "2031-03-02"))
    differing = [(one, other) for one, other in zip(before, during, strict=True) if one != other]
    assert {one["kind"] for one, _ in differing} == {"ClusterQueue" if scheduler == "kueue" else "Queue"}
    assert all(one["metadata"] == other["metadata"] for one, other in differing)


def test_the_diff_the_report_and_the_guide_tell_of_a_loan(cli, tmp_path):
    words = "gets 8 GPUs of h100 out of the guarantee of vision, from 2031-03-01 until 2031-03-15"
    without = overlay(tmp_path, "loans: null", OPERATIONS)
    cli("guide", OPERATIONS, "--out", tmp_path)
    texts = [
        *(cli("diff", without, OPERATIONS, f"--format={each}").stdout for each in ("text", "json", "markdown")),
        cli("diff", OPERATIONS, without).stdout,
        cli("report", OPERATIONS).stdout,
        (tmp_path / "vision/README.md").read_text(),
    ]
    assert [words in text.replace("`", "") for text in texts] == [True] * 6
    assert cli("diff", OPERATIONS, OPERATIONS).stdout == "No change.\n"
