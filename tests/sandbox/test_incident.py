"""One namespace takes every GPU and CPU-only pods crowd the GPU nodes. Then Blueprint is deployed."""

import re
import subprocess

from blueprint.kubectl import Kubectl
from support import workloads
from support.cluster import Project, eventually, steadily
from support.specs import ROOT

SPEC = ROOT / "tests/specs/incident.yaml"
GPU_NODES = {"worker-5", "worker-6"}


def documented_commands():
    section = (ROOT / "docs/deploy.md").read_text().split("## Pods that were already running")[1]
    return re.search(r"```sh\n(.*?)```", section, re.DOTALL)[1]


def test_the_incident_and_its_cure(kueue, tmp_path):
    def nodes_of(namespace, app):
        return {pod["spec"]["nodeName"] for pod in kueue.running(namespace, f"app={app}")}

    def uids():
        return {pod["metadata"]["uid"] for pod in kueue.running("captioning") + kueue.running("default")}

    kueue.add_nodes(SPEC)
    kueue.admin.run("create", "namespace", "captioning")
    greedy = Kubectl((*kueue.admin.command, "-n=captioning"))
    gpu_pod = workloads.gpu_template("kueue", runtimeClassName=None)
    greedy.create(workloads.deployment("model", gpu_pod, 12), workloads.deployment("web", workloads.cpu_template(), 12))
    kueue.admin.create(workloads.deployment("cache", workloads.cpu_template(), 12))
    eventually(
        lambda: (kueue.count("captioning", "app=model"), kueue.count("captioning", "app=web"), kueue.count("default")),
        (8, 12, 12),
    )
    assert nodes_of("captioning", "web") >= GPU_NODES
    assert nodes_of("default", "cache") >= GPU_NODES
    before = uids()

    project = Project(kueue, tmp_path, SPEC)
    refused = project.attempt("up", "--yes", "--skip-preview")
    assert refused.returncode != 0
    hand_over = re.search(r"`kubectl (label [^`]*captioning[^`]*)`", refused.stdout)[1]
    kueue.admin.run(*hand_over.split())
    project.up()
    kueue.member("moderation").create(workloads.job("owed", gpu_pod, 4))
    steadily(lambda: (uids(), kueue.count("moderation")), (before, 0))

    subprocess.run(["bash", "-euc", documented_commands()], env=project.environment, check=True)
    eventually(lambda: (kueue.count("moderation"), kueue.count("captioning", "app=model")), (4, 4))
    eventually(lambda: (kueue.count("captioning", "app=web"), kueue.count("default")), (12, 12))
    assert not (nodes_of("captioning", "web") | nodes_of("default", "cache")) & GPU_NODES
