"""On the real schedulers, an owner of nodes gets them back, and work on a node that changes hands is named."""

import json
import shlex

import pytest

from blueprint.checks.verdict import load_valid
from blueprint.cluster import preflight
from blueprint.cluster.reading import read_for_update
from support import workloads
from support.cluster import Project
from support.specs import overlay, write
from support.waiting import eventually

SPEC = """
version: 1
cluster: {name: homes, kubernetes: "1.34", scheduler: %s, runtimeClass: nvidia, monitoring: false}
pools:
  general: {nodes: 1, cpu: 32, memory: 128Gi}
  l40s: {nodes: 3, cpu: 64, memory: 512Gi, gpu: {model: L40S, count: 4}}
teams:
  pretrain: {groups: pretrain-eng, gpus: {l40s: {nodes: 2}}}
  chat: {groups: chat-eng, gpus: {l40s: 3}}
  sweep: {groups: sweep-eng, gpus: {l40s: 0}}
"""
IN_GPUS = "teams: {pretrain: {gpus: {l40s: 8}}}"


@pytest.fixture
def spec(either, tmp_path):
    base = write(tmp_path / "base.yaml", SPEC % either.scheduler)
    either.remove("nodes")
    either.add_nodes(base)
    yield lambda change="": overlay(tmp_path, change, base)
    either.clear_workloads()


def submit(cluster, team, name, pods, gpus, borrows=False):
    item = workloads.gang(cluster.scheduler, name, pods, gpus)
    if cluster.scheduler == "volcano":
        item["spec"]["policies"] = [{"event": "PodEvicted", "action": "RestartJob"}]
        if borrows:
            item["spec"]["queue"] = f"{team}-l40s.borrow"
    cluster.member(team).create(item)


def owners(cluster):
    nodes = cluster.admin.items("nodes", "-l=blueprint/home")
    return {node["metadata"]["name"]: node["metadata"]["labels"]["blueprint/home"] for node in nodes}


def uids(cluster, namespace, selector=""):
    return {pod["metadata"]["uid"] for pod in cluster.running(namespace, selector)}


def running_work(cluster):
    work = json.loads(cluster.blueprint("status", "--format=json").stdout)["work"]
    return {
        each["name"]: (each["borrowed"], each["evictable"], each["onNodesOf"]) for each in work if not each["reason"]
    }


def findings(cluster, spec, rule):
    found = json.loads(cluster.blueprint("doctor", spec, "--format=json").stdout)["findings"]
    return [finding for finding in found if finding["rule"] == rule]


def before_update(cluster, spec, rule):
    compiled = load_valid(spec)
    _, found = preflight.inspect(compiled, read_for_update(cluster.sandbox.kubectl, None, compiled))
    return [finding for finding in found if finding.rule == rule]


def test_idle_nodes_are_lent_and_their_owner_takes_them_back(either, spec):
    either.apply(spec())
    assert sorted(owners(either).values()) == ["no.team", "pretrain", "pretrain"]
    submit(either, "chat", "own", 3, 1)
    eventually(lambda: either.count("chat"), 3)
    own = uids(either, "chat")
    submit(either, "sweep", "large", 1, 4)
    eventually(lambda: either.count("sweep"), 1)
    submit(either, "chat", "more", 1, 2, borrows=True)
    eventually(lambda: either.count("chat"), 4)
    at_home = ["pretrain"]
    eventually(
        lambda: running_work(either), {"own": (0, False, []), "large": (4, True, at_home), "more": (2, True, at_home)}
    )

    drafted = either.blueprint("import").stdout
    assert "nodes: 2" in drafted.partition("  pretrain:")[2], drafted
    assert "max:" not in drafted and "lend:" not in drafted and "l40s: 3" in drafted

    submit(either, "pretrain", "fill", 2, 4)
    either.settles_on(lambda: (either.count("pretrain"), uids(either, "chat", "app=own")), (2, own))
    assert either.count("sweep") == 0
    assert not findings(either, spec(), "node-differs")


def test_an_owners_work_away_from_home_is_borrowed(either, spec):
    either.apply(spec())
    submit(either, "pretrain", "first", 2, 4)
    eventually(lambda: either.count("pretrain"), 2)
    submit(either, "pretrain", "second", 1, 4, borrows=True)
    eventually(lambda: either.count("pretrain"), 3)
    either.member("pretrain").delete(
        *either.member("pretrain").items(kind_of_job(either), "--field-selector=metadata.name=first")
    )
    eventually(lambda: running_work(either), {"second": (4, True, [])})


def kind_of_job(cluster):
    return "jobs.batch" if cluster.scheduler == "kueue" else "jobs.batch.volcano.sh"


@pytest.mark.long
def test_an_update_names_the_work_on_nodes_that_change_hands(either, spec, tmp_path):
    either.reset()
    either.add_nodes(spec())
    project = Project(either, tmp_path / "project", spec(IN_GPUS))
    project.up()
    either.count_resources_as(load_valid(spec()).plan)
    spec(IN_GPUS)
    for node in (1, 2, 3):
        pinned = {"nodeSelector": {"kubernetes.io/hostname": f"l40s-{node}"}}
        either.member("chat").create(workloads.gang(either.scheduler, f"c{node}", 1, 1, **pinned))
    eventually(lambda: either.count("chat"), 3)
    small = uids(either, "chat")

    project.use(spec())
    output = project.up()
    assert "needs-requeue" in output and "Job/chat/c1" in output
    assert "unchanged" in project.up("--expect-no-changes")
    submit(either, "pretrain", "fill", 2, 4)
    either.settles_on(lambda: (uids(either, "chat"), either.count("pretrain")), (small, 0))

    to_requeue = findings(either, spec(), "needs-requeue")
    assert len(to_requeue) == (3 if either.scheduler == "kueue" else 2)
    for finding in to_requeue:
        either.admin.run(*shlex.split(finding["fix"].split("`")[1])[1:])
    eventually(lambda: either.count("pretrain"), 2)
    assert not findings(either, spec(), "needs-requeue")

    placed = owners(either)
    either.member("pretrain").delete(*either.member("pretrain").items(kind_of_job(either)))
    eventually(lambda: either.count("pretrain"), 0)
    joined = "teams: {pretrain: {gpus: {l40s: {nodes: 1}}}, aaa: {groups: aaa-eng, gpus: {l40s: {nodes: 1}}}}"
    project.use(spec(joined))
    project.up()
    assert sorted(placed[node] for node, owner in owners(either).items() if owner != placed[node]) == ["pretrain"]

    submit(either, "chat", "stays", 1, 2, borrows=True)
    eventually(lambda: either.count("chat", "app=stays"), 1)
    without = spec("teams: {pretrain: {gpus: {l40s: 4}}, aaa: {groups: aaa-eng, gpus: {l40s: 4}}}")
    rule = "cuts-off" if either.scheduler == "kueue" else "in-use"
    eventually(lambda: bool(before_update(either, without, rule)))
    either.clear_workloads()
    project.use(without)
    eventually(lambda: before_update(either, without, rule), [])
    project.up()
    assert not owners(either)
    if either.scheduler == "volcano":
        assert len(either.admin.items("nodes", "-l=volcano.sh/nodegroup-name=l40s")) == 3
    project.destroy()
