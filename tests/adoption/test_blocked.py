"""Which of a cluster's Jobs stand in the way of `adopt`."""

import pytest

from blueprint.adoption.blocked import blocked
from blueprint.checks.verdict import load_sound
from blueprint.cluster.snapshot import Snapshot
from support.specs import MINIMAL
from support.workloads import cpu_template, job


@pytest.mark.parametrize(
    ("metadata", "conditions", "is_in_the_way"),
    [
        ({}, {}, True),
        ({}, {"Failed": "False"}, True),
        ({}, {"Failed": "True"}, False),
        ({}, {"Complete": "True"}, False),
        ({"deletionTimestamp": "2031-03-01T00:00:00Z"}, {}, False),
    ],
)
def test_a_job_that_kueue_would_stop_counts_until_it_is_over(metadata, conditions, is_in_the_way):
    item = job("batch", cpu_template())
    item["metadata"] |= {"namespace": "research", **metadata}
    item["status"] = {"active": 1, "conditions": [{"type": kind, "status": each} for kind, each in conditions.items()]}
    found = [each.rule for each in blocked(load_sound(MINIMAL), Snapshot([item]))]
    assert found == ["would-restart"] * is_in_the_way
