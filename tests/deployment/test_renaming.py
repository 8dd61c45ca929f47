"""A team is renamed while its job runs."""

import pytest

from support import workloads
from support.deployed import DRIFT_CHECK, Deployed
from support.waiting import eventually

pytestmark = [pytest.mark.xdist_group("updates"), pytest.mark.long]

TEAM = {"groups": ["chat-eng"], "gpus": {"g": 2}}


@pytest.mark.parametrize("either", ["kueue", "volcano"], indirect=True, scope="module")
def test_the_update_stops_beforehand_and_the_line_that_it_prints_keeps_the_job(either, tmp_path):
    spec = {
        "version": 1,
        "cluster": {"name": "c", "kubernetes": "1.34", "scheduler": either.scheduler, "runtimeClass": "nvidia"},
        "pools": {"g": {"nodes": ["g1"], "cpu": 64, "memory": "512Gi", "gpu": {"model": "L40S", "count": 4}}},
    }
    stack = Deployed(either, tmp_path, spec | {"teams": {"chat": TEAM}})

    def submit(name):
        either.member("chat").create(workloads.gang(either.scheduler, name, 1, 1))
        eventually(lambda: either.count("chat", f"app={name}"), 1)

    submit("before")
    (pod,) = either.running("chat")
    stack.use(spec | {"teams": {"assistant": TEAM | {"namespace": "chat"}}})
    said = stack.run(status=1)
    assert "Write `queue: chat` on the team" in said
    assert "nothing was changed" in said
    stack.use(spec | {"teams": {"assistant": TEAM | {"namespace": "chat", "queue": "chat"}}})
    stack.run()
    stack.run(DRIFT_CHECK)
    submit("after")
    assert pod["metadata"]["uid"] in [each["metadata"]["uid"] for each in either.running("chat")]
