"""The real kustomize-controller applies the tree through a platform's life, and does what the manual says."""

import subprocess

import pytest

from blueprint.base.text.times import instant_of
from blueprint.sandbox import shell
from support import flux, loans, workloads
from support.specs import overlay, write
from support.waiting import eventually

pytestmark = [pytest.mark.xdist_group("updates"), pytest.mark.long]

SPEC = """
version: 1
cluster: {name: synced, kubernetes: "1.34", runtimeClass: nvidia}
pools:
  general: {nodes: [w1], cpu: 32, memory: 128Gi}
  g: {nodes: [g1, g2], cpu: 64, memory: 512Gi, gpu: {model: L40S, count: 4}}
teams:
  a: {groups: [a-eng], gpus: {g: 4}}
"""
ONBOARDED = "teams: {b: {groups: [b-eng], gpus: {g: 4}, volumes: {data: 1Gi}%s}}\n"
PRIORITY = "cluster: {priorities: {serving: 1234}}\n"
LOAN = "loans: {paper: {from: a, to: b, gpus: {g: 2}, start: 2091-03-01, end: 2091-03-09}}\n"


class Platform:
    def __init__(self, cluster, controller, folder):
        self.cluster, self.controller, self.folder = cluster, controller, folder
        self.base, self.tree = write(folder / "base.yaml", SPEC), folder / "deploy"

    def render(self, change):
        return self.cluster.blueprint("render", overlay(self.folder, change, self.base), "--out", self.tree)

    def sync(self, change):
        done = self.render(change)
        assert done.exit_code == 0, done.output
        self.controller.sync(self.tree)

    def runs_a_job(self, team):
        self.cluster.await_namespace(team)
        job = workloads.job("train", workloads.gpu_template("kueue"))
        eventually(self.cluster.queues_are_active)
        self.cluster.member(team).create(job)
        eventually(lambda: self.cluster.count(team), 1)

    def guarantee(self, team):
        (group,) = self.cluster.admin.get("clusterqueue", team)["spec"]["resourceGroups"]
        quotas = [resource for flavor in group["flavors"] for resource in flavor["resources"]]
        return sum(int(each["nominalQuota"]) for each in quotas if each["name"] == "nvidia.com/gpu")


def test_a_platforms_life_under_flux(kueue, tmp_path):
    kueue.reset()
    with flux.running(kueue) as controller:
        platform = Platform(kueue, controller, tmp_path)
        a_first_apply_makes_a_job_run(platform)
        a_team_is_onboarded(platform)
        a_priority_changes_and_jobs_go_on(platform)
        a_sync_does_not_undo_a_loan(platform)
        a_team_is_dropped_only_once_its_data_is_named(platform)


def a_first_apply_makes_a_job_run(platform):
    cluster = platform.cluster
    cluster.add_nodes(platform.base)
    platform.sync("")
    subprocess.run(["sh", platform.tree / "nodes.sh"], env=shell.environment(cluster.sandbox), check=True)
    platform.runs_a_job("a")


def a_team_is_onboarded(platform):
    platform.sync(ONBOARDED % "")
    platform.runs_a_job("b")


def a_priority_changes_and_jobs_go_on(platform):
    (pod,) = platform.cluster.running("a")
    platform.sync(ONBOARDED % "" + PRIORITY)
    assert platform.cluster.admin.get("priorityclass", "blueprint-serving")["value"] == 1234
    assert [each["metadata"]["uid"] for each in platform.cluster.running("a")] == [pod["metadata"]["uid"]]


def a_sync_does_not_undo_a_loan(platform):
    with_loan = ONBOARDED % "" + PRIORITY + LOAN
    platform.sync(with_loan)
    loans.tick(platform.cluster, platform.folder / "job", instant_of("2091-03-02T00:00Z"))
    assert (platform.guarantee("a"), platform.guarantee("b")) == (2, 6)
    platform.sync(with_loan)
    assert (platform.guarantee("a"), platform.guarantee("b")) == (2, 6)
    platform.sync(ONBOARDED % "" + PRIORITY)
    assert (platform.guarantee("a"), platform.guarantee("b")) == (4, 4)
    loans.forget(platform.cluster)


def a_team_is_dropped_only_once_its_data_is_named(platform):
    admin = platform.cluster.admin
    refused = platform.render(PRIORITY)
    assert (refused.exit_code, "[data-at-risk]" in refused.stderr) == (1, True)
    platform.sync(ONBOARDED % ", retired: true" + PRIORITY + "allowDeletion: [Namespace/b]")
    assert admin.get("pvc", "data", "-n=b")
    platform.sync(PRIORITY)
    eventually(lambda: (admin.get("namespace", "b"), admin.get("clusterqueue", "b")), (None, None))
    assert platform.cluster.count("a") == 1
