"""`reclaim` against the real schedulers and Prometheus. Only the GPU exporter is simulated."""

import json
import shlex

import pytest
import yaml

from support.specs import overlay, write
from support.waiting import eventually
from support.workloads import deployment, gang, gpu_template, pod

SPEC = """
version: 1
cluster: {name: idling, kubernetes: "1.34", runtimeClass: nvidia, scheduler: %s}
pools:
  general: {nodes: 1, cpu: 32, memory: 128Gi}
  h100: {nodes: 1, cpu: 64, memory: 512Gi, gpu: {model: H100, count: 8}}
teams:
  lab: {groups: lab-eng, gpus: {h100: {guaranteed: 8, lend: 8}}, idleLimit: 12s}
  guest: {groups: guest-eng, gpus: {h100: 0}}
"""
SERVICE = "teams: {lab: {services: {model: {runtime: vllm, model: s3://m/m, gpus: 1}}}}"


@pytest.fixture(scope="module")
def spec(either, tmp_path_factory):
    spec = write(tmp_path_factory.mktemp("idling") / "spec.yaml", SPEC % either.scheduler)
    either.add_nodes(spec)
    return spec


def load(cluster, **percent_by_app):
    for app, percent in percent_by_app.items():
        cluster.admin.annotate(
            {"blueprint/sandbox-load": f"gpuUtilization={percent}"}, *cluster.running("lab", f"app={app}")
        )


def reclaim(cluster, spec, *flags):
    done = cluster.blueprint("reclaim", spec, f"--prometheus={cluster.prometheus}", "--format=json", *flags)
    if "has no GPU metrics" in done.stderr:
        return {}
    assert done.exit_code == 0, done.output
    return {
        each["work"].rpartition("/")[2]: f"{each['action']}: {each['reason']}"
        for each in json.loads(done.stdout)["work"]
    }


def actions(cluster, spec, *flags):
    return {name: said.partition(":")[0] for name, said in reclaim(cluster, spec, *flags).items()}


def seen_by_owner(cluster, folder, name):
    work = json.loads(cluster.as_member("lab", folder)("status", "--format=json").stdout)["work"]
    return next((each for each in work if each["name"] == name), {"state": None})


def resume(cluster, folder, name):
    """Runs the command that `status` shows, with the owner's rights."""
    eventually(lambda: seen_by_owner(cluster, folder, name)["state"], "stopped")
    stopped = seen_by_owner(cluster, folder, name)
    assert "had been idle for 12s while other work waited" in stopped["reason"]
    cluster.member("lab").run(*shlex.split(stopped["fix"].partition("run: kubectl")[2]))


def test_it_stops_an_idle_workspace_for_a_waiting_job_and_nothing_else(either, spec, cli, tmp_path):
    spec = overlay(tmp_path, SERVICE, spec)
    either.clear_workloads()
    either.apply(spec)
    scheduler, lab = either.scheduler, either.member("lab")
    cli("guide", spec, "--team=lab", "--out", tmp_path)
    home = {"capacity": {"storage": "20Gi"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": "/home"}}
    either.admin.create({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "home"}, "spec": home})
    lab.create(
        yaml.safe_load((tmp_path / "lab/workspace.yaml").read_text()),
        deployment("busy", gpu_template(scheduler, 2)),
        deployment("unmeasured", gpu_template(scheduler)),
        deployment("larger", gpu_template(scheduler, 2)),
        pod("bare", gpu_template(scheduler)),
    )
    eventually(lambda: either.count("lab"), 6)
    load(either, jupyter=0, busy=60, larger=0, bare=0)
    unwanted = "leave: it is idle, and no waiting work would start if it stopped"
    alone = {
        "jupyter": unwanted,
        "larger": unwanted,
        "bare": "leave: it is idle, and it cannot be stopped without deleting it",
        "unmeasured": "leave: some of its GPUs have no samples for the whole limit",
    }
    eventually(lambda: reclaim(either, spec, "--yes"), alone)
    either.member("guest").create(gang(scheduler, "too-large", 1, gpus=4))
    either.settles_on(lambda: reclaim(either, spec, "--yes"), alone)

    either.member("guest").create(gang(scheduler, "waiter", 1))
    left = dict.fromkeys(alone, "leave")
    eventually(lambda: actions(either, spec), left | {"jupyter": "warn"})
    assert seen_by_owner(either, tmp_path, "jupyter")["reason"] == ""
    assert actions(either, spec, "--yes") == left | {"jupyter": "warn"}
    assert "it was warned at" in seen_by_owner(either, tmp_path, "jupyter")["reason"]
    assert len(lab.items("events", "--field-selector=reason=IdleWarning")) == 1
    assert either.count("lab") == 6

    eventually(lambda: actions(either, spec, "--yes"), left | {"jupyter": "stop"})
    either.settles_on(lambda: (either.count("lab"), either.count("guest", "app=waiter")), (5, 1))
    either.remove("jobs.batch" if scheduler == "kueue" else "jobs.batch.volcano.sh", "-n=guest")
    resume(either, tmp_path, "jupyter")
    eventually(lambda: either.count("lab", "app=jupyter"), 1)


def test_a_warning_lapses_with_use_and_a_stopped_job_can_be_resumed(either, spec, tmp_path):
    either.clear_workloads()
    either.apply(spec)
    either.member("lab").create(gang(either.scheduler, "hung", 2, gpus=4))
    eventually(lambda: either.count("lab"), 2)
    load(either, hung=0)
    either.member("guest").create(gang(either.scheduler, "waiter", 1, gpus=8))
    eventually(lambda: actions(either, spec, "--yes"), {"hung": "warn"})
    load(either, hung=90)
    eventually(lambda: actions(either, spec), {})
    load(either, hung=0)
    eventually(lambda: actions(either, spec) in ({"hung": "warn"}, {"hung": "stop"}))
    assert actions(either, spec, "--yes") == {"hung": "warn"}

    eventually(lambda: actions(either, spec, "--yes"), {"hung": "stop"})
    eventually(lambda: (either.count("lab"), either.count("guest")), (0, 1))
    either.remove("jobs.batch" if either.scheduler == "kueue" else "jobs.batch.volcano.sh", "-n=guest")
    assert reclaim(either, spec, "--yes") == {}
    resume(either, tmp_path, "hung")
    eventually(lambda: (reclaim(either, spec, "--yes"), either.count("lab"))[1], 2)
